"""Loads a script at validate. Its top level may loop, or fill the memory, so a child process does it."""

import signal
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache

from msgspec import Struct

from lyftctl.actions.scripting.javascript.host import Host
from lyftctl.actions.scripting.javascript.runtime import Program, Runtime, ScriptError
from lyftctl.model.limits import MIB
from lyftctl.sdk.system import children

TOP_LEVEL_SECONDS = 2
"""How long a script's top level may run at validate. It is processor time, so load does not count."""
TOP_LEVEL_BYTES = 256 * MIB
FUNCTIONS = "Object.keys(globalThis).filter(name => typeof globalThis[name] == 'function').join()"


class Fault(Struct, frozen=True):
    message: str
    line: int | None = None
    no_entry_point: bool = False


@lru_cache(maxsize=256)
def find_fault(script: Program) -> Fault | None:
    if "\0" in script.source:
        line = script.source.partition("\0")[0].count("\n") + 1
        return Fault("a NUL character is not allowed in a script; write `\\0`", line)
    try:
        return children.call(lambda: _load(script))
    except children.NoAnswer as died:
        if died.code == -signal.SIGPROF:
            return Fault(f"the script's top level was still running after {TOP_LEVEL_SECONDS}s")
        return Fault(f"the process that loaded the script {died}")


def _load(script: Program) -> Fault | None:
    signal.setitimer(signal.ITIMER_PROF, TOP_LEVEL_SECONDS)
    try:
        runtime = Runtime(replace(script, memory_limit=script.memory_limit or TOP_LEVEL_BYTES), Host(None))
    except ScriptError as error:
        return _located(error, script.source.rstrip().split("\n"))
    name = script.entry_point
    if runtime.evaluate(f"typeof {name}") == "function":
        return None
    close = get_close_matches(name, str(runtime.evaluate(FUNCTIONS)).split(","), n=1)
    hint = f"did you mean `{close[0]}`?" if close else "define it, or name another in `entry-point`"
    return Fault(f"the script defines no function `{name}`; {hint}", no_entry_point=True)


def _located(error: ScriptError, lines: list[str]) -> Fault:
    if not error.line:
        return Fault(f"while loading the script: {error.message}")
    line = min(error.line, len(lines))  # an unexpected end is reported past the last line
    is_module = lines[line - 1].lstrip().startswith(("import ", "export "))
    hint = "; a script is not a module, so define a global function" if is_module else ""
    return Fault(error.message + hint, line)
