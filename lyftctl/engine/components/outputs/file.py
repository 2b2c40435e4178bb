from collections.abc import Iterable
from typing import Literal

import msgspec

from lyftctl.engine.components.base import Output, StepContext
from lyftctl.engine.components.options import FieldName, LocalPath
from lyftctl.engine.pipeline.batch import Transform, each
from lyftctl.engine.storage.endpoints import JobContext, Sink
from lyftctl.engine.storage.file_sink import FileSink
from lyftctl.model import fields
from lyftctl.model.errors import EventError
from lyftctl.model.ledger import Event
from lyftctl.model.manifest import Owned


class File(Output):
    """Appends events to a file as JSON Lines, exactly once through any crash."""

    example = """
    file:
      path: out/events.jsonl
    """

    path: LocalPath
    """The file. Missing folders are made, and removed again by destroy."""
    existing: Literal["refuse", "append"] = "refuse"
    """What to do with a file that this deployment did not create. One that is appended to is never
    cut back or removed, so a crash may repeat lines in it."""
    input_field: FieldName | None = None
    """Write this field as the line, in place of the whole event."""

    def owns(self, step: str) -> Iterable[Owned]:
        return [Owned("file", self.path, step, shareable=self.existing == "append")]

    def build(self, context: StepContext) -> Transform | None:
        if self.input_field is None:
            return None
        get = fields.getter(self.input_field)

        def line(event: Event) -> bytes:
            value = get(event)
            if value is fields.MISSING:
                raise EventError(f"the event has no field {self.input_field}")
            return value.encode() if isinstance(value, str) else msgspec.json.encode(value)

        return each(line)

    def open(self, context: JobContext, step: str) -> Sink:
        return FileSink(context, step, self.path, self.existing == "append", self.input_field is None)
