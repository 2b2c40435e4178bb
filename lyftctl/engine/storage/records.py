"""Cuts an input file into chunks of whole lines."""

import base64
import codecs
import json
import zlib
from dataclasses import dataclass

from msgspec.structs import replace

from lyftctl.engine.pipeline.batch import Chunk
from lyftctl.engine.pipeline.decoding import record_starts, too_long, undecodable
from lyftctl.engine.storage.content import Content
from lyftctl.engine.storage.positions import WINDOW, Position, fingerprint
from lyftctl.model.ledger import Failed, Origin
from lyftctl.model.limits import MIB

HOLE = bytes(4)
"""How a file starts once it is truncated under a writer that goes on at its old offset (`app > log`)."""


class Rewritten(Exception):
    """The bytes before the position are no longer the ones that were read."""


def codec_for(head: bytes, declared: str | None) -> str:
    """A codec that can start at any line. The ones that look for a byte-order mark cannot."""
    name = codecs.lookup(declared or json.detect_encoding(head)).name.removesuffix("-sig")
    if name in ("utf-16", "utf-32"):
        return f"{name}-be" if head.startswith("\ufeff".encode(f"{name}-be")) else f"{name}-le"
    return name


def _count_lines(data: bytes) -> int:
    """Five times as fast as `count`, which looks at one byte at a time."""
    return len(data) - len(data.replace(b"\n", b""))


@dataclass
class RecordReader:
    content: Content
    position: Position
    template: Chunk
    """Says what every chunk has in common."""
    encoding: str | None

    def __post_init__(self) -> None:
        head = self.content.read(0, 4)
        self._has_hole = head == HOLE
        self._use(self.position.codec or codec_for(b"" if self._has_hole else head, self.encoding))

    def _use(self, codec: str) -> None:
        self._codec, self._newline = codec, "\n".encode(codec)

    def read(self, budget: int, complete: bool, record_complete: bool = False) -> Chunk | None:
        """The next lines, moving the position past them.

        `complete` says that the file will not grow, so that a last line needs no newline.
        `record_complete` says only that no more lines will join the last multi-line record.
        """
        seen = self.content.stamp()
        if not self.position.offset and not self.position.fits(self.content):
            raise Rewritten
        if self._has_hole and not self.position.lines:
            self._skip_hole()
        start = self.position.offset
        overlap, size = min(start, WINDOW), max(budget, len(self._newline))
        while True:
            # One read gives the new bytes with those before them, so a rewrite cannot slip between.
            data = self.content.read(start - overlap, overlap + size)
            if fingerprint(data[:overlap]) != self.position.tail:
                raise Rewritten
            at_end = len(data) < overlap + size
            end = self._after_last_newline(data, overlap, len(data))
            if at_end and complete and not self.content.fault:
                end = len(data)
            elif (
                self.template.start_pattern
                and not (at_end and record_complete)
                and size <= self._longest_line()
            ):
                end = self._last_record_start(data, overlap, end)
            if end > overlap or at_end:
                break
            if size > self._longest_line():
                return self._skip_line(complete)
            size = min(size * 4, self._longest_line() + 1)
        chunk = self._chunk(data[overlap:end]) if end > overlap else None
        if chunk:
            checksum = zlib.crc32(memoryview(data)[overlap:end], self.position.checksum)
            self._advance(start + end - overlap, checksum, data[max(0, end - WINDOW) : end], data[:WINDOW])
        if at_end and end == len(data) and not self.content.fault:
            self.position = replace(self.position, finished=seen)
        return chunk

    def _longest_line(self) -> int:
        return (self.template.limit + 2) * len(self._newline)

    def _after_last_newline(self, data: bytes, start: int, before: int) -> int:
        width = len(self._newline)
        while (found := data.rfind(self._newline, start, before)) >= 0:
            if (found - start) % width == 0:
                return found + width
            before = found + width - 1
        return start

    def _last_record_start(self, data: bytes, start: int, end: int) -> int:
        """Everything before it is whole records."""
        starts = record_starts(str(self.template.start_pattern))
        while end > start:
            begin = self._after_last_newline(data, start, end - len(self._newline))
            if starts(data[begin:end].decode(self._codec, "replace")):
                return begin
            end = begin
        return start

    def _split(self, data: bytes) -> list[bytes]:
        """At newlines that start a code unit: in UTF-16 the same bytes occur across two characters."""
        pieces: list[list[bytes]] = [[]]
        offset = 0
        for piece in data.split(self._newline):
            pieces[-1].append(piece)
            offset += len(piece)
            if offset % len(self._newline) == 0:
                pieces.append([])
        return [self._newline.join(line) for line in pieces if line]

    def _origin(self) -> Origin:
        # What follows an unterminated line is a line of its own, unless it is that line's newline.
        return replace(self.template.origin, line=self.position.lines + 1, offset=self.position.offset)

    def _chunk(self, data: bytes) -> Chunk:
        origin = self._origin()
        rejects: list[Failed] = []
        if self._codec != "utf-8":
            data, origin = self._transcode(data, origin, rejects), replace(origin, offset=None)
        if self.position.offset == 0 and b"\n" not in data:
            # A whole file with no LF ends its lines with CR. In any other, a lone CR is part of its line.
            data = data.replace(b"\r", b"\n")
        if self.position.unterminated and data.startswith((b"\n", b"\r\n")):
            origin = replace(origin, line=origin.line - 1)
        elif self.position.unterminated and self.template.form == "text":  # torn JSON shows by itself
            data = self._reject_remainder(data, origin, rejects)
        lines = origin.line - 1 + _count_lines(data) + (not data.endswith(b"\n"))
        self.position = replace(self.position, lines=lines)
        return replace(self.template, origin=origin, data=data, rejects=rejects)

    def _reject_remainder(self, data: bytes, origin: Origin, rejects: list[Failed]) -> bytes:
        """Half a line must not pass for a whole one. It is left blank, to keep the numbers and offsets."""
        rest, newline, later = data.partition(b"\n")
        if not rest.strip() or len(rest) > self.template.limit:
            return data
        reason = (
            f"this is the rest of line {origin.line - 1}, which was read while it was being written; "
            "set `follow` or `min-age` for a file that is in use"
            if origin.line > 1
            else "this is the rest of a line that copytruncate cut in two; its start ends the rotated copy"
        )
        failed = Failed(self.template.step, reason, replace(origin, length=len(rest)))
        try:
            rejects.append(replace(failed, raw=rest.decode().removesuffix("\r")))
        except UnicodeError:
            rejects.append(replace(failed, raw_base64=base64.b64encode(rest).decode()))
        return b" " * len(rest) + newline + later

    def _transcode(self, data: bytes, origin: Origin, rejects: list[Failed]) -> bytes:
        """To UTF-8. A line that does not decode is rejected and left blank, to keep the numbering."""
        lines = []
        for index, line in enumerate(self._split(data)):
            try:
                lines.append(line.decode(self._codec).encode())
            except UnicodeError:
                place = replace(origin, line=origin.line + index, offset=None, length=len(line))
                rejects.append(undecodable(self.template.step, place, line, self._codec))
                lines.append(b"")
        return b"\n".join(lines)

    def _skip_line(self, complete: bool) -> Chunk | None:
        """Pass over a line that is too long, without ever holding all of it."""
        origin, end, checksum = self._origin(), self.position.offset, self.position.checksum
        while True:
            data = self.content.read(end, MIB)
            first, *rest = self._split(data)
            end, checksum = end + len(first), zlib.crc32(first, checksum)
            if rest or len(data) < MIB:
                break
        if not rest and (not complete or self.content.fault):
            return None
        place = replace(origin, length=end - self.position.offset)
        if rest:
            end, checksum = end + len(self._newline), zlib.crc32(self._newline, checksum)
        self.position = replace(self.position, lines=origin.line)
        self._jump(end, checksum)
        reject = too_long(self.template.step, place, self.template.limit)
        return replace(self.template, origin=origin, rejects=[reject])

    def _skip_hole(self) -> None:
        before, length = self.position, MIB
        end, checksum = before.offset, before.checksum
        while length == MIB:
            data = self.content.read(end, MIB)
            length = MIB if data == bytes(MIB) else len(data) - len(data.lstrip(b"\0"))
            if length < len(data):  # the NULs that belong to a wide character stay
                text = end + length
                self._use(codec_for(self.content.read(text + -text % 4, 4), self.encoding))
                self.position = replace(self.position, codec=self._codec)
                length -= text % len(self._newline)
            end, checksum = end + length, zlib.crc32(data[:length], checksum)
        if end > before.offset:
            self._jump(end, checksum)
            self.position = replace(self.position, unterminated=before.unterminated)

    def _jump(self, offset: int, checksum: int) -> None:
        head = self.content.read(0, WINDOW)
        self._advance(offset, checksum, self.content.read(max(0, offset - WINDOW), min(offset, WINDOW)), head)

    def _advance(self, offset: int, checksum: int, tail: bytes, head: bytes) -> None:
        """`head` is the start of the file whenever the old position lay within the window."""
        old = self.position
        self.position = replace(
            old,
            offset=offset,
            head=fingerprint(head[:offset]) if old.offset < WINDOW else old.head,
            tail=fingerprint(tail),
            checksum=checksum,
            unterminated=not tail.endswith(self._newline),
            finished=None,
        )
