"""An expression, run by real Lua."""

from functools import cached_property
from typing import Any

from lyftctl.engine.scripting.lua_sandbox import Sandbox
from lyftctl.engine.scripting.names import LIBRARY, ONLY_TABLE, WHOLE_EVENT
from lyftctl.engine.scripting.syntax import Parsed
from lyftctl.model.errors import EventError
from lyftctl.model.fields import MISSING, getter
from lyftctl.model.ledger import Event


class LuaExpression:
    def __init__(self, parsed: Parsed, state: dict[str, Any], as_test: bool) -> None:
        self._parsed = parsed
        self._state = state
        self._as_test = as_test
        self._getters = {
            name: (lambda event: event) if name == WHOLE_EVENT else getter(name) for name in parsed.fields
        }
        self._counted = False

    def __call__(self, event: Event) -> Any:
        sandbox, chunk = self._compiled
        self._counted = False
        sandbox.values.start_event()
        # Conversion is most of the cost, so Lua gets only the fields that the expression names.
        named = {name: value for name, get in self._getters.items() if (value := get(event)) is not MISSING}
        try:
            value = sandbox.run(chunk, sandbox.values.to_lua(named), sandbox.library, sandbox.only_table)
            return (
                value is not None and value is not False if self._as_test else sandbox.values.from_lua(value)
            )
        except RecursionError:
            raise EventError("a value is nested too deeply for Lua") from None

    @cached_property
    def _compiled(self) -> tuple[Sandbox, Any]:
        """Made on first use, since most expressions never leave Python."""
        sandbox = Sandbox()
        sandbox.expose("count", self._count)
        head = f"local _ENV, {LIBRARY}, {ONLY_TABLE} = ...; return (".encode()
        return sandbox, sandbox.compile(head + self._parsed.lua + b"\n)")

    def _count(self) -> int:
        """Each expression has its own counter, which moves at most once for an event."""
        key = f"count:{self._parsed.text}"
        if not self._counted:
            self._counted = True
            self._state[key] = self._state.get(key, 0) + 1
        return int(self._state[key])
