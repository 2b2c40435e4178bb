"""The version of lyftctl. It is here so that every layer may import it."""

__version__ = "0.1.0"
