"""The options that say how hard to try, and how many calls to make at once."""

from typing import Annotated

from pydantic import Field

from lyftctl.sdk.delivery.backoff import Backoff
from lyftctl.sdk.options import Duration, Options, Positive, Whole, duration


class Retry(Options):
    """What to do after a failure that may pass."""

    max_attempts: Positive = 5
    """For one event, the first included. Attempts during an outage do not count."""
    backoff: Backoff = Backoff()
    """The wait between attempts."""


class Concurrency(Options):
    """Bounds the work that is under way. While it is full, the job reads no further."""

    max_in_flight: Annotated[Positive, Field(le=512)] = 5
    """The most calls that this action has open at once, in the whole job."""
    queue_depth: Annotated[Whole, Field(ge=0)] = 100
    """How many events may give up their slot while they wait for a retry. Any more keep theirs, so that
    fewer new events are sent. With 0 and one call in flight, no event overtakes one that will be retried."""


class CircuitBreaker(Options):
    """Holds the job, rather than fail its events, while the service is down."""

    enabled: bool = True
    """With false, every failure uses up an attempt, so an outage sends events to `errors`."""
    failure_threshold: Positive = 5
    """The circuit opens when this many events in a row have failed."""
    reset_timeout: Annotated[Duration, Field(gt=0)] = duration("2s")
    """An open circuit lets one call through this often. It closes when one is answered."""
    skip_after: Annotated[Duration, Field(gt=0)] = duration("15m")
    """When every waiting event has been tried and the circuit has stayed open this long, one of them goes
    to `errors`, in case the events are the cause. The time then starts again. A service that refuses
    connections, or answers 429, is waited for without limit."""
