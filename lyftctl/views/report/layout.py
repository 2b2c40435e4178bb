"""Places steps on a grid: a column for each depth, and a band of rows for each job.

An arrow that passes a column takes a cell there, so that no arrow runs through a step.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean

from lyftctl.model.manifest import JobSpec, Manifest
from lyftctl.views.diagram import Arrow, arrows, drawn_jobs

BETWEEN_JOBS = 0.6
"""The gap between two jobs, in rows."""


@dataclass
class Cell:
    job: str
    column: int
    sources: list["Cell"] = field(default_factory=list)
    row: float = 0


@dataclass
class Layout:
    steps: dict[str, Cell] = field(default_factory=dict)
    routes: dict[Arrow, list[Cell]] = field(default_factory=dict)
    """The cells that each arrow passes through, from its source's to its target's."""


def lay_out(manifest: Manifest) -> Layout:
    layout, top = Layout(), 0.0
    for job in drawn_jobs(manifest):
        for step in job.steps:
            column = max((layout.steps[link.step].column + 1 for link in step.links), default=0)
            layout.steps[step.name] = Cell(job.name, column)
    for arrow in arrows(manifest):
        route, target = [layout.steps[arrow.source]], layout.steps[arrow.target]
        for column in range(route[0].column + 1, target.column):
            route.append(Cell(route[0].job, column, [route[-1]]))
        target.sources.append(route[-1])
        layout.routes[arrow] = [*route, target]
    for job in drawn_jobs(manifest):
        top += _fill_band(layout, job, top) + BETWEEN_JOBS
    return layout


def _fill_band(layout: Layout, job: JobSpec, top: float) -> int:
    """Puts each cell as near to its sources as there is room for. Returns the band's height."""
    columns: dict[int, list[Cell]] = defaultdict(list)
    for cell in (*layout.steps.values(), *(it for route in layout.routes.values() for it in route[1:-1])):
        if cell.job == job.name:
            columns[cell.column].append(cell)
    height = max(map(len, columns.values()))
    for _, cells in sorted(columns.items()):
        free = top
        for position, cell in enumerate(sorted(cells, key=_wanted_row)):
            cell.row = min(max(free, _wanted_row(cell)), top + height - len(cells) + position)
            free = cell.row + 1
    return height


def _wanted_row(cell: Cell) -> float:
    return fmean(source.row for source in cell.sources) if cell.sources else 0
