import codecs
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from lyftctl.engine.components.base import PIN_IT, Input, Unsafe
from lyftctl.engine.components.options import Duration, FieldName, LocalPath, Options, Size, duration
from lyftctl.engine.components.patterns import Pattern
from lyftctl.engine.storage.content import Content
from lyftctl.engine.storage.endpoints import Backlog, JobContext, Site, Source
from lyftctl.engine.storage.file_selection import Selection
from lyftctl.engine.storage.file_source import FileSource
from lyftctl.engine.storage.file_tracker import FileTracker, ReadOptions, positions
from lyftctl.engine.storage.follower import Follower
from lyftctl.engine.storage.lookalikes import Lookalikes
from lyftctl.engine.storage.survey import Found, survey
from lyftctl.model.errors import JobFailed, describe
from lyftctl.model.limits import DEFAULT_LINE_BYTES, MAX_LINE_BYTES
from lyftctl.model.text import some


def _text_encoding(name: str) -> str:
    try:
        "\n".encode(name)
    except LookupError:
        raise ValueError("expected a text encoding such as utf-8, utf-16 or latin-1") from None
    return codecs.lookup(name).name


Encoding = Annotated[str, AfterValidator(_text_encoding)]
Globs = Annotated[
    list[str],
    BeforeValidator(lambda it: [it] if isinstance(it, str) else it, json_schema_input_type=str | list[str]),
]


class Multiline(Options):
    start: Pattern
    """A line that matches starts a record. Any other joins the record before it."""
    timeout: Duration = duration("2s")
    """With `follow`, the last record is complete once its file has been quiet for this long."""


class Files(Input):
    """Reads files, plain, gzip, bzip2 or xz, an event a line. Blank lines are skipped.

    A file is known by its inode and its bytes, not by its name, so nothing is read again after a
    rename, or when an archive replaces it. A file that is rewritten is read from its start.
    """

    example = """
    files:
      path: logs/*.jsonl
      json: true
    """

    path: LocalPath
    """A file or a glob. `**` stands for any number of folders."""
    exclude: Globs = []
    """A glob, or a list of them, for the paths or file names to leave out."""
    json_: bool = False
    """Each line is a JSON object. Otherwise a line arrives as the field `_raw`."""
    encoding: Encoding | None = None
    """By default UTF-8, or UTF-16 or UTF-32 if the file starts that way."""
    follow: bool = False
    """Keep reading as files grow, appear and rotate. Otherwise read to the end and finish."""
    multiline: Multiline | None = None
    """Join lines into records, such as stack traces."""
    start_at: Literal["beginning", "end"] = "beginning"
    """`end` skips what the files hold when the step first runs. Later files are read whole."""
    min_age: Duration = duration("0s")
    """Leave a file until it has gone unchanged for this long."""
    allow_empty: bool = False
    """It is no error when no file matches."""
    max_line_bytes: Annotated[Size, Field(le=MAX_LINE_BYTES)] = DEFAULT_LINE_BYTES
    """A longer line goes to `errors`, by its path, offset and length. At most 64 MiB."""
    file_path_field: FieldName | None = None
    """Add the file's path to each event, under this name. An event that has this field goes to `errors`."""
    shared: bool = False
    """The path is one file system on the nodes and on this machine. Nomad needs this, unless the
    group is pinned to one node."""

    def endless(self) -> bool:
        return self.follow

    def reads_json(self) -> bool:
        return self.json_

    def unsafe_on_cluster(self, pinned: bool) -> Unsafe | None:
        hint = f"{PIN_IT}; or, if every host mounts one file system there, set `shared: true`"
        return None if pinned or self.shared else Unsafe("each node has its own files at this path", hint)

    def unsafe_in_replicas(self, files: Mapping[str, str]) -> str | None:
        if self.follow:
            return "a followed file and the ones that it rotates into need one reader"
        if self.start_at == "end":
            return "with `start-at: end`, replicas that start at different times would disagree on the end"
        return None

    def selection(self, base: Path) -> Selection:
        return Selection(base, self.path, self.exclude)

    def open(self, context: JobContext, step: str) -> Source:
        selection, options = self._selection(context), self._read_options()
        if context.job.placement and not (self.follow or self.allow_empty):  # plan cannot see a node's files
            self._require_a_file(context, step)
        tracker = FileTracker(context, step, selection, options)
        if self.follow:
            return Follower(tracker, selection, options)
        return FileSource(tracker, options, Lookalikes(selection))

    def sample(self, context: JobContext, step: str) -> Source:
        options = replace(self._read_options(), start_at_end=False)
        return FileSource(FileTracker(context, step, self._selection(context), options), options, None)

    def backlog(self, site: Site, step: str) -> Backlog:
        options = self._read_options()
        backlog = Backlog(passed_over=options.skips_existing(site.progress, step))
        try:
            found = survey(self._selection(site), positions(site.progress, step))
            for file in found.files:
                backlog.unread[file.name] = 0
                if not backlog.passed_over and (unread := _unread(site.base, file)):
                    (backlog.unread if options.is_old_enough(file) else backlog.held_back)[file.name] = unread
        except OSError as error:
            return Backlog(problems=[f"cannot read {describe(error)}"])
        # A followed file may be between two rotations just now.
        if not found.files and not self.allow_empty and not (self.follow and found.gone):
            backlog.problems.append(self._why_no_file(site.base))
        if backlog.held_back:
            backlog.warnings.append(
                f"`min-age` holds back {some(backlog.held_back, 3)}, changed too recently"
            )
        replaced = {
            position.path for position in found.gone.values() if position.offset and not position.gone_since
        }
        backlog.warnings += [
            f"{file.name} no longer starts with what was read from it, so it will be read from its start"
            for file in found.files
            if not file.position.offset and file.name in replaced
        ]
        return backlog

    def _require_a_file(self, site: Site, step: str) -> None:
        if not survey(self._selection(site), positions(site.progress, step)).files:
            raise JobFailed(f"step {step}: {self._why_no_file(site.base)}")

    def _why_no_file(self, base: Path) -> str:
        if (base / self.path).is_dir():
            return f"{self.path} is a folder; to read its files, write {self.path}/*"
        if os.path.exists(base / self.path):
            return f"{self.path} is excluded, or is not a regular file"
        return f"no file matches {self.path}; set `allow-empty: true` if that is fine"

    def _selection(self, site: Site) -> Selection:
        return Selection(site.base, self.path, self.exclude, private=site.run.path.parent)

    def _read_options(self) -> ReadOptions:
        return ReadOptions(
            form="json" if self.json_ else "text",
            encoding=self.encoding,
            max_line_bytes=self.max_line_bytes,
            start_at_end=self.start_at == "end",
            min_age=self.min_age,
            path_field=self.file_path_field,
            start_pattern=self.multiline.start if self.multiline else None,
            record_timeout=self.multiline.timeout if self.multiline else 0,
        )


def _unread(base: Path, file: Found) -> int:
    if file.finished or file.already_read:
        return 0
    with Content(base / file.name) as content:
        if content.compressed:  # its full size is not known without reading all of it
            more = content.read(file.position.offset, 1) or content.fault
            return file.stat.st_size if more else 0
        return max(0, file.stat.st_size - file.position.offset)
