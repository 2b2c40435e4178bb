"""Sends committed batches to the outputs that are not sinks."""
