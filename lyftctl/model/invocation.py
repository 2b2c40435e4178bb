"""How lyftctl was called, for the journal."""

from contextvars import ContextVar

VIA: ContextVar[str] = ContextVar("via", default="")
"""The command without its arguments, such as `lyftctl rollback` or `lyftctl mcp`."""
