"""The segments that a run has in a folder of an S3 bucket, as a store or as a durable edge."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, ClassVar

from xxhash import xxh3_64_hexdigest

from lyftctl.clients.s3 import Archived, Missing
from lyftctl.control.resources.base import Resource
from lyftctl.engine.storage.checkpoints import DEPLOYMENT, Commit
from lyftctl.engine.storage.edge import SEGMENT
from lyftctl.engine.storage.endpoints import Holding, Site
from lyftctl.engine.storage.s3_edge import LISTED, SUFFIX
from lyftctl.engine.storage.s3_segments import FINAL, STAGED, BucketFolder, part
from lyftctl.engine.storage.s3_store import final_name, ready_prefix
from lyftctl.engine.storage.segments import STORED
from lyftctl.model.errors import LyftError
from lyftctl.model.manifest import Manifest, Owned
from lyftctl.model.text import plural


class _Segments(Resource):
    suffixes: ClassVar[tuple[str, ...]]

    def conflict(self, site: Site, thing: Owned, ours: bool) -> str | None:
        try:
            self.observe(site, thing)
        except LyftError as error:
            return str(error)
        return None

    def observe(self, site: Site, thing: Owned) -> list[str]:
        names = BucketFolder(thing.options, site.run_id).names(*self.suffixes)
        return [f"{thing.address}/{name}" for name in names]

    def remove(self, site: Site, thing: Owned) -> None:
        folder = BucketFolder(thing.options, site.run_id)
        folder.delete(folder.names(*self.suffixes))


class S3Edge(_Segments):
    suffixes = (SUFFIX,)

    def remove(self, site: Site, thing: Owned) -> None:
        """Its marks too, or the step's next edge would look for those segments."""
        super().remove(site, thing)
        marks = [key for key in site.progress.saved.get(thing.step, ()) if key.startswith((LISTED, SEGMENT))]
        if marks:
            with site.open_checkpoints() as checkpoints:
                checkpoints.commit(Commit({(thing.step, key): None for key in marks}))


class S3Store(_Segments):
    suffixes = (STAGED, FINAL)

    def examine(self, site: Site, thing: Owned) -> Holding:
        folder = BucketFolder(thing.options, site.run_id)
        committed = site.progress.count(DEPLOYMENT, STORED + thing.address)
        found, events, faults = [], 0, []
        for name in _committed_names(site, folder):
            if events < committed:  # a running job publishes more while we look
                try:
                    data = _read(folder, name)
                except Archived:
                    events += int(part(name, "events"))
                    faults.append(f"{thing.address}/{name} is in cold storage, so it cannot be checked")
                    continue
                found.append(name)
                events += data.count(b"\n")
                if xxh3_64_hexdigest(data) != part(name, "digest"):
                    faults.append(f"{thing.address}/{name} is not what was written")
        if events != committed:
            faults.append(f"{thing.address} holds {plural(events, 'event')}, but {committed:,} were written")
        return Holding(events, lambda: (line for it in found for line in _lines(_read(folder, it))), faults)


def _committed_names(site: Site, folder: BucketFolder) -> list[str]:
    """Oldest first, with those that a crash left committed but not yet copied."""
    ready = site.progress.marks(DEPLOYMENT, ready_prefix(folder), bool)
    found = folder.names(STAGED, FINAL)
    names = {final_name(name): name for name in found if name in ready}
    names |= {name: name for name in found if name.endswith(FINAL)}
    return [names[final] for final in sorted(names)]


def _read(folder: BucketFolder, name: str) -> bytes:
    if name.endswith(STAGED):
        with suppress(Missing):  # it has been published since
            return folder.get(name)
        name = final_name(name)
    return folder.get(name)


def _lines(data: bytes) -> list[bytes]:
    return [line + b"\n" for line in data.split(b"\n") if line]


def overlaps(manifest: Manifest, owned: list[Owned]) -> Iterator[tuple[str, str]]:
    """Each step whose folder in a bucket the workflow also reads or writes elsewhere, and how."""
    inputs = {
        name: it.input.options for name, it in manifest.steps().items() if it.input and it.input.kind == "s3"
    }
    for thing in owned:
        if thing.kind in ("s3-store", "s3-edge", "s3-checkpoints"):
            for step, options in inputs.items():
                if _reads(options, thing.options):
                    yield (
                        thing.step or step,
                        f"{thing.address} is written to, and also an input of step {step}",
                    )
    writers: dict[str, Owned] = {}
    for thing in (it for it in manifest.owned if it.kind in ("s3-store", "s3-edge")):
        if (other := writers.setdefault(thing.address, thing)) is not thing:
            yield thing.step, f"{thing.address} is the same place as the {other.kind} of step {other.step}"


def _reads(reader: Mapping[str, Any], writer: Mapping[str, Any]) -> bool:
    buckets = {(it.get("endpoint", "").rstrip("/"), it["bucket-name"]) for it in (reader, writer)}
    folder = f"{writer['prefix']}/"
    # A prefix within the folder may match a segment's name, unless it leads on to a folder below.
    return len(buckets) == 1 and any(
        folder.startswith(prefix) or prefix.rpartition("/")[0] == writer["prefix"]
        for prefix in reader["object-names"]
    )
