"""The JavaScript sandbox. QuickJS has no way out of its own, and only JSON text crosses its border.

A fresh runtime compiles every `.js` file that it uses, for each event. So `call.js` is tiny, and the others
are loaded on first need. Their functions are named `$...`, which tells their stack frames from a script's.
"""
