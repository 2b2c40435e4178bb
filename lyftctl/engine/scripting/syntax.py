"""Reads an expression, and refuses what could never run."""

import inspect
import re
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any

import tree_sitter_lua
from lupa.lua54 import lua_type  # type: ignore[import-untyped]
from tree_sitter import Language, Node, Parser

from lyftctl.engine.scripting.helpers import HELPERS
from lyftctl.engine.scripting.lua_sandbox import Sandbox
from lyftctl.engine.scripting.names import Names, operands, resolve, text_of

LUA = Language(tree_sitter_lua.language())
HEAD, TAIL = b"return (", b"\n)"
HABITS = {
    r"!=": "write `~=` for `!=`",
    r"&&": "write `and` for `&&`",
    r"\|\|": "write `or` for `||`",
    r"!": "write `not` for `!`",
    r"(?<![=~<>])=(?!=)": "write `==` to compare",
    r"\$\{": "write a field as its bare name",
    r"@": 'write a field with an unusual name as `_E["@name"]`',
}


@dataclass(frozen=True)
class Parsed:
    text: str
    root: Node
    lua: bytes
    """Rewritten as `names` describes."""
    fields: frozenset[str]
    calls: frozenset[str]


@lru_cache(maxsize=4096)
def parse(text: str) -> Parsed:
    """Raises ValueError, with a message for the expression's author."""
    _check_grammar(text)
    source = HEAD + text.encode() + TAIL
    chunk = Parser(LUA).parse(source).root_node
    if chunk.has_error:  # its fields would be a guess
        raise ValueError("this is valid Lua, but lyftctl cannot read it; try writing it another way")
    names = resolve(chunk)
    _check_names(names)
    lua = names.rewrite(source)[len(HEAD) : -len(TAIL)]
    _sandbox().compile(HEAD + lua + TAIL)  # rewriting nests deeper, and Lua limits nesting
    root = operands(operands(operands(chunk)[0])[0])[0]  # inside the `return` and its list
    return Parsed(text, root, lua, frozenset(names.fields), frozenset(name for name, _ in names.calls))


def literal(node: Node) -> Any:
    """A number or a string as Lua reads it, escapes and all. A string comes as bytes."""
    return _sandbox().run(_sandbox().compile(f"return {text_of(node)}".encode()))


@cache
def _sandbox() -> Sandbox:
    return Sandbox()


@cache
def _functions() -> frozenset[str]:
    found = {"count"}
    for name, value in _sandbox().library.items():
        if lua_type(value) == "table":
            found |= {(name + b"." + key).decode() for key in value if lua_type(value[key]) == "function"}
        else:
            found.add(name.decode())
    return frozenset(found)


def _check_grammar(text: str) -> None:
    if not text.strip():
        raise ValueError("expected a Lua expression, but this is empty")
    try:
        # The first form refuses `a) or (b`, and the second `a, b`.
        _sandbox().compile(b"return " + text.encode())
        _sandbox().compile(HEAD + text.encode() + TAIL)
    except ValueError as error:
        reason = str(error).replace("<eof> expected near", "unexpected").replace("<eof>", "the end")
        code = re.sub(r"\"[^\"]*\"|'[^']*'", "", text)
        hint = next((f"; {hint}" for habit, hint in HABITS.items() if re.search(habit, code)), "")
        raise ValueError(f"not a Lua expression: {reason}{hint}") from None


def _check_names(names: Names) -> None:
    if names.assigned:
        raise ValueError(f"an expression cannot assign to the field `{min(names.assigned)}`; use a local")
    for name, arguments in names.calls:
        _check_known("function", name, _functions())
        _check_arguments(name, arguments)
    methods = frozenset(name.removeprefix("string.") for name in _functions() if name.startswith("string."))
    for name in sorted(names.methods):
        _check_known("string method", name, methods)


def _check_known(kind: str, name: str, known: frozenset[str]) -> None:
    if name not in known:
        close = [other for other in sorted(known) if other.endswith(f".{name}")]
        close = close or get_close_matches(name, known, n=1, cutoff=0.7)
        raise ValueError(f"unknown {kind} `{name}`" + (f"; did you mean `{close[0]}`?" if close else ""))


def _check_arguments(name: str, arguments: list[Node]) -> None:
    if name == "count" and arguments:
        raise ValueError("`count()` takes no arguments; write `#name` for a length")
    # A call in last place can stand for any number of values.
    if name not in HELPERS or (arguments and arguments[-1].type in ("function_call", "vararg_expression")):
        return
    try:
        inspect.signature(HELPERS[name]).bind(*arguments)
    except TypeError as error:
        raise ValueError(f"`{name}()`: {error}") from None
