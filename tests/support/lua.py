from lyftctl.engine.scripting.lua_sandbox import Sandbox
from lyftctl.engine.scripting.lua_script import LuaScript
from lyftctl.engine.scripting.script_syntax import Part


def value_of(text):
    """From an event to the expression's value, as a script's `let` finds it."""
    script = LuaScript({"let": Part("let", text)}, Sandbox(), {})
    run = script.runner("let")

    def evaluate(event):
        script.start_event()
        return run(event)[1]

    return evaluate
