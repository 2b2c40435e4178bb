"""Draws a sample of real events, rehearses it on both sides of a plan, and compares the outcomes."""
