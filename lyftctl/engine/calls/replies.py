"""A reply's bytes as events."""

from collections.abc import Callable
from typing import Any, Literal

from lyftctl.engine.pipeline.batch import Outcome
from lyftctl.engine.pipeline.decoding import TOO_DEEP, is_too_deep
from lyftctl.model import event_json
from lyftctl.model.errors import EventError
from lyftctl.model.secrets import MASK, scrub_distinct, scrub_value

Payload = Literal["object", "array"]
EXPECTED = {"object": "an object", "array": "an array of objects", None: "an object or an array of objects"}


def read(body: bytes, payload: Payload | None, on_mask: Callable[[], None]) -> Outcome:
    """`on_mask` is called for each key or value in which a secret is masked."""
    reply = _decode(body)
    is_object = type(reply) is dict and payload != "array"
    is_array = type(reply) is list and payload != "object" and all(type(it) is dict for it in reply)
    if not (is_object or is_array):
        raise EventError(f"the reply is not {EXPECTED[payload]}")
    events: Outcome = _scrubbed(reply, on_mask)
    return events


def _decode(body: bytes) -> Any:
    if not body.strip():
        raise EventError("the reply is empty; `[]` is the way to drop an event")
    try:
        reply = event_json.decode(body)
    except ValueError as error:
        raise EventError(f"the reply is not JSON: {error}") from None
    except RecursionError:
        raise EventError(f"the reply is {TOO_DEEP}") from None
    if is_too_deep(reply):
        raise EventError(f"the reply is {TOO_DEEP}")
    return reply


def _scrubbed(value: Any, on_mask: Callable[[], None]) -> Any:
    """After decoding, so that no choice of JSON escapes hides a secret."""
    if type(value) is str:
        return _masked(value, scrub_value, on_mask)
    if type(value) is dict:
        return {
            _masked(key, scrub_distinct, on_mask): _scrubbed(item, on_mask) for key, item in value.items()
        }
    if type(value) is list:
        return [_scrubbed(item, on_mask) for item in value]
    if type(value) is int and scrub_distinct(str(value)) == MASK:
        on_mask()
        return MASK
    return value


def _masked(text: str, scrub: Callable[[str], str], on_mask: Callable[[], None]) -> str:
    if (masked := scrub(text)) != text:
        on_mask()
    return masked
