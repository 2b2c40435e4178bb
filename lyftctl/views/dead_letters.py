"""Dead letters: what failed, where it came from and why."""

import base64
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from lyftctl.model.ledger import DeadLetter, Failed, Origin
from lyftctl.model.results import Replayed
from lyftctl.model.text import plural, size, some
from lyftctl.views.lines import (
    Line,
    Lines,
    Part,
    advice,
    bold,
    dim,
    indent,
    literal,
    paragraphs,
    table,
    warning,
)

LONGEST = 400
"""A line may be many megabytes long."""


def listing(letters: Sequence[DeadLetter], total: int) -> Lines:
    if not total:
        return [Line("No dead letters.")]
    shown = f"; the first {len(letters):,} shown" if len(letters) < total else ""
    return paragraphs([*map(_letter, letters), [Line(bold(plural(total, "dead letter")), f"{shown}.")]])


def remedies(name: str | None, step: str | None, ids: Sequence[int]) -> Lines:
    """The commands act on what was listed, and on no more."""
    which = [*([name] if name else []), *(["--step", step] if step else [])]
    which += [word for id in ids for word in ("--id", str(id))]
    replay, discard = (shlex.join(["lyftctl", "dead-letters", it, *which]) for it in ("replay", "discard"))
    return [advice(f"Once the cause is fixed, `{replay}` sends them again. `{discard}` writes them off.")]


def discarded(count: int) -> Lines:
    return [Line(f"Discarded {plural(count, 'dead letter')}." if count else "No dead letters to discard.")]


def replayed(found: Replayed) -> Iterator[Line]:
    if total := found.went_through + found.failed_again:
        outcome = f"{found.went_through:,} went through, {found.failed_again:,} failed again"
        yield Line(f"Replayed {plural(total, 'dead letter')}: {outcome}.")
    else:
        yield Line("No dead letters to replay.")
    if found.also_read:
        yield Line(f"The jobs also read {plural(found.also_read, 'new event')}.")
    left = defaultdict(list)
    for letter in found.left:
        left[letter.step, letter.why].append(f"#{letter.id}")
    for (step, why), ids in left.items():
        yield warning(f"left {some(ids)} at step {step}: {why}")
    if found.failed_again or found.left:
        renumbered = " One that failed again has a new id." if found.failed_again else ""
        yield advice(f"`lyftctl dead-letters list {found.name}` shows what remains, and why.{renumbered}")


def _letter(letter: DeadLetter) -> Iterator[Line]:
    record = letter.record
    yield Line(bold(f"#{letter.id} at step {record.step}"), dim(f" ({letter.time})"))
    rows: list[tuple[Part, Part]] = [(dim("reason"), record.reason), (dim("from"), _origin(record.origin))]
    yield from indent(table([*rows, *((dim(label), _clipped(text)) for label, text in _content(record))]))


def _origin(origin: Origin) -> str:
    place = f"{origin.path}:{origin.line}" if origin.line else origin.path
    offset = "" if origin.offset is None else f", offset {origin.offset}"
    length = "" if origin.length is None else f", {size(origin.length)}"
    return f"{place} (input {origin.input}{offset}{length})"


def _content(record: Failed) -> Iterator[tuple[str, str]]:
    if record.event is not None:
        yield "event", literal(record.event)
    if record.raw is not None:
        yield "line", record.raw
    if record.raw_base64 is not None:
        yield "escaped", base64.b64decode(record.raw_base64).decode(errors="backslashreplace")
        yield "base64", record.raw_base64


def _clipped(text: str) -> str:
    if len(text) <= LONGEST:
        return text
    return f"{text[:LONGEST]}... ({plural(len(text) - LONGEST, 'more character')}; --json has them)"
