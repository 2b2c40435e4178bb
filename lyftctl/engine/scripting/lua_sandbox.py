"""Lua 5.4 with no way out: no files, no processes, no Python, and limits on instructions and memory."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from lupa.lua54 import LuaError, LuaRuntime  # type: ignore[import-untyped]

from lyftctl.engine.scripting import helpers
from lyftctl.engine.scripting.lua_values import Converter
from lyftctl.model.errors import EventError
from lyftctl.model.limits import MIB

MAX_INSTRUCTIONS = 50_000_000
MAX_MEMORY_BYTES = 256 * MIB
SETUP = Path(__file__).with_name("sandbox.lua").read_bytes()


class Sandbox:
    """A chunk has no globals. Its caller passes it what it may use, such as `library`."""

    def __init__(self) -> None:
        self._lua = LuaRuntime(
            encoding=None,
            attribute_filter=_deny,
            register_eval=False,
            register_builtins=False,
            unpack_returned_tuples=True,
            max_memory=0,
        )
        self._host = self._lua.execute(SETUP, MAX_INSTRUCTIONS)
        self._run = self._host[b"run"]
        self.library = self._host[b"library"]
        self.only_table = self._host[b"only_table"]
        self.values = Converter(self._lua, self._host[b"origins"], self._host[b"mark_nulls"])
        for name in helpers.HELPERS:
            self.expose(name, partial(helpers.call, name))

    def expose(self, name: str, function: Callable[..., Any]) -> None:
        """Add to the library a function of JSON data, which may raise EventError."""
        self._host[b"expose"](name.encode(), partial(self._call_back, function))

    def compile(self, source: bytes) -> Any:
        """Raises ValueError with Lua's own message."""
        chunk, message = self._host[b"compile"](source)
        if chunk is None:
            raise ValueError(_readable(message))
        return chunk

    def run(self, chunk: Any, *arguments: Any) -> Any:
        """The chunk's first result. Takes and gives Lua values; see `values`."""
        # Running out of memory outside a protected call aborts the process, so the limit is on only here.
        self._lua.set_max_memory(self._lua.get_memory_used() + MAX_MEMORY_BYTES)
        try:
            ok, value = self._run(chunk, *arguments)
        except LuaError as error:
            raise EventError(str(error).partition("\n")[0] or "not enough memory") from None
        finally:
            self._lua.set_max_memory(0)
        if not ok:
            raise EventError(_readable(value))
        return value

    def _call_back(self, function: Callable[..., Any], *arguments: Any) -> tuple[bool, Any]:
        limit = self._lua.get_max_memory()
        self._lua.set_max_memory(0)
        try:
            # Infinity may pass through, as in `cond(n > 0, total / n, 0)`.
            answer = function(*(self.values.from_lua(value, finite=False) for value in arguments))
            return True, self.values.to_lua(answer)
        except EventError as error:
            return False, str(error).encode()
        finally:
            self._lua.set_max_memory(limit)


def _deny(target: object, name: object, is_setting: bool) -> NoReturn:
    raise AttributeError("Python objects are out of reach")


def _readable(message: bytes) -> str:
    text = re.sub(r"^lua:1: ", "", message.decode(errors="replace"))
    return re.sub(r"^lua:(\d+): ", r"line \1: ", text).replace("(global '", "(field '")
