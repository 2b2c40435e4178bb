"""The compression formats: how each is recognised, and how it is opened."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from typing import Any

_MAGIC = re.compile(
    rb"(?P<gz>\x1f\x8b) | (?P<bz2>BZh\d(?:1AY&SY|\x17rE8P\x90)) | (?P<xz>\xfd7zXZ\0)"
    rb"| (?P<zstd>\x28\xb5\x2f\xfd) | (?P<lz4>\x04\x22\x4d\x18) | (?P<zip>PK\x03\x04)",
    re.VERBOSE,
)
"""Formats that cannot be read are recognised too, or their bytes would pass for lines."""
MAGIC_BYTES = 10
PACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
"""The `open` function of each format that can be read, by its file suffix."""
UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError)
"""What reading a file may raise if it is missing, or is a damaged archive."""


def archive_format(head: bytes) -> str | None:
    """The format of the archive that starts with these MAGIC_BYTES bytes, such as "gz". None if plain."""
    found = _MAGIC.match(head)
    return found.lastgroup if found else None
