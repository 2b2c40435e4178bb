"""What each kind of component declares and does.

A component is a pydantic model of its options. Its docstring and `example` are its reference page.
"""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

from lyftctl.model.manifest import Owned
from lyftctl.model.rehearsal import CannedReply
from lyftctl.model.results import Check
from lyftctl.sdk.batch import Transform
from lyftctl.sdk.description import Description
from lyftctl.sdk.line_format import LineFormat
from lyftctl.sdk.lua import expressions
from lyftctl.sdk.lua.expressions import Expression
from lyftctl.sdk.net.urls import Egress, without_query
from lyftctl.sdk.options import Options
from lyftctl.sdk.progress import Commit, Progress
from lyftctl.sdk.resource import Resource
from lyftctl.sdk.segments import SegmentReader, SegmentWriter
from lyftctl.sdk.selection import LocalFiles
from lyftctl.sdk.sender import Batching, Sender
from lyftctl.sdk.sink import Sink
from lyftctl.sdk.site import JobContext, Site
from lyftctl.sdk.source import Backlog, Source

OptionPath = tuple[str | int, ...]
"""Where an option is, below its component, as the workflow spells it."""


@dataclass(frozen=True)
class FileRef:
    """A file whose text becomes part of the plan."""

    option: OptionPath
    path: str
    encoding: str | None = None


@dataclass(frozen=True)
class OptionProblem:
    """A fault in a component's options, which validate reports on the line of `option`."""

    option: OptionPath
    message: str
    line: int | None = None
    """Counted from 1, within the option's own text, or within `file`."""
    file: str | None = None


@dataclass(frozen=True)
class Unsafe:
    """Why a component cannot run where the workflow places it, and what to do instead."""

    reason: str
    hint: str


PIN_IT = "pin the group to one `node`"


@dataclass
class Preflight:
    """What plan says of a component's surroundings. A problem fails the plan, and a warning is shown."""

    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class StepContext:
    """What a component may use while it processes events."""

    step: str = "step"
    files: Mapping[str, str] = field(default_factory=dict)
    """The text of each FileRef, by path."""
    state: dict[str, Any] = field(default_factory=dict)
    """JSON data of this component's own, committed with the checkpoint."""
    notes: Counter[str] = field(default_factory=Counter)
    """Whatever a component wants counted, by a label that status shows."""
    waiting: Callable[[str | None], None] = lambda cause: None
    """Tells status why the step is waiting, or with None that it no longer is."""
    log: Callable[[str, str], None] = lambda level, text: None
    """Writes a line to the job's log."""
    replies: list[CannedReply] | None = None
    """Set in a rehearsal: they stand in for every action that has side effects."""
    turns: Iterator[int] = field(default_factory=lambda: count(1))
    """Shared by a step's actions, so that each of its calls can take a number."""
    first_name: str | None = None
    """What the step was called before any `moved-from`."""
    run_id: str = "rehearsal"
    job: str = "job"
    base: Path = Path()
    """The workflow's folder."""
    egress: Egress = None


class Component(Options):
    example: ClassVar[str]
    """The component as a workflow would write it, in YAML."""
    example_files: ClassVar[dict[str, str]] = {}
    """The text of the files that the example refers to, by path."""
    example_events: ClassVar[str] = ""
    """For an action: YAML with the lists `in` and `out`. The reference shows it, and a test runs it."""
    resources: ClassVar[dict[str, type[Resource]]] = {}
    """For a plugin: the class that looks after each `kind` of thing that `owns` gives."""
    confinable: ClassVar[bool] = False
    """A plugin's promise that every path in its options is a `LocalPath`, that `endpoints` lists all that it
    reaches, and that `confinement_problems` reports any other way out. The MCP server refuses one without."""

    @classmethod
    def old_defaults(cls, options: Mapping[str, Any], format: int) -> dict[str, Any]:
        """The defaults that it had when manifests were stored in an earlier `format`, if they have changed.

        A manifest leaves defaults out, so these are written into an old one, which then goes on doing what
        was reviewed. Give only those that have an effect with these `options`, spelt as in a workflow.
        """
        return {}

    @classmethod
    def tombstone_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Which of its stored `options` the state keeps after destroy. They must hold no user's content.

        It is called again on its own result, which it must then leave as it is.
        """
        return {}

    def describe(self) -> Description:
        """How plans and diagrams show it. Looks at nothing but its options."""
        return Description()

    def keeps_state(self, files: Mapping[str, str]) -> bool:
        """Whether it remembers anything between events, in `StepContext.state`. Its job then has one worker.

        `files` has the text of each of its `file_refs`, by path.
        """
        return False

    def has_side_effects(self) -> bool:
        """Whether a worker reaches outside its process for this component."""
        return False

    def file_refs(self) -> Iterable[FileRef]:
        """The files, such as scripts and lookup tables, whose text the plan must carry for it."""
        return ()

    def check(self, files: Mapping[str, str]) -> Iterable[OptionProblem]:
        """Faults that the options' types cannot show. Runs at validate, and looks at nothing else."""
        return ()

    def secret_uses(self) -> Iterable[tuple[str, str | None]]:
        """Each secret's name, with what it is handed over to if that is code or a place of the user's."""
        return ()

    def endpoints(self) -> Iterable[tuple[OptionPath, str]]:
        """The URLs that it reaches, for the egress rule."""
        return ()

    def egress_problems(self) -> Iterable[OptionProblem]:
        """The options that would let it get round an `egress` list. Asked only where there is such a list."""
        return ()

    def confinement_problems(self) -> Iterable[OptionProblem]:
        """The options that an assistant may not use through the MCP server, which checks paths by itself."""
        return ()

    def unowned_writes(self) -> Iterable[tuple[str, str]]:
        """The local paths that it may change and does not own, each after a word for what it is."""
        return ()

    def preflight(self, site: Site) -> Preflight:
        """What plan should say of the world that it needs. Changes nothing, and sends no event."""
        return Preflight()

    def owns(self, step: str) -> Iterable[Owned]:
        """What it makes for this step, which verify checks, destroy removes and audit looks for."""
        return ()

    def unsafe_on_cluster(self, pinned: bool) -> Unsafe | None:
        """Why it cannot run on a cluster. A job that is not pinned may move to another node at any time."""
        return None

    def unsafe_in_replicas(self, files: Mapping[str, str]) -> str | None:
        """Why several copies of its job cannot run at once."""
        return (
            "it keeps state, and each replica would see only some events" if self.keeps_state(files) else None
        )


class Input(Component):
    """Where a step's events come from. Its fields are its options. Write `backlog` and `open`."""

    can_be_read_again: ClassVar[bool] = True
    """It keeps its events, so a state that has been restored from a backup only repeats them."""
    is_self_contained: ClassVar[bool] = False
    """Its events are written in the workflow, so they can always be made again."""
    options_if_forgotten: ClassVar[dict[str, Any] | None] = None
    """Stand-in options for `why_unrepeatable`, about a step that version 0.1.0 dropped without a record."""

    def describe(self) -> Description:
        return Description(notable=True)

    def endless(self) -> bool:
        """Whether it goes on waiting for events. Otherwise its job finishes once it has read them all."""
        return False

    def line_format(self) -> LineFormat:
        """How it reads lines, if it does. Replay, `test` and `trace` then read theirs the same way."""
        return LineFormat()

    def reads_its_host(self) -> bool:
        """Whether it reads its own host's files or ports, which no command can see on a cluster's node."""
        return False

    def selection(self, base: Path) -> LocalFiles | None:
        """The local files that it reads. `base` is the workflow's folder."""
        return None

    def reads_from(self, resource: Resource) -> bool:
        """Whether it would read what the same workflow writes to this remote place. Plan refuses that."""
        return False

    @abstractmethod
    def backlog(self, site: Site, step: str) -> Backlog:
        """What is left to read. Changes nothing."""

    def checks(self, site: Site, step: str, look: bool) -> Iterable[Check]:
        """What verify should say of input that was, or may have been, missed. Changes nothing.

        `look` says that no job is reading it and that it can be reached from here.
        """
        return ()

    def why_unrepeatable(self, site: Site, step: str) -> str | None:
        """Why it could not give again all that the step has read from it. None only on proof that it could.

        Destroy holds back the outputs of an input that has a reason. Changes nothing.
        """
        return "its events come only once"

    def receipts(self, progress: Progress, step: str) -> dict[str, bytes]:
        """The marks that `why_unrepeatable` needs, for a tombstone to keep. They hold no part of an event."""
        return {}

    @abstractmethod
    def open(self, context: JobContext, step: str) -> Source:
        """Opens the source, which goes on from what this step last committed."""

    def sample(self, context: JobContext, step: str) -> Source | None:
        """What it holds now, from the beginning. None if looking would disturb it."""
        return None if self.endless() else self.open(context, step)


class Action(Component):
    """Changes, drops or multiplies events. Its fields are its options. Write `build`."""

    description: str | None = None
    """A note for readers."""
    condition: Expression | None = None
    """The action is skipped for an event on which this is false."""

    is_rule: ClassVar[bool] = False
    """Its options only say which events go on, and hold none of them, so a report may quote them."""

    def keeps_state(self, files: Mapping[str, str]) -> bool:
        return self.condition is not None and expressions.keeps_state(self.condition)

    def slots(self) -> int:
        """How many calls it makes at once. Its job's chunks are sized to fill them."""
        return 0

    def may_loop(self) -> bool:
        """Whether one event may cost a thousand times as much as the last. Its job then reads in pieces."""
        return False

    def prepare(self, context: JobContext, commit: Commit) -> None:
        """Called each time that its job starts, before any event. What it adds to `commit` is saved at once.

        It is for noting what its calls may leave behind, which a worker that is killed could not report.
        """

    @abstractmethod
    def build(self, context: StepContext) -> Transform:
        """The transform gives an Outcome for each event, and never changes an event in place."""


class Dispatch(Component):
    @abstractmethod
    def port_names(self) -> list[str]:
        """Its ports, in the order that they are tried. Some step must read each."""

    @abstractmethod
    def why(self, port: str) -> str:
        """Why an event took this port, as `trace` says it."""

    def rule(self, port: str) -> str:
        """Which events take this port, as a plan says it. Empty if the ports have no rules of their own."""
        return ""

    def required_fields(self, port: str) -> list[str]:
        """The fields that an event needs to take this port, if having them is the whole of its rule."""
        return []

    @abstractmethod
    def build(self, context: StepContext) -> Transform | None:
        """The transform gives each event's port. None sends a copy to every port."""


class Transport(Component):
    """A durable way for events to reach a step."""

    def spans_hosts(self) -> bool:
        """Whether its writers and its reader may be on different hosts."""
        return True

    @abstractmethod
    def writer(self, context: JobContext, step: str) -> SegmentWriter:
        """Open the edge to this step for a job that writes to it, and recover that job's last commit."""

    @abstractmethod
    def reader(self, context: JobContext, step: str) -> SegmentReader:
        """Open the edge for the job that runs this step."""

    @abstractmethod
    def segments(self, site: Site, step: str) -> dict[str, int]:
        """How many events each committed segment holds, for those that are really there. Changes nothing."""


class Output(Component):
    """What all outputs share. Derive from `SinkOutput` or `SenderOutput`, not from this."""

    retain: bool | None = None
    """`true`: destroy keeps what it holds. `false`: destroy removes it, even as the only copy. Unwritten,
    it is kept if an endless input feeds it or ever has, and otherwise removed if it can be made again."""
    consumed: bool = False
    """Other programs take its files away, so one that is gone fails neither status nor verify."""

    prints: ClassVar[bool] = False
    """It writes to the job's log at the level `print`, which apply shows while it waits."""

    @classmethod
    def tombstone_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        return {"retain": options["retain"]} if "retain" in options else {}

    def destination(self) -> str | None:
        """Where its events end up, or None if nothing keeps them. By default, its first endpoint.

        Unless it owns what arrives there, plan and audit list this place as kept. The state remembers it
        after destroy, so it must hold no login or query.
        """
        urls = (without_query(url) for _, url in self.endpoints())
        return next(urls, f"the destination of {type(self).__name__}")

    def build(self, context: StepContext) -> Transform | None:
        """The transform gives each event's line as bytes. None writes events as JSON."""
        return None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__ != __name__ and issubclass(cls, SinkOutput) == issubclass(cls, SenderOutput):
            raise TypeError(f"{cls.__name__} must derive from exactly one of SinkOutput and SenderOutput")


class SinkOutput(Output):
    """An output that takes part in the job's commits, and so can get each event exactly once."""

    drops: ClassVar[bool] = False
    """The ledger counts its events as dropped on purpose, not as delivered. Its sink is given none."""

    @abstractmethod
    def open(self, context: JobContext, step: str) -> Sink:
        """Opens the sink, which undoes whatever was written after the last commit."""

    def recover(self, context: JobContext, step: str, commit: Commit) -> None:
        """Brings its place in line with the last commit of a job that has died, without running the job."""
        self.open(context, step).close(commit)

    def destination(self) -> str | None:
        return None if self.drops or self.prints else super().destination()

    def writes_json(self) -> bool:
        """Whether each line is JSON. If not, `test` and `trace` treat its lines as text."""
        return type(self).build is Output.build


class SenderOutput(Output):
    """An output that takes requests. Each batch is committed and then sent, at least once."""

    def has_side_effects(self) -> bool:
        return True

    def batching(self) -> Batching:
        """How large a batch may be, how many to send at once, and how to back off."""
        return Batching()

    @abstractmethod
    def sender(self, context: StepContext) -> Sender:
        """Makes a sender, without connecting. It is called once for each request that may be in flight."""
