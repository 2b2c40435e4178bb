from lyftctl.actions.scripting.lua_script import LuaScript
from lyftctl.actions.scripting.script_syntax import ScriptPart
from lyftctl.sdk.lua.sandbox import Sandbox


def value_of(text):
    """From an event to the expression's value, as a script's `let` finds it."""
    script = LuaScript({"let": ScriptPart("let", text)}, Sandbox(), {})
    run = script.runner("let")

    def evaluate(event):
        script.start_event()
        return run(event)[1]

    return evaluate
