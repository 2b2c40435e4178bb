"""A condition, run by real Lua."""

from functools import cached_property
from typing import Any

from lyftctl.model.errors import EventError
from lyftctl.model.fields import MISSING, getter
from lyftctl.model.ledger import Event
from lyftctl.sdk.lua.names import WHOLE_EVENT, enclosed
from lyftctl.sdk.lua.sandbox import Sandbox
from lyftctl.sdk.lua.syntax import Parsed


class EventCounter:
    """The counter behind `count()`. It moves at most once for an event."""

    def __init__(self, state: dict[str, Any], key: str) -> None:
        self._state, self._key = state, key
        self.moved = False

    def __call__(self, *arguments: Any) -> int:
        if arguments:
            raise EventError("count(): wrong number of arguments")
        if not self.moved:
            self.moved = True
            self._state[self._key] = self._state.get(self._key, 0) + 1
        return int(self._state[self._key])


class LuaExpression:
    def __init__(self, parsed: Parsed, state: dict[str, Any]) -> None:
        self._parsed = parsed
        self._count = EventCounter(state, f"count:{parsed.text}")
        self._getters = {
            name: (lambda event: event) if name == WHOLE_EVENT else getter(name) for name in parsed.fields
        }

    def __call__(self, event: Event) -> bool:
        sandbox, chunk = self._compiled
        self._count.moved = False
        sandbox.start_event()
        # Conversion is most of the cost, so Lua gets only the fields that the expression names.
        named = {name: value for name, get in self._getters.items() if (value := get(event)) is not MISSING}
        try:
            value = sandbox.run(chunk, sandbox.values.to_lua(named), sandbox.library, sandbox.only_table)
            return value is not None and value is not False
        except RecursionError:
            raise EventError("a value is nested too deeply for Lua") from None

    @cached_property
    def _compiled(self) -> tuple[Sandbox, Any]:
        """The expression in real Lua. It is compiled on first use, since most never leave Python."""
        sandbox = Sandbox()
        sandbox.expose("count", self._count)
        return sandbox, sandbox.compile(enclosed(b"return (" + self._parsed.lua + b"\n)"))
