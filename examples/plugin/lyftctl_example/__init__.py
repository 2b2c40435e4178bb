"""An example of a lyftctl plugin. pyproject.toml gives each component its name."""
