"""The values given on the command line, by --var-file and --var."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lyftctl.control.workflow.document import Document
from lyftctl.control.workflow.reading import from_disk
from lyftctl.control.workflow.tree import Spelled
from lyftctl.model import templates
from lyftctl.model.errors import LyftError, Problem

BUILT_IN = ("deployment", "run_id")
AS_TYPED = "as typed"


def read_variables(var_files: list[Path], assignments: list[str]) -> dict[str, Any]:
    """Values by dotted name. Later ones win, and every --var comes after every file."""
    variables: dict[str, Any] = {}
    problems: list[Problem] = []
    for file in var_files:
        try:
            variables |= _from_file(file)
        except LyftError as error:
            problems += error.problems
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals or not templates.NAME.fullmatch(name):
            problems.append(Problem("--var takes NAME=VALUE", hint="for example: `--var out=build/logs`"))
        elif fault := reserved(name):
            problems.append(Problem(fault))
        else:
            variables[name] = value
    if problems:
        raise LyftError(problems)
    return variables


def reserved(name: str) -> str | None:
    """Why this name cannot be set, if it cannot."""
    first = name.partition(".")[0]
    return f"`{first}` is built in, and cannot be set" if first in BUILT_IN else None


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The values by dotted name, so that setting one entry of a map leaves its others alone."""
    flat = {}
    for key, value in values.items():
        nested = isinstance(value, dict) and value
        flat.update(flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value})
    return flat


def storable(variables: Mapping[str, Any]) -> dict[str, Any]:
    """The variables as plain data, from which `revived` gets each number's own spelling back."""
    typed = {name: {AS_TYPED: str(value)} for name, value in variables.items() if isinstance(value, Spelled)}
    return dict(json.loads(json.dumps({**variables, **typed})))


def revived(variables: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: Spelled(value[AS_TYPED]) if isinstance(value, dict) and AS_TYPED in value else value
        for name, value in variables.items()
    }


def _from_file(file: Path) -> dict[str, Any]:
    document = Document.from_yaml(file, from_disk)
    values = {} if document.data is None else document.data
    if not isinstance(values, dict):
        document.report((), "a variable file is a map of names to values", "write lines such as `out: build`")
        raise LyftError(document.problems)
    for name in values:
        if fault := reserved(name):
            document.report((), fault, key=name)
    if document.problems:
        raise LyftError(document.problems)
    return flatten(document.with_spellings(values, ()))
