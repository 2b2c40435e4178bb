"""Masks secrets in what comes back into events from a service, a container or a script."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lyftctl.model import event_json, secrets
from lyftctl.model.errors import EventError
from lyftctl.model.fields import MISSING
from lyftctl.model.secrets import DISTINCT_LENGTH, MASK


def may_hold_a_secret(data: Any) -> bool:
    """Whether the data's JSON has a secret in it. This is far cheaper than a walk, and seldom true."""
    return secrets.any_known() and secrets.is_in_json(event_json.encode(data))


@dataclass(frozen=True)
class Masker:
    """Works on decoded data, so that no choice of JSON escapes hides a secret."""

    on_mask: Callable[[], None]
    """Called for each key or value in which a secret is masked."""
    short_words: bool = True
    """With false, a short secret is masked only as a whole value, or in the header that carried it."""

    def masked(self, data: Any, given: Any = MISSING) -> Any:
        """What `data` has in the same place as `given` came from the event, and is left as it is."""
        return self._walk(data, given) if may_hold_a_secret(data) else data

    def _walk(self, value: Any, given: Any) -> Any:
        if value == given:
            return value
        if type(value) is str:
            return self._text(value, secrets.scrub_words if self.short_words else secrets.scrub_value)
        if type(value) is dict:
            return self._object(value, given if type(given) is dict else {})
        if type(value) is list:
            before = dict(enumerate(given)) if type(given) is list else {}
            return [self._walk(item, before.get(at, MISSING)) for at, item in enumerate(value)]
        if type(value) is not bool and value is not None and self._is_secret(value):
            self.on_mask()
            return MASK
        return value

    def _object(self, value: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        scrub = secrets.scrub_words if self.short_words else secrets.scrub_distinct
        result = {
            key if key in given else self._text(key, scrub): self._walk(item, given.get(key, MISSING))
            for key, item in value.items()
        }
        if len(result) < len(value):
            raise EventError("two fields would have one name once the secrets in their names are masked")
        return result

    def _text(self, text: str, scrub: Callable[[str], str]) -> str:
        if (masked := scrub(text)) != text:
            self.on_mask()
        return masked

    def _is_secret(self, number: float) -> bool:
        """A service that has only doubles may give back 1234 as 1234.0."""
        spellings = (repr(number), repr(number).removesuffix(".0"))
        return any(
            secrets.is_known(it) and (self.short_words or len(it) >= DISTINCT_LENGTH) for it in spellings
        )
