"""The flags without which no plan may lose, skip or repeat events."""

from typing import Final, Literal

ALLOW_REPROCESS: Final = "--allow-reprocess"
DISCARD_UNDELIVERED: Final = "--discard-undelivered"
Flag = Literal["--allow-reprocess", "--discard-undelivered"]


def given(*, allow_reprocess: bool = False, discard_undelivered: bool = False) -> list[str]:
    flags = {ALLOW_REPROCESS: allow_reprocess, DISCARD_UNDELIVERED: discard_undelivered}
    return [flag for flag, is_given in flags.items() if is_given]
