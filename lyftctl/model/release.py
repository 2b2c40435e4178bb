"""The version of lyftctl. It is here so that every layer may import it."""

__version__ = "0.2.0.dev0"
