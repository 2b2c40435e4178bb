"""Ordering steps and cutting them into jobs. Nothing here recurses: a chain may be thousands long."""

from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

from lyftctl.control.workflow.typed import Step

Graph = Mapping[str, Collection[str]]
"""Each name, with those that come before it."""

MAX_CYCLES = 20


def _sorter(graph: Graph) -> TopologicalSorter[str]:
    """A topological sorter of the graph, which leaves out names from outside it."""
    return TopologicalSorter({name: [each for each in graph[name] if each in graph] for name in graph})


def in_order(graph: Graph) -> list[str]:
    """The names in topological order. Ties go by name."""
    sorter = _sorter(graph)
    sorter.prepare()
    order: list[str] = []
    ready: list[str] = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heappush(ready, name)
        order.append(heappop(ready))
        sorter.done(order[-1])
    return order


def cycles(graph: Graph) -> Iterator[list[str]]:
    """Cycles that share no name, each in the direction of flow, and ending where it starts."""
    rest = dict(graph)
    for _ in range(MAX_CYCLES):
        try:
            _sorter(rest).prepare()
        except CycleError as error:
            yield error.args[1]
            for name in error.args[1][1:]:
                del rest[name]
        else:
            return


def step_graph(steps: Collection[Step]) -> Graph:
    return {step.name: [link.step for link in step.links] for step in steps}


def cut_into_jobs(steps: Mapping[str, Step]) -> dict[str, list[Step]]:
    """The steps that channels join, by the name of the first of them. They must have no cycle."""
    neighbours: dict[str, list[str]] = {name: [] for name in steps}
    for step in steps.values():
        for link in () if step.durable else step.links:
            neighbours[step.name].append(link.step)
            neighbours[link.step].append(step.name)
    jobs = {}
    for start in steps:
        members, pending = [], [start]
        while pending:
            if (name := pending.pop()) in neighbours:
                members.append(steps[name])
                pending += neighbours.pop(name)
        if members:
            # Ordered on their own, so that a change to one job never renames or reorders another.
            order = in_order(step_graph(members))
            jobs[order[0]] = [steps[name] for name in order]
    return jobs


def job_of_each_step(jobs: Mapping[str, list[Step]]) -> dict[str, str]:
    return {step.name: job for job, members in jobs.items() for step in members}


def job_graph(jobs: Mapping[str, list[Step]]) -> dict[str, list[str]]:
    """Each job, with the other jobs that write to its durable edges."""
    job_of = job_of_each_step(jobs)
    return {
        job: sorted({job_of[link.step] for step in members for link in step.links} - {job})
        for job, members in jobs.items()
    }
