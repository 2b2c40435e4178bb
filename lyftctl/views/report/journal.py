"""The report's account of who did what, and of what they consented to."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from lyftctl.model.journal import Operation
from lyftctl.model.text import plural
from lyftctl.views.report.concerns import this_run
from lyftctl.views.report.markup import badge, section, table, tag, time

UNKNOWN = "not recorded"


def consents(operations: Sequence[Operation]) -> list[Element]:
    """The section, if this run had any."""
    rows = [
        (badge(word, "yellow"), f"#{it.id} {it.command}", _who(it), tag("time", time(it.started)), what)
        for it in this_run(operations)
        for word, what in _consents(it)
    ]
    note = "What a person allowed, or accepted as lost."
    headings = ("Consent", "Operation", "By", "Time (UTC)", "Recorded")
    return [section("Consents", note, table(headings, rows))] if rows else []


def journal(operations: Sequence[Operation]) -> Element:
    return section(
        "Journal", "Open an operation to see its effects. Times are UTC.", *map(_operation, operations)
    )


def _consents(operation: Operation) -> Iterator[tuple[str, str]]:
    effects = [entry.intent for entry in operation.entries if entry.done]
    for flag in operation.consents:  # an effect that needed consent ends with its flag
        yield flag, "; ".join(it for it in effects if it.endswith(f"({flag})"))
    if written_off := [it for it in effects if it.startswith("remove dead-letters ")]:
        yield "written off", "; ".join(written_off)


def _who(operation: Operation) -> str:
    return f"{operation.user} on {operation.host}" if operation.user else UNKNOWN


def _operation(operation: Operation) -> Element:
    facts = [time(operation.started), plural(len(operation.entries), "effect")]
    facts += [f"plan {operation.plan_digest[:12]}"] if operation.plan_digest else []
    where: list[Element | str] = [" in ", tag("code", operation.folder)] if operation.folder else []
    via: list[Element | str] = [" through ", tag("code", operation.via)] if operation.via else []
    summary = tag(
        "summary",
        badge(operation.outcome),
        tag("b", f"#{operation.id} {operation.command}"),
        tag("span", " · ".join(facts), class_="facts"),
        *(badge(flag, "yellow") for flag in operation.consents),
        tag(
            "span",
            f"By {_who(operation)}" if operation.user else f"User {UNKNOWN}",
            *where,
            *via,
            class_="who",
        ),
    )
    rows = ((time(it.time), it.intent + " (not completed)" * (not it.done)) for it in operation.entries)
    details = tag(
        "details",
        summary,
        *([tag("p", operation.detail)] if operation.detail else []),
        *([table(("Time", "Effect"), rows)] if operation.entries else []),
    )
    if operation.outcome != "done":
        details.set("open", "")
    return details
