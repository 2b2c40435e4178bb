"""Keeps the batches of the outputs that are senders, and sends them once they are committed."""
