"""Events as the bytes that a sink writes."""

import msgspec
from xxhash import xxh32_intdigest

from lyftctl.engine.pipeline.batch import Batch, Parcel, Trail
from lyftctl.engine.storage import receipts
from lyftctl.model import fields

_encode = msgspec.json.Encoder().encode


def json_lines(batch: Batch) -> list[bytes]:
    """An event that no action changed leaves as the bytes it came in."""
    raw, parsed = batch.table.raw, batch.table.parsed
    pairs = zip(batch.events, batch.rows, strict=True)
    return [raw[row] if event is parsed[row] else _encode(event) for event, row in pairs]


def plain(lines: list[bytes]) -> Parcel:
    return Parcel(b"\n".join([*lines, b""]), len(lines))


def with_receipts(batch: Batch, id_field: str) -> Parcel:
    lines = json_lines(batch)
    ids = [None if it is fields.MISSING else it for it in map(fields.getter(id_field), batch.events)]
    parcel = plain(lines)
    parcel.receipts = receipts.encode(ids, lines)
    return parcel


def with_trail(batch: Batch) -> Parcel:
    lines, table = json_lines(batch), batch.table
    children = table.children and {
        index: table.children[row] for index, row in enumerate(batch.rows) if table.children.get(row)
    }
    numbers = [table.lines[row] for row in batch.rows]
    origin = msgspec.structs.replace(table.source, line=0, offset=None)
    parcel = plain(lines)
    parcel.trail = msgspec.msgpack.encode(Trail(origin, numbers, children, list(map(xxh32_intdigest, lines))))
    return parcel
