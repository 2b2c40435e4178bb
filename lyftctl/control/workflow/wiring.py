"""Joins steps to the ports that they read, and finds the faults of the graph."""

from collections.abc import Mapping

from lyftctl.control.workflow import graph
from lyftctl.control.workflow.document import Document, chain
from lyftctl.control.workflow.steps import UnwiredStep
from lyftctl.control.workflow.tree import Where
from lyftctl.control.workflow.typed import Step
from lyftctl.model.manifest import ERRORS_PORT, OUT_PORT, Link
from lyftctl.model.text import some


def connect(document: Document, unwired: Mapping[str, UnwiredStep]) -> None:
    """Sets each step's links."""
    ports = {name: set(entry.ports) for name, entry in unwired.items() if entry.ports is not None}
    read: set[Link] = set()
    for entry in unwired.values():
        links: set[Link] = set()
        for index, source in enumerate(entry.sources or []):
            where = (*entry.step.where, "from", *([index] if len(entry.sources or []) > 1 else []))
            name, dot, port = source.partition(".")
            # msgspec omits a default by identity, so an equal "out" would change the digest.
            link = Link(name, port) if dot and port != OUT_PORT else Link(name)
            if link in links:
                document.report(where, f"`{link}` is listed twice")
            elif name not in unwired:
                # The port that was probably meant counts as read, so that one slip gives one message.
                read.add(Link(document.report_unknown(where, "step", name, unwired) or "", link.port))
            elif name in ports and link.port not in ports[name] and link.port != ERRORS_PORT:
                read.update(Link(name, meant) for meant in _report_port(document, link, ports[name], where))
            else:
                links.add(link)
        entry.step.links = sorted(links, key=lambda link: (link.step, link.port))
        read |= links
    if all(entry.sources is not None for entry in unwired.values()):
        _check_ports_are_read(document, unwired, read)
    _check_cycles(document, {name: entry.step for name, entry in unwired.items()})


def read_moves(document: Document, unwired: Mapping[str, UnwiredStep]) -> dict[str, str]:
    moves: dict[str, str] = {}
    for name, entry in unwired.items():
        old, where = entry.moved_from, (*entry.step.where, "moved-from")
        if old in unwired:
            document.report(where, f"`{old}` is still a step", "name the step as it was before the rename")
        elif old in moves:
            document.report(
                where, f"`{old}` has already moved to `{moves[old]}`", "only one can take its place"
            )
        elif old:
            moves[old] = name
    return moves


def _report_port(document: Document, link: Link, ports: set[str], where: Where) -> set[str]:
    """Reports a link to a port that does not exist. Returns the ports that may have been meant."""
    if link.port != OUT_PORT:
        meant = document.report_unknown(where, "port", str(link), _spellings(link.step, ports))
        return {meant.partition(".")[2] or OUT_PORT} if meant else set()
    if ports:
        hint = f"name one: {some(f'{link.step}.{port}' for port in ports)}"
        document.report(where, f"`{link.step}` dispatches to ports", hint)
    else:
        hint = f"read the step before it, or `{link.step}.{ERRORS_PORT}`"
        document.report(where, f"`{link.step}` ends in an output, so it passes no events on", hint)
    return ports


def _spellings(step: str, ports: set[str]) -> list[str]:
    return [str(Link(step, port)) for port in (*ports, ERRORS_PORT)]


def _check_ports_are_read(document: Document, unwired: Mapping[str, UnwiredStep], read: set[Link]) -> None:
    for name, entry in unwired.items():
        for link in (Link(name, port) for port in entry.ports or []):
            if link not in read:
                reader = f"a step with `from: {link}`"
                hint = f"add {reader}" if entry.step.dispatch else f"give it an `output`, or add {reader}"
                hint += "; to drop the events, use `output: {discard: {}}`"
                document.report(entry.step.where, f"nothing reads `{link}`", hint, key="dispatch")


def _check_cycles(document: Document, steps: Mapping[str, Step]) -> None:
    found = list(graph.cycles(graph.step_graph(steps.values())))
    for cycle in found:
        document.report((*steps[cycle[0]].where, "from"), f"steps form a cycle: {chain(cycle)}")
    if not found:
        _check_jobs(document, graph.cut_into_jobs(steps))


def _check_jobs(document: Document, jobs: Mapping[str, list[Step]]) -> None:
    job_of = graph.job_of_each_step(jobs)

    def readers(job: str, writer: str) -> list[tuple[Step, Link]]:
        durable = (step for step in jobs[job] if step.durable)
        return [(step, link) for step in durable for link in step.links if job_of[link.step] == writer]

    hint = "steps joined by channels run in one job: make the other route durable too, or this one a channel"
    for job in jobs:
        for step, link in readers(job, job):
            message = f"channels also join `{link.step}` to `{step.name}`, so their job would form a cycle"
            document.report((*step.where, "transport"), f"{message} with itself", hint)
    for cycle in graph.cycles(graph.job_graph(jobs)):
        step, _ = readers(cycle[1], cycle[0])[0]
        document.report((*step.where, "transport"), f"jobs form a cycle: {chain(cycle)}", hint)
