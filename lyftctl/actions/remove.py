"""The `remove` action."""

from pydantic import Field

from lyftctl.model.fields import removal_order, remover
from lyftctl.model.ledger import Event
from lyftctl.sdk.action import Action
from lyftctl.sdk.batch import Transform, each
from lyftctl.sdk.options import FieldName
from lyftctl.sdk.step_context import StepContext


class Remove(Action):
    """Removes fields from each event.

    A field that an event lacks is ignored. An object that loses its last field stays, as `{}`.
    """

    example = """\
remove:
  fields: [password, request.headers.cookie]
"""
    example_events = """\
in:
  - {user: ada, password: hunter2, request: {headers: {cookie: s=1, host: example.org}}}
out:
  - {user: ada, request: {headers: {host: example.org}}}
"""

    fields: list[FieldName] = Field(min_length=1)
    """The fields to remove."""

    def build(self, context: StepContext) -> Transform:
        removers = [remover(name) for name in removal_order(self.fields)]

        def remove_all(event: Event) -> Event:
            for remove in removers:
                event = remove(event)
            return event

        return each(remove_all)
