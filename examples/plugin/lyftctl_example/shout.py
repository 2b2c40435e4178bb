from lyftctl.sdk import Action, Event, EventError, FieldName, StepContext, Transform, each, fields


class Shout(Action):
    """Puts a field in upper case. An event that lacks the field is left as it is."""

    field: FieldName
    """The field. An event goes to `errors` if this holds anything but text."""

    def build(self, context: StepContext) -> Transform:
        get, put = fields.getter(self.field), fields.setter(self.field)

        def shout(event: Event) -> Event:
            value = get(event)
            if value is fields.MISSING:
                return event
            if not isinstance(value, str):
                raise EventError(f"`{self.field}` is not text")
            return put(event, value.upper())  # a copy: other branches share the event

        return each(shout)
