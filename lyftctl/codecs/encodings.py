"""Text encodings: which one a file is in, and the record for a line that is not valid in it."""

import base64
import codecs
import json

from lyftctl.model.ledger import Failed, Origin


def codec_for(head: bytes, declared: str | None) -> str:
    """The codec for a file that starts with `head`.

    It always names the byte order, since reading may start at any line, far from the byte-order mark.
    """
    name = codecs.lookup(declared or json.detect_encoding(head)).name.removesuffix("-sig")
    if name in ("utf-16", "utf-32"):
        return f"{name}-be" if head.startswith("\ufeff".encode(f"{name}-be")) else f"{name}-le"
    return name


def undecodable(step: str, origin: Origin, line: bytes, codec: str) -> Failed:
    reason = f"the line is not valid {codec}; set `encoding` to the one that the file is written in"
    return Failed(step, reason, origin, raw_base64=base64.b64encode(line).decode())
