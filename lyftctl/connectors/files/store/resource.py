"""The segments in a store or a durable edge. Their folder is owned apart, if it had to be made."""

import os
import time
from collections.abc import Container, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ClassVar

from lyftctl.connectors.files.store import segments, signs
from lyftctl.connectors.files.store.edge import waiting_events
from lyftctl.connectors.files.store.segments import NEWEST, STORED, Segment
from lyftctl.connectors.files.store.signs import CLAIMED
from lyftctl.connectors.files.writing import traces
from lyftctl.connectors.files.writing.traces import NamedPart
from lyftctl.model.ledger import DELIVERED, DEQUEUED, PASSED_ON, QUEUED, TAKEN_OVER, in_edge
from lyftctl.model.manifest import Owned
from lyftctl.model.teardown import Trace
from lyftctl.model.text import plural, some
from lyftctl.sdk.progress import DEPLOYMENT, Commit
from lyftctl.sdk.resource import Contents, Inventory, Readback, Resource
from lyftctl.sdk.signs import Claimed
from lyftctl.sdk.site import Site
from lyftctl.sdk.vicinity import Vicinity


class _Segments(Resource):
    holds_events = is_local = True
    suffix: ClassVar[str]

    def path(self, site: Site, thing: Owned) -> Path:
        return site.base / thing.address

    def folder(self, site: Site, thing: Owned) -> Path:
        return self.path(site, thing)

    def conflict(self, site: Site, thing: Owned, ours: bool) -> str | None:
        other = signs.rival(site, thing.address)
        return other.refusal(thing.address) if other else None

    def damage(self, site: Site, thing: Owned) -> str | None:
        return self.conflict(site, thing, ours=True)

    def is_missing(self, site: Site, thing: Owned) -> bool:
        return not self.path(site, thing).is_dir()

    def create(self, site: Site, thing: Owned, commit: Commit) -> None:
        self.path(site, thing).mkdir(parents=True, exist_ok=True)

    def observe(self, site: Site, thing: Owned) -> list[str]:
        return [os.path.join(thing.address, path.name) for path in self._own_files(site, thing)]

    def remove(self, site: Site, thing: Owned) -> None:
        for path in self._own_files(site, thing):
            path.unlink(missing_ok=True)

    def is_unclaimed(self, site: Site, thing: Owned) -> bool:
        return not signs.has_claimed(site, thing.address)

    def claim(self, site: Site, thing: Owned, commit: Commit) -> None:
        signs.claim(site, thing.address)
        if self.is_unclaimed(site, thing):
            commit.marks[DEPLOYMENT, CLAIMED + thing.address] = True

    def release(self, site: Site, thing: Owned) -> None:
        if not signs.rival(site, thing.address):
            self.release_in(site, thing, self.path(site, thing))

    def release_in(self, site: Site, thing: Owned, folder: Path) -> None:
        for sign in signs.signs_in(folder, site.run_id):
            sign.unlink(missing_ok=True)

    def traces(self, site: Site, thing: Owned, vicinity: Vicinity, lacking: bool) -> list[Trace]:
        folder, own = self.path(site, thing), self._own_files(site, thing)
        found = list(traces.links_to((it for it in own if it.suffix == self.suffix), vicinity))
        if (former := vicinity.former_folders(thing.address, folder)) or lacking:
            present = {path.name for path, status in own.items() if status.st_size}
            found += traces.of_parts(partial(self._part, site.run_id), folder, present, former, vicinity)
        return found

    def _part(self, run_id: str, name: str) -> NamedPart | None:
        match = segments.NAME.match(name) if name.startswith(run_id) else None
        if not match or match["run"] != run_id or not match[0].endswith(self.suffix):
            return None
        made_by = int(match["tick"]) + traces.SECOND // 4  # the file is made just after the clock is read
        return NamedPart(
            match[0], int(match["events"]), made_by, partial(segments.has_digest, digest=match["digest"])
        )

    def _contents(self, site: Site, thing: Owned, events: int, committed: int) -> Contents:
        if other := signs.rival(site, thing.address):
            raise Claimed(other.refusal(thing.address))
        files = [
            status for path, status in self._own_files(site, thing).items() if path.suffix == self.suffix
        ]
        was_made = bool(committed) or signs.has_claimed(site, thing.address)
        return Contents(
            events,
            committed,
            size=sum(it.st_size for it in files),
            absent=was_made and not self.path(site, thing).is_dir(),
            links=sum(it.st_nlink - 1 for it in files),
        )

    def _own_files(self, site: Site, thing: Owned) -> dict[Path, os.stat_result]:
        """None while another copy of the state holds the folder, though they bear this run's id."""
        if signs.rival(site, thing.address):
            return {}
        named = segments.own_files(self.path(site, thing), site.run_id)
        return traces.regular(it for it in named if it.suffix == self.suffix or it.name.startswith("."))

    def _is_own(self, own: Container[Path], segment: Segment) -> bool:
        return any(segment.folder / name in own for name in (segment.name, segment.staged) if name)


class EdgeResource(_Segments):
    suffix = segments.EDGE_SUFFIX

    def contents(self, site: Site, thing: Owned) -> Contents:
        pending = in_edge(site.progress.counts.get(thing.step, {}))
        return self._contents(site, thing, pending + min(0, self._surplus(site, thing)), pending)

    def beyond(self, site: Site, thing: Owned) -> int | None:
        """Its writers count the events that they put in, and its reader those that it took out."""
        if signs.rival(site, thing.address):
            return None
        return max(signs.ahead(site, thing.address).values(), default=None)

    def damage(self, site: Site, thing: Owned) -> str | None:
        if held := super().damage(site, thing):
            return held
        lost = -self._surplus(site, thing)
        return f"the edge {thing.address} has lost {plural(lost, 'waiting event')}" if lost > 0 else None

    def _surplus(self, site: Site, thing: Owned) -> int:
        """How many more events wait in it than the ledger has pending."""
        waiting = waiting_events(self.path(site, thing), site.run_id, site.progress, thing.step)
        return waiting - in_edge(site.progress.counts.get(thing.step, {}))

    def take_over(self, site: Site, thing: Owned, commit: Commit) -> None:
        commit.counts.update(signs.ahead(site, thing.address))
        more = self._surplus(site, thing)
        for counter in (QUEUED, TAKEN_OVER) if more > 0 else (DEQUEUED, PASSED_ON):
            commit.counts[thing.step, counter] += abs(more)


class StoreResource(_Segments):
    suffix = segments.STORE_SUFFIX

    def contents(self, site: Site, thing: Owned) -> Contents:
        events = sum(it.events for it in self._at_place(site, thing))
        return self._contents(site, thing, events, _stored(site, thing))

    def alterations(self, site: Site, thing: Owned) -> list[str]:
        changed = []
        for segment in self._at_place(site, thing):
            with suppress(FileNotFoundError):  # another program may take it as we look
                changed += [] if segment.is_intact() else [segment.name]
        return [f"something else has changed {some(changed, 2)}"] if changed else []

    def _at_place(self, site: Site, thing: Owned) -> list[Segment]:
        found = segments.published(self.path(site, thing), site.run_id, self.suffix, site.progress)
        own = {path for path, status in self._own_files(site, thing).items() if status.st_size}
        return [segment for segment in found if self._is_own(own, segment)]

    def examine(self, site: Site, thing: Owned) -> Readback:
        found, faults = [], []
        for segment in self._committed(site, thing):
            with suppress(FileNotFoundError):  # another program may take it as we look
                if not segment.is_intact():
                    faults.append(f"{thing.address}/{segment.name} is not what was written")
                found.append(segment)

        def lines() -> Iterator[bytes]:
            for segment in found:
                with suppress(FileNotFoundError), segment.open() as file:
                    yield from file

        held = sum(it.events for it in found)
        missing = max(0, _stored(site, thing) - held)
        return Readback(sum(1 for _ in lines()) if faults else held, lines, faults, missing=missing)

    def inventory(self, site: Site, thing: Owned) -> Inventory:
        parts = [(it.tick, it.events) for it in self._committed(site, thing)]
        return Inventory(parts, _newest(site, thing) or time.time_ns(), _stored(site, thing))

    def beyond(self, site: Site, thing: Owned) -> int | None:
        """A segment is published only after its commit, so it is as good as a sign."""
        if signs.rival(site, thing.address):
            return None
        signed = sum(signs.ahead(site, thing.address).values())
        return max(signed, segments.unknown_events(site, thing.address)) or None

    def take_over(self, site: Site, thing: Owned, commit: Commit) -> None:
        events = self.beyond(site, thing) or 0
        commit.counts.update(signs.ahead(site, thing.address))
        commit.counts[DEPLOYMENT, STORED + thing.address] += events
        commit.counts.update({(thing.step, DELIVERED): events, (thing.step, TAKEN_OVER): events})
        if found := segments.published(self.path(site, thing), site.run_id, self.suffix, site.progress):
            commit.marks[DEPLOYMENT, f"{NEWEST}{thing.address}:"] = found[-1].tick

    def _committed(self, site: Site, thing: Owned) -> list[Segment]:
        """Those that the progress covers, since a running job publishes more while we look."""
        found, left, newest = [], _stored(site, thing), _newest(site, thing)
        for segment in segments.published(self.path(site, thing), site.run_id, self.suffix, site.progress):
            if left > 0 and (newest is None or segment.tick <= newest) and segment.is_there():
                found.append(segment)
                left -= segment.events
        return found


def _newest(site: Site, thing: Owned) -> int | None:
    """The time in the name of its latest segment. Version 0.1.0 did not record that."""
    return max(site.progress.marks(DEPLOYMENT, f"{NEWEST}{thing.address}:", int).values(), default=None)


def _stored(site: Site, thing: Owned) -> int:
    return site.progress.count(DEPLOYMENT, STORED + thing.address)
