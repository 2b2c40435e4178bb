"""What a runner does, and how it says that a call failed.

Besides the exceptions here, it may raise EventError, which fails the event with no retry, or JobBlocked,
which holds the job until a later try gets through.
"""

from typing import Protocol

from lyftctl.model.ledger import Event


class Runner(Protocol):
    """Each slot has its own, so it makes one call at a time."""

    async def call(self, body: bytes, key: str, event: Event) -> bytes:
        """Returns the reply. `key` is the same for every attempt at one event."""
        ...


class Retryable(Exception):
    """Another attempt may get through. The event or the service may be at fault."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unavailable(Retryable):
    """The service is probably at fault, so the event is blamed only if others get through."""


class Refused(Retryable):
    """The service takes no calls for now, whatever the event."""
