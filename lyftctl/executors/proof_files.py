"""The files that a storage proof puts in a shared folder. An interrupted apply leaves them there."""

import os
from pathlib import Path

from lyftctl.sdk.progress import DEPLOYMENT, Commit
from lyftctl.sdk.site import Site

PROVED = "proved:"
"""Starts the key of the mark that is saved for a folder before a proof first writes there."""
HERE = "here"
"""Ends the name of this machine's file. A node's ends with its id."""
NODE_ID = "-".join("[0-9a-f]" * length for length in (8, 4, 4, 4, 12))


def prefix(site: Site) -> str:
    return f".{site.run_id}-proof-"


def announce(site: Site, folder: Path) -> None:
    address = folder.relative_to(site.base) if folder.is_relative_to(site.base) else folder
    if not site.progress.mark(DEPLOYMENT, f"{PROVED}{address}", bool):
        site.run.commit(Commit({(DEPLOYMENT, f"{PROVED}{address}"): True}))


def inside(site: Site, folder: Path) -> list[Path]:
    return [path for ending in (HERE, NODE_ID) for path in folder.glob(prefix(site) + ending)]


def left(site: Site) -> list[str]:
    """The addresses of the run's proof files that exist now."""
    folders = site.progress.marks(DEPLOYMENT, PROVED, bool)
    return [os.path.join(it, path.name) for it in folders for path in inside(site, site.base / it)]
