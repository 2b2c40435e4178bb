"""The options that say how long to wait between attempts."""

import random
from typing import Literal

from lyftctl.sdk.options import Duration, Options, duration


class Backoff(Options):
    """How long to wait between attempts. A `Retry-After` that asks for longer wins."""

    strategy: Literal["exponential", "linear", "fixed"] = "exponential"
    """How the wait grows."""
    base: Duration = duration("200ms")
    """The first wait."""
    max: Duration = duration("10s")
    """The longest wait."""
    jitter: bool = True
    """Wait between half the time and all of it, so that callers spread out."""

    def delay(self, failures: int) -> float:
        """In seconds, after this many failed attempts."""
        factor = {"exponential": 2 ** min(failures - 1, 32), "linear": failures, "fixed": 1}[self.strategy]
        wait: float = min(self.base * factor, self.max) * (random.uniform(0.5, 1) if self.jitter else 1)
        return wait
