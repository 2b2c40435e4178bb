"""Inputs, actions, dispatches, transports and outputs: options, docs and behaviour."""
