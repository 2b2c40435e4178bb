"""The flags without which no plan may lose, skip or repeat events, or pass over a loss."""

from typing import Final, Literal

ALLOW_REPROCESS: Final = "--allow-reprocess"
DISCARD_UNDELIVERED: Final = "--discard-undelivered"
ACCEPT_MISSING: Final = "--accept-missing"
"""A plan can be applied without this one, but its checks go on failing."""
PURGE: Final = "--purge"
"""A destroy can go ahead without this one too, but leaves the outputs that it would have taken."""
Flag = Literal["--allow-reprocess", "--discard-undelivered", "--accept-missing", "--purge"]


def given(
    *,
    allow_reprocess: bool = False,
    discard_undelivered: bool = False,
    accept_missing: bool = False,
    purge: bool = False,
) -> list[str]:
    flags = {
        ALLOW_REPROCESS: allow_reprocess,
        DISCARD_UNDELIVERED: discard_undelivered,
        ACCEPT_MISSING: accept_missing,
        PURGE: purge,
    }
    return [flag for flag, is_given in flags.items() if is_given]
