"""How a sender, or the runner of a `call`, says that an attempt failed.

Besides the exceptions here, it may raise EventError, which fails the events with no retry, or JobBlocked,
which holds the job until a later attempt gets through.
"""


class Retryable(Exception):
    """Another attempt may get through. The events or the service may be at fault.

    No request starts for `retry_after` seconds. Status adds `hint` to the message while the job waits.
    """

    def __init__(self, message: str, retry_after: float | None = None, hint: str = "") -> None:
        super().__init__(message)
        self.retry_after, self.hint = retry_after, hint


class Unavailable(Retryable):
    """This looks like an outage, so the events are blamed only if others get through meanwhile."""


class Refused(Retryable):
    """The service takes no requests for now, whatever they hold. The events are never blamed."""
