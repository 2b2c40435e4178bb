"""Common Lua expressions as Python functions.

The generated source is made only of this module's own text. Whatever the user wrote reaches it as a
value in the function's namespace.
"""

import math
from collections.abc import Callable
from itertools import count
from typing import Any

from tree_sitter import Node

from lyftctl.model.fields import MISSING, getter, is_plain
from lyftctl.model.ledger import Event
from lyftctl.sdk.lua import helpers, operators
from lyftctl.sdk.lua.names import CONSTANTS, WHOLE_EVENT, child, dotted_name, operands, text_of
from lyftctl.sdk.lua.syntax import Parsed, literal

KEYWORDS = {"nil": "None", "true": "True", "false": "False"}
EXACT = 2**53
"""Below this a constant compares alike with any integer and with that integer's nearest float."""
FUNCTION = """
def evaluate(event):
    try:
        return {body}
    except Unusual:
        return in_lua(event)
"""


class Uncommon(Exception):
    """Raised for an expression that cannot be translated, and so is left to real Lua."""


def translate(parsed: Parsed, in_lua: Callable[[Event], Any], as_test: bool) -> Callable[[Event], Any] | None:
    """The expression as a Python function, or None if it needs real Lua. Odd events go to `in_lua`."""
    writer = Writer()
    namespace = writer.namespace
    try:
        body = writer.test(parsed.root) if as_test else writer.value(parsed.root)
        namespace.update(Unusual=operators.Unusual, in_lua=in_lua)
        exec(FUNCTION.format(body=body), namespace)
    except (Uncommon, RecursionError, SyntaxError, MemoryError):  # the last three: too deep for Python
        return None
    function: Callable[[Event], Any] = namespace["evaluate"]
    return function


class Writer:
    """Each method gives a Python expression that is safe to embed without more brackets."""

    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {}
        self._numbers = count()

    def test(self, node: Node) -> str:
        """Python code that gives the node's truth, as True or False."""
        node = _bare(node)
        symbol = _symbol(node)
        if symbol in ("and", "or"):
            return "(" + (" and " if symbol == "and" else " or ").join(map(self.test, _chain(node))) + ")"
        return self._boolean(node) or self._truth(self.value(node), self._name())

    def value(self, node: Node) -> str:
        node = _bare(node)
        if boolean := self._boolean(node):
            return boolean
        if name := dotted_name(node):
            return self._field(name)
        match node.type:
            case "nil" | "true" | "false":
                return KEYWORDS[node.type]
            case "number" | "string":
                return self._constant(_literal(node))
            case "dot_index_expression":
                key = self._constant(text_of(child(node, "field")))
                return self._apply(operators.index, self.value(child(node, "table")), key)
            case "bracket_index_expression":
                return self._apply(operators.index, *map(self.value, operands(node)))
            case "unary_expression" if _symbol(node) in operators.UNARY:
                return self._apply(operators.UNARY[_symbol(node)], self.value(child(node, "operand")))
            case "binary_expression":
                return self._binary(_symbol(node), *map(self.value, operands(node)))
            case "function_call" if (name := _callee(node)) in helpers.HELPERS:
                return self._apply(helpers.call, self._constant(name), *map(self.value, _arguments(node)))
        raise Uncommon

    def _boolean(self, node: Node) -> str | None:
        """The node's code, if it is of a kind that always gives true or false."""
        symbol = _symbol(node)
        if symbol == "not":
            return f"(not {self.test(child(node, 'operand'))})"
        if symbol in ("==", "~="):
            equal = self._equal(*map(_bare, operands(node)))
            return equal if symbol == "==" else f"(not {equal})"
        if symbol in operators.ORDERINGS:
            return self._ordering(symbol, *map(_bare, operands(node)))
        if _callee(node) == "present":
            return self._present(_arguments(node))
        return None

    def _equal(self, left: Node, right: Node) -> str:
        for subject, other in ((left, right), (right, left)):
            if other.type in KEYWORDS:
                return f"({self.value(subject)} is {KEYWORDS[other.type]})"
            # Python takes 0 and 1 as equal to false and true.
            if other.type == "string" or (_is_small(other) and _literal(other) not in (0, 1)):
                return f"({self.value(subject)} == {self.value(other)})"
        return self._apply(operators.equal, self.value(left), self.value(right))

    def _ordering(self, symbol: str, left: Node, right: Node) -> str:
        compare, subject, limit = operators.ORDERINGS[symbol], self.value(left), self.value(right)
        if not _is_small(right):
            return self._apply(compare, subject, limit)
        name = self._name()
        otherwise = self._apply(compare, name, limit)
        return f"({name} {symbol} {limit} if type({name} := {subject}) is int else {otherwise})"

    def _present(self, arguments: list[Node]) -> str:
        # Of the values that Python takes as false, only 0 and false are present.
        name = self._name()
        checks = [f"(({name} := {self.value(argument)}) or {name} == 0)" for argument in arguments]
        if checks and all(map(dotted_name, arguments)):
            return f"(True if {' and '.join(checks)} else False)"
        return f"all([{', '.join(checks)}])"  # any argument may fail, so none is skipped

    def _binary(self, symbol: str, left: str, right: str) -> str:
        if symbol in ("and", "or"):
            name = self._name()
            if_true, if_false = (right, name) if symbol == "and" else (name, right)
            return f"({if_true} if {self._truth(left, name)} else {if_false})"
        if symbol not in operators.BINARY:
            raise Uncommon
        return self._apply(operators.BINARY[symbol], left, right)

    def _field(self, name: str) -> str:
        if name in CONSTANTS:
            raise Uncommon
        if name == WHOLE_EVENT:
            return "event"
        if is_plain(name):
            return f"event.get({self._constant(name)})"
        found, get = self._name(), self._apply(getter(name), "event")
        return f"(None if ({found} := {get}) is {self._constant(MISSING)} else {found})"

    def _truth(self, code: str, name: str) -> str:
        return f"(({name} := {code}) is not None and {name} is not False)"

    def _apply(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self._constant(function)}({', '.join(arguments)})"

    def _constant(self, value: Any) -> str:
        name = self._name()
        self.namespace[name] = value
        return name

    def _name(self) -> str:
        return f"v{next(self._numbers)}"


def _bare(node: Node) -> Node:
    while node.type == "parenthesized_expression":
        node = operands(node)[0]
    return node


def _symbol(node: Node) -> str:
    return child(node, "operator").type if node.type in ("binary_expression", "unary_expression") else ""


def _chain(node: Node) -> list[Node]:
    """The operands of `a or b or c`."""
    symbol, found = _symbol(node), []
    while _symbol(node) == symbol:
        node, right = operands(node)
        found.append(right)
    return [node, *reversed(found)]


def _callee(node: Node) -> str | None:
    return dotted_name(child(node, "name")) if node.type == "function_call" else None


def _arguments(call: Node) -> list[Node]:
    return operands(child(call, "arguments"))


def _is_small(node: Node) -> bool:
    return node.type == "number" and abs(_literal(node)) < EXACT


def _literal(node: Node) -> Any:
    value = literal(node)
    if type(value) is not bytes:
        if not math.isfinite(value):
            raise Uncommon
        return value
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise Uncommon from None
