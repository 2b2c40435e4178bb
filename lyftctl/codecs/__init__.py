"""Bytes to records and back, whatever carries them."""
