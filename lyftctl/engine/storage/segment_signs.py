"""The signs in a store or an edge. Each job that publishes or deletes segments there keeps one."""

import errno
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lyftctl.engine.storage.checkpoints import DEPLOYMENT, Commit
from lyftctl.engine.storage.endpoints import JobContext, Site
from lyftctl.engine.storage.signs import SIGNED, Claimed, OlderState, Owner, SignFile

SUFFIX = ".sign"
CLAIMED = "claimed:"
"""Followed by a folder's path, the mark that this state has claimed its run's names there."""


def signs_in(folder: Path, run_id: str) -> list[Path]:
    with suppress(FileNotFoundError, NotADirectoryError):
        names = (name for name in os.listdir(folder) if name.endswith(SUFFIX))
        return [folder / name for name in names if name.startswith(f".{run_id}-")]
    return []


def claim_of(folder: Path, run_id: str) -> SignFile:
    return SignFile(folder / f".{run_id}-{SUFFIX}")


def claim(site: Site, name: str, commit: Commit) -> None:
    """Runs share a folder freely, but two states that apply one saved plan would use the same names."""
    sign = claim_of(site.base / name, site.run_id)
    with sign.locked():
        if (owner := sign.owner()) and owner != Owner.of(site):
            raise Claimed(owner.refusal(name))
        sign.write(0, Owner.of(site))
    commit.marks[DEPLOYMENT, CLAIMED + name] = True


def _counter(name: str, sign: Path) -> tuple[str, str]:
    return DEPLOYMENT, f"{SIGNED}{name}/{sign.name}"


def _read(site: Site, name: str) -> dict[tuple[str, str], int]:
    return {_counter(name, it): SignFile(it).read(int) or 0 for it in signs_in(site.base / name, site.run_id)}


def _ahead(site: Site, signs: dict[tuple[str, str], int]) -> dict[tuple[str, str], int]:
    return {key: more for key, events in signs.items() if (more := events - site.progress.count(*key)) > 0}


def ahead(site: Site, name: str) -> dict[tuple[str, str], int]:
    """What the state's counters lack to be level with the signs."""
    return _ahead(site, _read(site, name))


class Signer:
    """Counts the events that one job has put in a folder of segments, or taken out of it."""

    def __init__(self, context: JobContext, name: str) -> None:
        """Raises if the state is behind any job's sign there."""
        self._sign = SignFile(context.base / name / f".{context.run_id}-{context.job.name}{SUFFIX}")
        self._key = _counter(name, self._sign.path)
        signs = _read(context, name)
        # Other jobs may have committed and signed since this one read the checkpoint.
        if _ahead(context, signs) and _ahead(replace(context, progress=context.checkpoints.read()), signs):
            raise OlderState(name)
        self._events, self._signed = context.progress.count(*self._key), signs.get(self._key, 0)

    def count(self, commit: Commit, events: int) -> None:
        commit.counts[self._key] += events

    def counted_in(self, commit: Commit) -> int:
        return commit.counts.get(self._key, 0)

    def sign(self, more: int = 0) -> None:
        """Call it once the commit that counted `more` is durable."""
        self._events += more
        if self._events == self._signed:
            return
        try:
            self._sign.write(self._events)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # a reader must still empty a full disk
                raise
        else:
            self._signed = self._events
