"""Where a state's relative paths start from, once its folder has been moved or copied."""

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from lyftctl.model.plan import Deployment


class Anchorage(NamedTuple):
    anchor: Path
    settled: bool = True
    """False for a copy of the state alone, which becomes a move if its original is removed."""


def anchorage(
    folder: Path, former: Path, way: Path, records: Callable[[], Collection[Deployment]]
) -> Anchorage:
    """Chooses between the anchor that moved along with the state and the one that stayed behind.

    `former` is where the state was last written, and `way` led from there to its anchor.
    """
    near, far = (Path(os.path.normpath(it / way)) for it in (folder, former))
    if near == far or _shows_any(near, known := records()) or not _shows_any(far, known):
        return Anchorage(near)
    # A copy must not touch the original's files.
    is_copy = former.resolve() != folder and (former / "state.db").exists()
    return Anchorage(near, settled=False) if is_copy else Anchorage(far)


def _shows_any(anchor: Path, records: Iterable[Deployment]) -> bool:
    """Whether a workflow's file, or something that was made beside it, is found from here."""
    from lyftctl.registry import role_of  # components are slow to import, and only a moved state gets here
    from lyftctl.sdk.resource import Role

    for record in records:
        made = (
            it.address
            for it in record.owned
            if role_of(it) is not Role.FOLDER and not os.path.isabs(it.address)
        )
        base = Path(os.path.normpath(anchor / record.source.base))
        if any(os.path.lexists(base / name) for name in (record.source.file, *made)):
            return True
    return False
