"""What a script remembers between events."""

from typing import Any

import msgspec

from lyftctl.model.limits import MIB

MAX_STORE_BYTES = 16 * MIB
"""The limit on a store's size, since all of it is saved with each commit."""


class Store:
    """Keys and their values as JSON text, in a part of the step's state."""

    def __init__(self, entries: dict[str, str]) -> None:
        self._entries = entries
        self._size = sum(_size(key, text) for key, text in entries.items())
        self._before: dict[str, str | None] = {}

    def get(self, key: Any, default: Any = None) -> Any:
        text = self._entries.get(_key(key))
        return default if text is None else msgspec.json.decode(text)

    def set(self, key: Any, value: Any) -> None:
        self._change(_key(key), msgspec.json.encode(value).decode())

    def delete(self, key: Any) -> None:
        self._change(_key(key), None)

    def keep(self) -> None:
        """Makes the changes so far final, so that they can no longer be rolled back."""
        self._before.clear()

    def roll_back(self) -> None:
        while self._before:
            self._put(*self._before.popitem())

    def _change(self, key: str, text: str | None) -> None:
        old = self._entries.get(key)
        if self._size - _size(key, old) + _size(key, text) > MAX_STORE_BYTES:
            raise ValueError(f"the store would hold more than {MAX_STORE_BYTES // MIB} MiB; delete old keys")
        self._before.setdefault(key, old)
        self._put(key, text)

    def _put(self, key: str, text: str | None) -> None:
        self._size += _size(key, text) - _size(key, self._entries.pop(key, None))
        if text is not None:
            self._entries[key] = text


def _key(key: Any) -> str:
    if type(key) not in (str, int, float):
        raise ValueError("expected a text or a number as the key")
    return str(key)


def _size(key: str, text: str | None) -> int:
    return 0 if text is None else len(key.encode()) + len(text.encode())
