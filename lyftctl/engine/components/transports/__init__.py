"""Durable ways for events to reach a step."""
