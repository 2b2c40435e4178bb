"""Carries out a plan, one journalled effect at a time."""
