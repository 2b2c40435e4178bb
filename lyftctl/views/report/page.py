"""The report's sections."""

from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from lyftctl import __version__
from lyftctl.model.journal import Operation
from lyftctl.model.ledger import Ledger
from lyftctl.model.report import Report
from lyftctl.model.results import Audit, Check
from lyftctl.model.text import plural
from lyftctl.views import evidence, history
from lyftctl.views.report.drawing import drawing
from lyftctl.views.report.markup import tag

POLICY = "default-src 'none'; style-src 'unsafe-inline'"
COLOURS = evidence.STYLES | history.STYLES


def page(report: Report) -> str:
    style = Element("style")
    style.text = files(__package__).joinpath("style.css").read_text()
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{report.name}: lyftctl report"),
        style,
    )
    sections = [
        _graph(report),
        _ledger(report),
        _checks(report),
        _journal(report.journal),
        _audit(report.audit),
    ]
    body = tag("body", _header(report), tag("main", *sections))
    return f"<!doctype html>\n{tostring(tag('html', head, body, lang='en'), 'unicode', method='html')}\n"


def _header(report: Report) -> Element:
    phase = "deployed" if report.phase == "running" else report.phase  # its jobs may have finished
    badges = [_badge(phase), _checks_verdict(report.checks), _audit_verdict(report.audit)]
    about = f"Workflow {report.manifest.workflow} · run {report.run_id} · {_time(report.made)} UTC"
    return tag(
        "header",
        tag("div", tag("h1", report.name), tag("p", f"{about} · lyftctl {__version__}")),
        tag("div", *badges, class_="verdicts"),
    )


def _checks_verdict(checks: Sequence[Check]) -> Element:
    outcomes = Counter(check.outcome for check in checks)
    if outcomes["failed"]:
        return _badge(f"{plural(outcomes['failed'], 'check')} failed", "red")
    if outcomes["unchecked"]:
        return _badge(f"{outcomes['passed']:,} passed, {outcomes['unchecked']:,} unchecked", "yellow")
    return _badge(f"{plural(len(checks), 'check')} passed", "green")


def _audit_verdict(audit: Audit) -> Element:
    if not audit.ok:
        return _badge("audit failed", "red")
    if audit.destroyed and any(finding.state == "unproven" for finding in audit.findings):
        return _badge("teardown unproven", "yellow")
    return _badge("no residue", "green") if audit.destroyed else _badge("not torn down")


def _graph(report: Report) -> Element:
    keys = {"channel": "channel", "durable": "durable edge", "errors": "errors port"}
    legend = tag("p", *(tag("span", text, class_=key) for key, text in keys.items()), class_="legend")
    picture = tag("div", drawing(report.manifest, report.counts), class_="scroll")
    return _section("Graph", "Each arrow shows the events that have left by its port.", picture, legend)


def _ledger(report: Report) -> Element:
    if report.counts is None:
        return _section("Ledger", "The counters were not kept when it was destroyed.")
    ledger = Ledger.of(report.counts)
    terms = [
        ("", ledger.read, "read"),
        ("+", ledger.made, "made"),
        ("≠" if ledger.unexplained else "=", ledger.delivered, "delivered"),
        ("+", ledger.dropped, "dropped"),
        ("+", ledger.dead_letters, "dead-lettered"),
        ("+", ledger.pending, "pending"),
    ]
    sums = tag("div", class_="sums")
    for sign, count, word in terms:
        sums.extend([tag("i", sign)] if sign else [])
        sums.append(tag("div", tag("b", f"{count:,}"), " ", word, class_="" if count else "zero"))
    note = f"Unexplained: {ledger.unexplained:,}." if ledger.unexplained else "Every event is accounted for."
    return _section("Ledger", note, sums)


def _checks(report: Report) -> Element:
    when = "by destroy, before it removed anything" if report.audit.destroyed else "for this report"
    rows = ((_badge(check.outcome), check.name, check.detail) for check in report.checks)
    return _section("Checks", f"Taken {when}.", _table(("Outcome", "Check", "Detail"), rows))


def _journal(operations: Sequence[Operation]) -> Element:
    return _section(
        "Journal", "Open an operation to see its effects. Times are UTC.", *map(_operation, operations)
    )


def _operation(operation: Operation) -> Element:
    facts = [_time(operation.started), plural(len(operation.entries), "effect")]
    facts += [f"plan {operation.plan_digest[:12]}"] if operation.plan_digest else []
    title = tag("b", f"#{operation.id} {operation.command}")
    rows = ((_time(it.time), it.intent + " (not completed)" * (not it.done)) for it in operation.entries)
    details = tag(
        "details",
        tag("summary", _badge(operation.outcome), title, tag("span", " · ".join(facts), class_="facts")),
        *([tag("p", operation.detail)] if operation.detail else []),
        *([_table(("Time", "Effect"), rows)] if operation.entries else []),
    )
    if operation.outcome != "done":
        details.set("open", "")
    return details


def _audit(audit: Audit) -> Element:
    rows = ((_badge(it.state), it.kind, tag("code", it.address), it.detail) for it in audit.findings)
    note = "Listed afresh for this report." + " It is still deployed." * (not audit.destroyed)
    return _section("Teardown audit", note, _table(("State", "Kind", "Address", "Detail"), rows))


def _section(title: str, note: str, *content: Element) -> Element:
    return tag("section", tag("h2", title), tag("p", note, class_="note"), *content)


def _table(headings: Sequence[str], rows: Iterable[Sequence[Element | str]]) -> Element:
    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body), class_="scroll")


def _badge(text: str, colour: str | None = None) -> Element:
    return tag("span", text, class_=f"badge {colour or COLOURS.get(text, 'plain')}")


def _time(stamp: str) -> str:
    return stamp[:19].replace("T", " ")
