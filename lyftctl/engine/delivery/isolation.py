"""Tells a poison event from an outage, while a batch is sent in order.

Some failures, such as a 500, may be the fault of either. A request that keeps failing so is blamed only if
a witness, which is another request, is accepted between its failures. A batch that is blamed is halved
until the event stands alone. So an outage splits nothing, and its batch keeps its key.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from lyftctl.model.errors import EventError
from lyftctl.sdk.batch import Failure
from lyftctl.sdk.delivery.attempts import Refused, Retryable
from lyftctl.sdk.delivery.backoff import Backoff

Post = Callable[[list[bytes], str], Awaitable[None]]
"""Sends events under a key. Raises EventError to reject them, Refused if the destination takes nothing for
now, and Retryable if either may be at fault."""
LookAhead = Callable[[], Awaitable[list[tuple[list[bytes], str]]]]
"""Gives the events and keys of the next few batches, as they will be delivered."""
Report = Callable[[Retryable | None], None]
"""Told why the oldest events are held, and with None that some are settled. Never told of a witness."""

WITNESSES, WITNESSES_IF_ERRATIC = 2, 5
"""How many it takes to blame one event."""
FIRST_RUN, LAST_RUN, RUN_IN_OUTAGE = 2, 6, 8
"""Failures in a row before a witness is asked, after the last witness, and between those in an outage."""
OUTAGE_EVENTS = 5
"""When this many events have failed alone and no new one has got through, it looks like an outage."""


@dataclass(frozen=True)
class _Piece:
    """Part of a batch. Its key follows from its place, so one key always stands for the same events."""

    key: str
    rows: range = field(compare=False)
    """Events are numbered on from batch to batch."""
    lines: list[bytes] = field(compare=False)

    def halves(self) -> tuple["_Piece", "_Piece"]:
        half = len(self.rows) // 2
        return (
            _Piece(f"{self.key}a", self.rows[:half], self.lines[:half]),
            _Piece(f"{self.key}b", self.rows[half:], self.lines[half:]),
        )

    def singles(self) -> list["_Piece"]:
        if len(self.rows) > 1:
            return [it for half in self.halves() for it in half.singles()]
        return [self] if self.rows else []

    def followed_by(self, lines: list[bytes], key: str) -> "_Piece":
        return _Piece(key, range(self.rows.stop, self.rows.stop + len(lines)), lines)


@dataclass
class _Trial:
    """The evidence against one piece."""

    run: int = 0
    """Its failures since the last witness."""
    witnesses: int = 0
    """Accepted in a row."""
    longer_by: int = 0
    """Each run must be longer than the last, so that no regular flapping lets only the witnesses through."""

    def failed(self, refused: bool) -> None:
        self.run, self.witnesses = (0, 0) if refused else (self.run + 1, self.witnesses)

    def heard_witness(self, accepted: bool) -> None:
        self.run, self.witnesses = 0, self.witnesses + 1 if accepted else 0
        self.longer_by += accepted


class Isolator:
    def __init__(self, post: Post, look_ahead: LookAhead, report: Report, backoff: Backoff) -> None:
        self._post, self._look_ahead, self._report, self._backoff = post, look_ahead, report, backoff
        self._whole = _Piece("", range(0), [])
        self._accepted: set[int] = set()
        """The rows that need not be sent again. A witness may have put one of a later batch here."""
        self._overtook: Counter[int] = Counter()
        """How often each row was accepted too early, as a witness."""
        self._latest: _Piece | None = None
        """The latest request with new events that was accepted, in any batch."""
        self._failing: set[_Piece] = set()
        """The events that have failed alone since then."""
        self._answers = 0
        self._not_before = 0.0
        """A `Retry-After` holds for every request, whether a witness, a half or the same again."""

    async def deliver(self, lines: list[bytes], key: str) -> list[Failure | None]:
        """Returns once each event is accepted or blamed."""
        self._whole = self._whole.followed_by(lines, key)
        self._in_sight = [self._whole]
        self._blamed: dict[int, Failure] = {}
        self._failures: Counter[_Piece] = Counter()
        self._unanswered = 0
        self._poisoned = False
        """A witness has shown that the batch holds a poison event."""
        self._erratic = False
        """The destination has accepted a request that it had failed."""
        if lines:
            await self._settle(self._whole)
        self._accepted.difference_update(self._whole.rows)
        self._overtook = Counter({row: n for row, n in self._overtook.items() if row not in self._whole.rows})
        return [self._blamed.get(row) for row in self._whole.rows]

    async def _settle(self, piece: _Piece) -> None:
        alone = len(piece.rows) == 1
        if self._accepted.isdisjoint(piece.rows):
            reason = await self._try(piece)
            if reason and alone:
                self._blamed[piece.rows[0]] = Failure(reason)
            if alone or reason is None:
                self._report(None)
                return
        for half in () if alone else piece.halves():
            await self._settle(half)

    async def _try(self, piece: _Piece) -> str | None:
        """Sends it until it is accepted or blamed. Returns why it is blamed, if it is."""
        trial = _Trial()
        while error := await self._send(piece):
            if isinstance(error, EventError):
                return str(error)
            self._report(error)
            trial.failed(refused=isinstance(error, Refused))
            if self._is_to_blame(piece, trial):
                self._poisoned = True
                return f"{error} ({self._failures[piece]} attempts, while it accepted other requests)"
            if self._wants_witness(piece, trial) and (witness := await self._witness(piece)):
                trial.heard_witness(accepted=await self._send(witness) is None)
                if trial.witnesses:
                    continue
            self._unanswered += 1
            # A destination that has just accepted a witness needs no long rest.
            failures = min(self._unanswered, FIRST_RUN) if trial.witnesses else self._unanswered
            await asyncio.sleep(self._backoff.delay(failures))
        return None

    def _is_to_blame(self, piece: _Piece, trial: _Trial) -> bool:
        if len(piece.rows) > 1:
            return trial.run > 0 if self._poisoned else trial.witnesses > 0 and trial.run >= FIRST_RUN
        long_enough = trial.run >= max(LAST_RUN, FIRST_RUN + trial.longer_by)
        return long_enough and trial.witnesses >= self._witnesses_needed(piece)

    def _wants_witness(self, piece: _Piece, trial: _Trial) -> bool:
        first = RUN_IN_OUTAGE if len(self._failing) >= OUTAGE_EVENTS else FIRST_RUN
        return trial.run >= first + trial.longer_by and trial.witnesses < self._witnesses_needed(piece)

    def _witnesses_needed(self, piece: _Piece) -> int:
        if self._erratic:
            return WITNESSES_IF_ERRATIC
        # With no unsent event left, each witness is a repeat. One will do if all else points the same way.
        doubted = {it for it in self._failures if len(it.rows) == 1 and it.rows[0] not in self._blamed}
        return 1 if self._poisoned and doubted == {piece} and not self._unsent(piece) else WITNESSES

    def _unsent(self, piece: _Piece) -> list[_Piece]:
        """The other events that are not settled, each alone."""
        rest = (it for batch in self._in_sight for it in batch.singles() if it.rows[0] >= piece.rows[0])
        return [it for it in rest if it.rows[0] not in self._accepted and it != piece]

    async def _witness(self, piece: _Piece) -> _Piece | None:
        """The next event in line is best, since it is no repeat. A request that has failed comes last."""
        if all(self._failures[it] for it in self._unsent(piece)):
            self._in_sight = [self._whole]
            for lines, key in await self._look_ahead():
                self._in_sight.append(self._in_sight[-1].followed_by(lines, key))
        candidates = self._unsent(piece)
        if latest := self._latest:
            # A known key proves nothing: it may be refused, or answered from a cache in an outage.
            repeat = _Piece(f"{latest.key}again{self._answers}", range(0), latest.lines[-1:])
            candidates.insert(0 if len(self._failing) >= OUTAGE_EVENTS else len(candidates), repeat)
        return min(candidates, key=lambda it: self._failures[it], default=None)

    def _key(self, piece: _Piece) -> str:
        """Under its old key, a witness that is sent again might be ignored or refused."""
        times = self._overtook[piece.rows[0]] if len(piece.rows) == 1 else 0
        return f"{piece.key}late{times}" if times else piece.key

    async def _send(self, piece: _Piece) -> EventError | Retryable | None:
        """Returns what went wrong, if anything did."""
        is_new = bool(piece.rows)
        if (pause := self._not_before - time.monotonic()) > 0:
            await asyncio.sleep(pause)
        try:
            await self._post(piece.lines, self._key(piece))
        except EventError as error:
            self._failures[piece] += 1
            return error
        except Retryable as error:
            self._not_before = time.monotonic() + (error.retry_after or 0)
            if not isinstance(error, Refused):
                self._failures[piece] += 1
                self._failing.update([piece] if is_new and len(piece.rows) == 1 else [])
            return error
        self._erratic |= self._failures.pop(piece, 0) > 0
        self._answers, self._unanswered = self._answers + 1, 0
        if is_new:
            # A witness that has overtaken these events is sent again, in its place behind them.
            self._overtook.update(row for row in self._accepted if row >= piece.rows[0])
            self._accepted = {row for row in self._accepted if row < piece.rows[0]} | set(piece.rows)
            self._latest, self._failing = piece, set()
        return None
