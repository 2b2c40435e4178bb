"""Tells by their bytes whether one input file is a copy of another."""

import time
import zlib

from msgspec.structs import replace

from lyftctl.codecs.positions import WINDOW, Position, fingerprint, tail_before
from lyftctl.connectors.files.content import FileContent, stamp
from lyftctl.connectors.files.reading.listing import Found
from lyftctl.model.limits import MIB

QUIET_SECONDS = 1
"""A large file that has changed more recently may still be being copied, and is not compared yet."""


def quiet_for(file: Found) -> float:
    """For how many seconds the file has not changed. A rename or a removal counts as a change."""
    return time.time() - file.stat.st_ctime


def is_fresh(file: Found) -> bool:
    return quiet_for(file) < QUIET_SECONDS


def is_varied(head: bytes) -> bool:
    """Whether these first bytes say enough to identify a file.

    A lone banner, or one line said over and over, may well fill two generations of a log.
    """
    return len(set(head.splitlines())) > 1


def measure(file: Found, content: FileContent, original: FileContent | None = None) -> Position | None:
    """A position at the content's end, or None if the original does not begin with all of it."""
    length, checksum, tail = 0, 0, b""
    head = content.read(0, WINDOW)
    while data := content.read(length, MIB if length else WINDOW):
        if original and original.read(length, len(data)) != data:
            return None
        length, checksum = length + len(data), zlib.crc32(data, checksum)
        tail = (tail + data[-WINDOW:])[-WINDOW:]
    return replace(
        file.position,
        offset=length,
        head=fingerprint(head),
        tail=fingerprint(tail),
        checksum=checksum,
        finished=stamp(file.stat),
        modified=file.stat.st_mtime_ns,
    )


def sketch(file: Found, content: FileContent | None) -> Position:
    """A position that can recognise the file once it is compressed. It costs only two small reads."""
    position = replace(file.position, finished=stamp(file.stat), modified=file.stat.st_mtime_ns)
    if content is None:
        return position
    head = content.read(0, WINDOW)
    length = len(head) if content.compressed else max(len(head), file.stat.st_size)
    tail = tail_before(content, length)
    return replace(position, offset=length, head=fingerprint(head), tail=fingerprint(tail))


def compare(copy: Found, original: Found, patient: bool) -> Position | None:
    """A position at the copy's end, if the original begins with all of it.

    Where that cannot be told yet, the copy is marked as waiting.
    """
    mine, theirs = copy.open(), original.open()
    if mine is None or theirs is None:
        copy.waits = copy.waits or not original.fault
        return None
    if patient and copy.stat.st_size > MIB and is_fresh(copy):
        position, copy.waits = None, _ends_agree(copy, mine, theirs)
    else:
        position = measure(copy, mine, theirs)
    # The original may have been truncated as we compared, and an archive may be only half made.
    if position is None and (theirs.fault or not _is_intact(original, theirs)):
        copy.waits = copy.waits or not theirs.fault or is_fresh(original)
    return position


def _ends_agree(copy: Found, mine: FileContent, theirs: FileContent) -> bool:
    last = 0 if mine.compressed or theirs.compressed else copy.stat.st_size - WINDOW
    return all((part := mine.read(start, WINDOW)) == theirs.read(start, len(part)) for start in (0, last))


def _is_intact(file: Found, content: FileContent) -> bool:
    return content.compressed or (content.stat().st_size >= file.stat.st_size and file.position.fits(content))


def is_outrun(copy: Found, content: FileContent, old: Position) -> bool:
    """Whether it is a copy that was made before its original, now gone, was last read.

    It ends before the position, so no hash can prove that. All else must point to a rotation.
    """
    head, born, modified = content.read(0, WINDOW), copy.position.born, copy.stat.st_mtime_ns
    if old.packed or old.ignored or not old.starts(head):
        return False
    looks_right = (
        fingerprint(head) == old.head if len(head) == WINDOW else old.truncated or content.compressed
    )
    # An archive is born later than the copy in it, but keeps that copy's time.
    made = min(born or modified, modified)
    return looks_right and made <= old.read_at and not (content.read(old.offset - 1, 1) or content.fault)
