"""What `call` needs from a way of calling, such as HTTP or a container."""

from typing import Protocol

from lyftctl.model.ledger import Event


class Runner(Protocol):
    """Each slot has its own runner, so a runner makes one call at a time."""

    async def call(self, body: bytes, key: str, event: Event) -> bytes:
        """Returns the reply, or raises as `sdk.delivery.attempts` describes.

        `key` is the same for every attempt at one event.
        """
        ...
