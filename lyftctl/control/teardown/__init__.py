"""Decides what destroy does with each thing, records what it did, and says what is left."""
