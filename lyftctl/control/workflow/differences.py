"""What differs between two values, field by field."""

from difflib import SequenceMatcher
from typing import Any

from lyftctl.model.manifest import ComponentSpec, StepSpec, digest
from lyftctl.model.plan import FieldChange
from lyftctl.model.text import place


def as_written(step: StepSpec) -> dict[str, Any]:
    """A step in the shape that a workflow gives it."""

    def one_key(component: ComponentSpec | None) -> dict[str, Any] | None:
        return {component.kind: component.options} if component else None

    parts = {
        "input": one_key(step.input),
        "from": [str(link) for link in step.links],
        "transport": one_key(step.transport),
        "actions": [one_key(action) for action in step.actions],
        "dispatch": one_key(step.dispatch),
        "output": one_key(step.output),
    }
    return {key: value for key, value in parts.items() if value}


def differences(before: Any, after: Any) -> list[FieldChange]:
    if digest(before) == digest(after):
        return []
    from deepdiff import DeepDiff  # slow to import, and most plans change nothing

    changes = []
    found = DeepDiff(*_aligned(before, after), view="tree", threshold_to_diff_deeper=0)
    for report, levels in found.items():
        for level in levels:
            path = _spell(level.path(output_format="list"))
            if report.endswith("_added"):
                changes.append(FieldChange("create", path, after=level.t2))
            elif report.endswith("_removed"):
                changes.append(FieldChange("delete", path, before=level.t1))
            else:
                changes.append(FieldChange("update", path, level.t1, level.t2))
    return sorted(changes, key=lambda change: (change.path, change.verb != "delete"))


def _aligned(before: Any, after: Any) -> tuple[Any, Any]:
    """Key lists by the items that correspond, so that one insertion does not change every index.

    A key is an item's index. A removed item's is the complement of its old one, so it can clash with none.
    """
    if isinstance(before, dict) and isinstance(after, dict):
        pairs = {key: _aligned(before[key], after[key]) for key in before.keys() & after.keys()}
        olds, news = ({key: pair[side] for key, pair in pairs.items()} for side in (0, 1))
        return before | olds, after | news
    if not (isinstance(before, list) and isinstance(after, list)):
        return before, after
    old: dict[int, Any] = {}
    new: dict[int, Any] = {}
    matcher = SequenceMatcher(None, list(map(digest, before)), list(map(digest, after)))
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            paired = min(old_end - old_start, new_end - new_start)
            old |= {new_start + at: before[old_start + at] for at in range(paired)}
            old |= {~at: before[at] for at in range(old_start + paired, old_end)}
            new |= {at: after[at] for at in range(new_start, new_end)}
    return _aligned(old, new)


def _spell(path: list[Any]) -> str:
    return place(max(part, ~part) if isinstance(part, int) else part for part in path)
