"""Plan, apply, verify and destroy event pipelines."""

__version__ = "0.1.0"
