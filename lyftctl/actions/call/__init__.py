"""The `call` action, which sends each event to a service or a container."""
