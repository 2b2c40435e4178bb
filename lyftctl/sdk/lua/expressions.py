"""Lua expressions over an event. Common ones run as Python, and real Lua runs the rest.

Every command imports this module, so the parser and Lua are loaded only when an expression is met.
"""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from lyftctl.model.ledger import Event


def _spell_boolean(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _checked(text: str) -> str:
    from lyftctl.sdk.lua.syntax import parse

    return parse(text.strip()).text


ExpressionText = Annotated[
    str,
    BeforeValidator(_spell_boolean),
    WithJsonSchema({"type": ["string", "boolean", "number"], "title": "expression"}),
]
"""An expression that is checked later, since it may call a script's own functions."""
Expression = Annotated[ExpressionText, AfterValidator(_checked)]


def keeps_state(text: str) -> bool:
    from lyftctl.sdk.lua.syntax import parse

    return "count" in parse(text).calls


def predicate(text: str, state: dict[str, Any]) -> Callable[[Event], bool]:
    """A test of whether the expression gives anything but nil or false. A failure raises EventError."""
    from lyftctl.sdk.lua.condition import LuaExpression
    from lyftctl.sdk.lua.syntax import parse
    from lyftctl.sdk.lua.translate import translate

    parsed = parse(text)
    in_lua = LuaExpression(parsed, state)
    return translate(parsed, in_lua, as_test=True) or in_lua
