"""How lyftctl was called, for the journal."""

from contextvars import ContextVar

VIA: ContextVar[str] = ContextVar("via", default="lyftctl.Project")
"""The command without its arguments, such as `lyftctl rollback` or `lyftctl mcp`. A program sets none."""
