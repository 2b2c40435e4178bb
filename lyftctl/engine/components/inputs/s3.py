from typing import Annotated

from pydantic import AfterValidator, Field

from lyftctl.clients.s3 import Bucket
from lyftctl.engine.components.base import Input
from lyftctl.engine.components.bucket import BucketOptions
from lyftctl.engine.components.inputs.files import Encoding
from lyftctl.engine.components.options import Size, fixed_text
from lyftctl.engine.pipeline.batch import Chunk
from lyftctl.engine.storage.endpoints import Backlog, JobContext, Site, Source
from lyftctl.engine.storage.s3_source import ObjectSelection, ObjectSource, object_marks, unread_bytes
from lyftctl.model.errors import LyftError
from lyftctl.model.ledger import Origin
from lyftctl.model.limits import DEFAULT_LINE_BYTES, MAX_LINE_BYTES
from lyftctl.model.text import some


def _prefix(text: str) -> str:
    folders = fixed_text(text).split("/")[:-1]
    if not text.isprintable() or any(folder in ("", ".", "..") for folder in folders):
        raise ValueError("expected the start of a key, such as logs/ or logs/2026-")
    return text


class S3Input(BucketOptions, Input):
    """Reads the objects in an S3 bucket, plain, gzip, bzip2 or xz, an event a line, and finishes.

    An object is known by its key and its e-tag. A later apply reads those that are new, and reads
    one that was replaced from its start. Needs the `s3` extra.
    """

    example = """
    s3:
      bucket-name: logs
      object-names: [incoming/]
      json: true
      access-key: ${secret|s3/id}
      secret-key: ${secret|s3/key}
    """

    object_names: list[Annotated[str, AfterValidator(_prefix)]] = Field(min_length=1)
    """Prefixes: every object whose key starts with one is read. Each is listed from its last `/`."""
    json_: bool = False
    """Each line is a JSON object. Otherwise a line arrives as the field `_raw`."""
    encoding: Encoding | None = None
    """By default UTF-8, or UTF-16 or UTF-32 if the object starts that way."""
    allow_empty: bool = False
    """It is no error when no object matches."""
    max_line_bytes: Annotated[Size, Field(le=MAX_LINE_BYTES)] = DEFAULT_LINE_BYTES
    """A longer line goes to `errors`, by its key, offset and length. At most 64 MiB."""

    def reads_json(self) -> bool:
        return self.json_

    def open(self, context: JobContext, step: str) -> Source:
        template = Chunk(
            step, Origin(step, "", ""), form="json" if self.json_ else "text", limit=self.max_line_bytes
        )
        return ObjectSource(context, self._objects(), template, self.encoding)

    def backlog(self, site: Site, step: str) -> Backlog:
        try:
            entries = self._objects().entries()
        except LyftError as error:
            return Backlog(problems=[str(error)])
        marks = object_marks(site.progress, step)
        backlog = Backlog({url: unread_bytes(entry, marks.get(url)) for url, entry in entries.items()})
        if not entries and not self.allow_empty:
            backlog.problems.append(
                f"no key in the bucket {self.bucket_name} starts with {some(self.object_names, 3)}; "
                "set `allow-empty: true` if that is fine"
            )
        backlog.warnings += [
            f"{url} was replaced, so it will be read from its start"
            for url, entry in entries.items()
            if url in marks and marks[url].etag != entry.etag
        ]
        return backlog

    def _objects(self) -> ObjectSelection:
        return ObjectSelection(Bucket(self.bucket_options()), self.object_names)
