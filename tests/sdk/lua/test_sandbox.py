import pytest

from lyftctl.model.errors import EventError
from lyftctl.sdk.lua import sandbox as lua_sandbox
from lyftctl.sdk.lua.sandbox import Sandbox

EVENT = {
    "z": None,
    "a": [],
    "o": {},
    "m": [7, None, 8, None],
    "f": 2.0,
    "ids": [2**64 - 1, 2**64 - 2, 10**400],
}


def run(sandbox, code, event=None):
    chunk = sandbox.compile(f"local _ENV, event = ...; {code}".encode())
    return sandbox.values.from_lua(sandbox.run(chunk, sandbox.library, sandbox.values.to_lua(event)))


def test_what_lua_did_not_change_survives():
    assert repr(run(Sandbox(), "event.seen = true return event", EVENT)) == repr({**EVENT, "seen": True})


def test_changes_come_back_and_leave_the_original_alone():
    event = {"gone": 1, "m": [7, None], "id": 2**70 + 1}
    code = "event.gone = nil table.insert(event.m, 9) event.copy = event.id return event"
    assert run(Sandbox(), code, event) == {"m": [7, None, 9], "id": 2**70 + 1, "copy": 2**70 + 1}
    assert event == {"gone": 1, "m": [7, None], "id": 2**70 + 1}


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("return event.ids[1]", "cannot tell apart"),
        ("event.self = event return event", "holds itself"),
        ("return {type}", "a Lua function"),
        ("return {[true] = 1}", "keys must be"),
        ('return {[7] = 1, ["7"] = 2}', "same key"),
    ],
)
def test_what_json_cannot_hold_is_refused(code, reason):
    with pytest.raises(EventError, match=reason):
        run(Sandbox(), code, EVENT)


@pytest.mark.parametrize(
    "name", ["os", "io", "load", "require", "debug", "python", "coroutine", "getmetatable", "string.dump"]
)
def test_the_library_has_no_way_out(name):
    assert run(Sandbox(), f"return {name} == nil") is True


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("while true do end", "instructions"),
        ("while true do pcall(function() while true do end end) end", "instructions"),
        ('return ("x"):rep(1 << 30)', "memory"),
    ],
)
def test_a_runaway_fails_and_the_sandbox_goes_on(monkeypatch, code, reason):
    monkeypatch.setattr(lua_sandbox, "MAX_INSTRUCTIONS", 10_000)
    sandbox = Sandbox()
    with pytest.raises(EventError, match=reason):
        run(sandbox, code)
    assert run(sandbox, "return select(2, pcall(round, 1.5))") == 2
