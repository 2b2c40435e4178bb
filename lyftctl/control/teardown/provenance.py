"""Where a run's events came from and went to, and whether its inputs could make each output again."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from lyftctl.engine.delivery.segments import INLINE, SEGMENT
from lyftctl.model.errors import LyftError, PluginError, describe
from lyftctl.model.ledger import READ
from lyftctl.model.manifest import ComponentSpec, Manifest, Owned, digest
from lyftctl.model.plan import Deployment
from lyftctl.model.teardown import Feed, Provenance
from lyftctl.registry import INPUTS, OUTPUTS, role_of
from lyftctl.sdk.progress import STATE
from lyftctl.sdk.resource import Role
from lyftctl.sdk.site import Site

UNKEPT = "the state no longer knows what was read"


def label(thing: Owned) -> str:
    return f"{thing.kind} {thing.address}"


def _under(manifest: Manifest) -> dict[str, Provenance]:
    steps, found = manifest.steps(), {}
    feeds: dict[str, dict[str, Feed]] = {}
    for name, step in steps.items():  # each comes after those that it reads
        if step.input:
            model = INPUTS.find(step.input)
            feeds[name] = {} if model and model.is_self_contained else {name: Feed(name, step.input)}
        elif len(upstream := [feeds[link.step] for link in step.links]) == 1:
            feeds[name] = upstream[0]
        else:
            feeds[name] = {key: feed for it in upstream for key, feed in it.items()}
    for thing in (it for it in manifest.owned if role_of(it) is Role.OUTPUT):
        output = steps[thing.step].output
        expendable = output is not None and output.options.get("retain") is False
        found[label(thing)] = Provenance(list(feeds[thing.step].values()), expendable)
    return found


def once_each(feeds: Iterable[Feed]) -> list[Feed]:
    """The latest feed for each step and kind of input, since a step's marks outlast edits of its options."""
    return list({(feed.step, feed.input.kind): feed for feed in feeds}.values())


def of(record: Deployment) -> dict[str, Provenance]:
    """What has fed each output, by its label, under every manifest of the run."""
    if record.remains:
        return record.provenance
    found = dict(record.provenance)
    for name, current in _under(record.manifest).items():
        former = found.get(name, Provenance())
        found[name] = replace(current, feeds=once_each([*former.feeds, *current.feeds]))
    return found


def of_every_input(record: Deployment, site: Site) -> Provenance:
    """Every input that has read anything, for a run that version 0.1.0 may have rewired without a record.

    The kind of a step that has left the workflow is a guess. If the guess is wrong, the step's marks do not
    add up to what it read, and so the outputs are held back.
    """
    steps, feeds = record.manifest.steps(), [feed for it in of(record).values() for feed in it.feeds]
    readers = (it for it in site.progress.counts if site.progress.count(it, READ))
    if former := [it for it in readers if it not in steps or not steps[it].input]:
        options = ((kind, INPUTS.model(kind).options_if_forgotten) for kind in INPUTS.paths)
        if not (guess := next((ComponentSpec(kind, it) for kind, it in options if it), None)):
            return Provenance(unknown=UNKEPT)
        feeds = [*(Feed(step, guess) for step in former), *feeds]
    return Provenance(once_each(feeds))


def outliving(record: Deployment, manifest: Manifest, moves: Mapping[str, str]) -> dict[str, Provenance]:
    """What the record must remember once this manifest has replaced its own."""
    if digest(manifest) == digest(record.manifest):
        return record.provenance
    coming, kept = _under(manifest), {}
    for name, before in of(record).items():
        staying = {(it.step, it.input.kind) for it in coming.get(name, Provenance()).feeds}
        feeds = (replace(it, step=moves.get(it.step, it.step)) for it in before.feeds)
        gone = [it for it in feeds if (it.step, it.input.kind) not in staying]
        if gone or name not in coming:
            kept[name] = replace(before, feeds=gone)
    return kept


def destinations(record: Deployment | None) -> list[str]:
    """Every URL that this run or an earlier one has sent events to, with no way to take them back."""
    if record is None or record.remains:
        return record.destinations if record else []
    covered = {thing.step for thing in record.manifest.owned if role_of(thing) is Role.OUTPUT}
    urls = set()
    for name, step in record.manifest.steps().items():
        if step.output and name not in covered:
            output = OUTPUTS.try_load(step.output)
            if url := output.destination() if output else f"the destination of {step.output.kind}":
                urls.add(url)
    return sorted(urls.union(record.destinations))


def receipts(site: Site, feeds: Iterable[Feed]) -> dict[str, dict[str, bytes]]:
    """By step, the marks that a later destroy needs in order to ask these inputs again."""
    marks: dict[str, dict[str, bytes]] = {}
    for feed in once_each(feeds):
        marks.setdefault(feed.step, {}).update(_receipts_of(site, feed))
    return marks


def _receipts_of(site: Site, feed: Feed) -> dict[str, bytes]:
    try:
        return INPUTS.load(feed.input).receipts(site.progress, feed.step)
    except PluginError:
        # It may need any of its marks once it is back: with none, it would find that it had read nothing.
        saved = site.progress.saved.get(feed.step, {})
        return {
            key: it for key, it in saved.items() if key != STATE and not key.startswith((INLINE, SEGMENT))
        }


class Repeatability:
    """Asks inputs whether they could give their events again: each once, however many outputs it feeds."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._answers: dict[tuple[str, str], str | None] = {}

    def why_irreplaceable(self, provenance: Provenance) -> str | None:
        if provenance.unknown:
            return f"it may be the only copy: {provenance.unknown}"
        for feed in provenance.feeds:
            if (key := (feed.step, feed.input.kind)) not in self._answers:
                self._answers[key] = self._ask(feed)
            if why := self._answers[key]:
                return f"it may be the only copy: in step {feed.step}, {why}"
        return None

    def _ask(self, feed: Feed) -> str | None:
        try:
            return INPUTS.load(feed.input).why_unrepeatable(self._site, feed.step)
        except (OSError, LyftError) as error:
            return f"the input cannot be looked at: {describe(error)}"
