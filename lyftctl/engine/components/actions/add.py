"""The `add` action."""

from itertools import permutations
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from lyftctl.engine.components.base import Action, StepContext
from lyftctl.engine.components.interpolation import Interpolated, filler
from lyftctl.engine.components.options import FieldName, fixed_text
from lyftctl.engine.pipeline.batch import Transform, each
from lyftctl.model.fields import MISSING, getter, parts_of, same, setter
from lyftctl.model.ledger import Event


class Add(Action):
    """Adds fields to each event.

    A value may be any JSON, and its text may hold `${field}` or `${field||default}`. References read the
    event as it entered the action. A value that is just one reference keeps that field's type. The
    default is text, and stands in for a missing or null field. With no default, a missing field sends
    the event to `errors`. Write `$${` for a literal `${`. Secrets are refused, since they would end up
    in the events.
    """

    example = """\
add:
  output-fields:
    environment: production
    origin.host: ${host||unknown}
    summary: ${method} ${path} gave ${status}
"""
    example_events = """\
in:
  - {method: GET, path: /, status: 200}
out:
  - method: GET
    path: /
    status: 200
    environment: production
    origin: {host: unknown}
    summary: GET / gave 200
"""

    output_fields: dict[Annotated[FieldName, AfterValidator(fixed_text)], Interpolated] = Field(min_length=1)
    """Each field and its value. A nested field's parents are made as needed."""
    overwrite: bool = False
    """Replace a field that the event already has, even as null. Otherwise it is left as it is."""

    @field_validator("output_fields")
    @classmethod
    def _independent(cls, fields: dict[str, object]) -> dict[str, object]:
        """Otherwise the result would depend on the map's order, which a plan ignores."""
        for (outer, prefix), (inner, parts) in permutations([(name, parts_of(name)) for name in fields], 2):
            if parts[: len(prefix)] == prefix:
                raise ValueError(f"`{inner}` is set twice: by itself and by `{outer}`")
        return fields

    def build(self, context: StepContext) -> Transform:
        fields = [(getter(name), setter(name), filler(value)) for name, value in self.output_fields.items()]
        overwrite = self.overwrite

        def add(event: Event) -> Event:
            result = event
            for get, put, fill in fields:
                old = get(event)
                if old is MISSING:
                    result = put(result, fill(event))
                elif overwrite and not same(old, new := fill(event)):
                    result = put(result, new)
            return result

        return each(add)
