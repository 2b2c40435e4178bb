"""Drafts, versions and a deployment's history."""

from lyftctl.model.versions import Binding, Draft, Listed, StoredWorkflow, Version
from lyftctl.views.lines import Line, Lines, dim, literal, paragraphs, section, table, verbatim
from lyftctl.views.status import next_apply

HISTORY_HEADING = [dim(it) for it in ("VERSION", "APPLIED", "VARIABLES")]


def _label(entry: Draft | Version) -> str:
    return f"version {entry.number}" if isinstance(entry, Version) else "draft"


def changed(verb: str, entry: Draft | Version) -> Line:
    return Line(f"{verb} {entry.workflow} {_label(entry)} ", dim(f"({entry.digest[:12]})"))


def published(version: Version, *, new: bool) -> Line:
    if new:
        return changed("Published", version)
    return Line(
        f"The draft of {version.workflow} is already {_label(version)} ", dim(f"({version.digest[:12]})")
    )


def bound(binding: Binding) -> Lines:
    yield Line(f"Deployment {binding.name} is bound to {binding.workflow} version {binding.version}.")
    yield next_apply(binding.name)


def listing(found: list[Listed]) -> Lines:
    rows = [
        (it.entry.workflow, _label(it.entry), it.entry.digest[:12], it.entry.created, ", ".join(it.used_by))
        for it in found
    ]
    heading = [dim(it) for it in ("WORKFLOW", "KIND", "DIGEST", "STORED", "USED BY")]
    return table([heading, *rows]) if rows else [Line("No drafts or versions are stored.")]


def contents(found: StoredWorkflow, source: str) -> Lines:
    entry, files = found.entry, found.snapshot
    about = [changed("Workflow", entry), Line(dim(f"stored {entry.created}, from {source}"))]
    others = map(Line, sorted({*files.texts, *files.binaries} - {files.file}))
    text = files.texts.get(files.file, "(not UTF-8)").rstrip("\n")
    return paragraphs([about, verbatim(text), section("Files that it refers to", others)])


def history(binding: Binding) -> Lines:
    return _past(binding) if binding.destroyed else _present(binding)


def _past(binding: Binding) -> Lines:
    rows = [(str(it.version), it.applied, " ".join(it.variables)) for it in binding.history]
    if rows:
        yield from table([HISTORY_HEADING, *rows])
    kept = (
        "The values of its variables went with it, but for those in the places that audit looks at"
        if rows
        else "No apply is recorded"
    )
    yield Line(f"{binding.name} has been destroyed. {kept}.")


def _present(binding: Binding) -> Lines:
    rows = [
        (
            f"{it.version}{' (current)' if it is binding.history[-1] else ''}",
            it.applied,
            " ".join(f"{name}={literal(value)}" for name, value in it.variables.items()),
        )
        for it in binding.history
    ]
    if rows:
        yield from table([HISTORY_HEADING, *rows])
    last = [(it.version, it.variables) for it in binding.history[-1:]]
    if last != [(binding.version, binding.variables)]:
        yield Line(f"{binding.name} is bound to version {binding.version}, which waits for an apply.")
        yield next_apply(binding.name)
