"""Moves events. Knows a job spec, never the state."""
