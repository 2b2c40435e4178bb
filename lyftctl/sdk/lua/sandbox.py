"""Lua 5.4 with no way out: no files, no processes, no Python, and limits on time and memory."""

import re
import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from lupa.lua54 import LuaError, LuaRuntime  # type: ignore[import-untyped]

from lyftctl.model.errors import EventError
from lyftctl.model.limits import MAX_LINE_BYTES, MAX_NESTING, MIB
from lyftctl.sdk.lua import helpers
from lyftctl.sdk.lua.deadline import within_cpu_time
from lyftctl.sdk.lua.values import Converter

MAX_INSTRUCTIONS = 50_000_000
MAX_CPU_SECONDS = 2
"""The time limit for work that counts as one instruction however long it takes, such as a pattern."""
MAX_MEMORY_BYTES = 256 * MIB
MAX_MESSAGE_BYTES = 2000
SETUP = Path(__file__).with_name("sandbox.lua").read_bytes()


class SourceError(ValueError):
    """Lua source that could never run."""

    def __init__(self, reason: str, line: int = 1) -> None:
        super().__init__(reason if line == 1 else f"line {line}: {reason}")
        self.reason, self.line = reason, line


class Sandbox:
    """Runs users' Lua within limits. A chunk has no globals: its caller passes it what it may use."""

    def __init__(self, memory_bytes: int | None = None, has_deadline: bool = False) -> None:
        """`has_deadline` says that the caller limits the time, in place of the limits here."""
        self._memory_bytes = memory_bytes or MAX_MEMORY_BYTES
        self._cpu_seconds = 0 if has_deadline else MAX_CPU_SECONDS
        self._lua = LuaRuntime(
            encoding=None,
            attribute_filter=_deny,
            register_eval=False,
            register_builtins=False,
            unpack_returned_tuples=True,
            max_memory=0,
        )
        self._host = self._lua.execute(
            SETUP, MAX_INSTRUCTIONS, MAX_LINE_BYTES, MAX_NESTING, secrets.randbits(63)
        )
        self._run = partial(self._host[b"run"], not has_deadline)
        self.library = self._host[b"library"]
        self.only_table = self._host[b"only_table"]
        self.values = Converter(self._lua, self._host[b"origins"], self._host[b"mark_nulls"])
        for name in helpers.HELPERS:
            self.expose(name, partial(helpers.call, name))
        self._live_bytes = self._lua.get_memory_used()

    def start_event(self) -> None:
        self.values.start_event()
        # Garbage from earlier events would add to this one's allowance.
        if self._lua.get_memory_used() > self._live_bytes + self._memory_bytes // 16:
            self._host[b"collect"]()
            self._live_bytes = self._lua.get_memory_used()

    def trusted(self, source: bytes) -> Any:
        """Runs code of lyftctl's own, with all of Lua at hand."""
        return self._lua.execute(source)

    def expose(self, name: str, function: Callable[..., Any]) -> None:
        """Add to the library a function of JSON data, which may raise EventError."""
        self._host[b"expose"](name.encode(), partial(self._call_back, function))

    def compile(self, source: bytes, name: str = "lua") -> Any:
        """Compiles a chunk, or raises SourceError with Lua's own message. Run-time errors quote `name`."""
        chunk, message = self._host[b"compile"](source, name.encode())
        if chunk is None:
            text = message.decode(errors="replace")
            found = re.match(r".*?:(\d+): (.*)", text)
            raise SourceError(found[2], int(found[1])) if found else SourceError(text.partition("\n")[0])
        return chunk

    def run(self, chunk: Any, *arguments: Any) -> Any:
        """The chunk's first result. Takes and gives Lua values; see `values`."""
        # Running out of memory outside a protected call aborts the process, so the limit is on only here.
        self._lua.set_max_memory(self._lua.get_memory_used() + self._memory_bytes)
        try:
            ok, value = within_cpu_time(self._cpu_seconds, self._run, chunk, *arguments)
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
    text = re.sub(r"^lua:1: ", "", message[:MAX_MESSAGE_BYTES].decode(errors="replace"))
    return re.sub(r"^lua:(\d+): ", r"line \1: ", text).replace("(global '", "(field '")
