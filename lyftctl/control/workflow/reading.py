"""The one way in which loading gets at a file's bytes."""

from collections.abc import Callable
from pathlib import Path

from lyftctl.model.errors import LyftError
from lyftctl.model.limits import MAX_REFERRED_FILE_BYTES
from lyftctl.model.text import size

Reader = Callable[[Path], bytes]
"""Gives a file's bytes. Raises OSError or LyftError for a file that it cannot or will not read."""


def from_disk(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_REFERRED_FILE_BYTES + 1)  # enough to tell that it is over any limit


def fetch(read: Reader, path: Path, limit: int) -> bytes:
    """A file's bytes. Raises LyftError with the bare cause, for the caller to say where it is."""
    try:
        raw = read(path)
    except OSError as error:
        raise LyftError(error.strerror or str(error)) from None
    if len(raw) > limit:
        raise LyftError(f"it is larger than the limit of {size(limit)}")
    return raw
