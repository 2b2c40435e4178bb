"""The core asks components and resources what it needs. import-linter holds the other half: their classes."""

import ast
from pathlib import Path

import pytest

import lyftctl
from lyftctl.registry import COMPONENTS, RESOURCES
from lyftctl.sdk.component import Output

PACKAGE = Path(lyftctl.__file__).parent
FOLDERS = ("connectors", "actions")
KINDS = {
    kind
    for registry in (*COMPONENTS.values(), RESOURCES)
    for kind, path in registry.paths.items()
    if path.split(".")[1] in FOLDERS
}
COMMON_OPTIONS = set(Output.model_fields)
"""The SDK gives these to every output, so they are no connector's own."""
NAMESAKES = {"mcp/withholding.py: it.kind == 'script'"}
"""The kind of a change to a file that the plan carries, which has the same name as an action."""


def texts(node):
    return {it.value for it in ast.walk(node) if isinstance(it, ast.Constant) and isinstance(it.value, str)}


def is_use_of(attribute, node):
    """Whether the node compares this attribute, or looks something up in it or by it."""
    match node:
        case ast.Compare(left, _, others):
            operands = [left, *others]
        case ast.Subscript(value, key) | ast.Call(ast.Attribute(value, "get"), [key, *_]):
            operands = [value, key]
        case _:
            return False
    return any(isinstance(it, ast.Attribute) and it.attr == attribute for it in operands)


def breaches(source):
    for node in ast.walk(ast.parse(source)):
        is_spec = isinstance(node, ast.Call) and ast.unparse(node.func) in ("ComponentSpec", "Owned")
        makes_one = is_spec and node.args and texts(node.args[0]) & KINDS
        names_a_kind = makes_one or (is_use_of("kind", node) and texts(node) & KINDS)
        # A resource reads the options of its own `thing`.
        reads_options = is_use_of("options", node) and "thing.options" not in ast.unparse(node)
        if names_a_kind or (reads_options and texts(node) - COMMON_OPTIONS):
            yield ast.unparse(node)


def test_nothing_outside_a_connector_or_an_action_names_its_kind_or_reads_its_options():
    files = (it for it in PACKAGE.rglob("*.py") if it.relative_to(PACKAGE).parts[0] not in FOLDERS)
    found = {f"{it.relative_to(PACKAGE)}: {code}" for it in files for code in breaches(it.read_text())}
    assert found == NAMESAKES


@pytest.mark.parametrize(
    "code",
    [
        "step.output.kind == 'file'",
        "it.kind not in ('echo', 'other')",
        "{'store': 1}.get(thing.kind)",
        "ComponentSpec('print')",
        "step.output.options['path']",
        "'rotate' in spec.options",
    ],
)
def test_each_way_of_breaking_the_rule_is_seen(code):
    assert list(breaches(code))
