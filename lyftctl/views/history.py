"""What happened: the journal and the jobs' logs."""

from collections.abc import Iterator, Sequence

from lyftctl.model.journal import Operation
from lyftctl.model.results import LogEntry
from lyftctl.views.lines import Line, Lines, Span, Style, bold, dim, indent, paragraphs, table

STYLES: dict[str, Style] = {
    "done": "green",
    "interrupted": "yellow",
    "warning": "yellow",
    "failed": "red",
    "checks failed": "red",
    "error": "red",
}


def journal(operations: Sequence[Operation]) -> Lines:
    return paragraphs(map(_operation, operations)) if operations else [Line("The journal is empty.")]


def logs(entries: Sequence[LogEntry]) -> Iterator[Line]:
    """One line an entry, with no heading, for grep and tail."""
    width = max((len(entry.job) for entry in entries), default=0)
    for entry in entries:
        level = Span(entry.level.ljust(7), STYLES.get(entry.level, "plain"))
        for text in entry.text.removesuffix("\n").split("\n"):
            yield Line(dim(entry.time), f" {entry.job.ljust(width)} ", level, f" {text}", wrap=False)


def _operation(operation: Operation) -> Iterator[Line]:
    outcome = Span(operation.outcome, STYLES.get(operation.outcome, "plain"))
    detail = operation.detail.removeprefix(f"{operation.outcome}: ")
    title = f"#{operation.id} {operation.command} {operation.deployment}".rstrip()
    yield Line(bold(title), ": ", outcome, f" ({detail})" if detail else "")
    if operation.user:
        via = f", through `{operation.via}`" if operation.via else ""
        yield from indent([Line(f"by {operation.user} on {operation.host}, in {operation.folder}{via}")])
    if operation.consents:
        yield from indent([Line("with ", Span(" ".join(operation.consents), "yellow"))])
    began = f"began plan {operation.plan_digest[:12]}" if operation.plan_digest else "began"
    rows = [(dim(operation.started), began)]
    rows += [(dim(e.time), e.intent if e.done else f"{e.intent} (not completed)") for e in operation.entries]
    if operation.finished:
        rows.append((dim(operation.finished), "ended"))
    yield from indent(table(rows))
