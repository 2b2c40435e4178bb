"""Text to values, for the actions that parse: numbers, times, logs and lookup tables."""
