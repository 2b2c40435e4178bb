"""How the `call` action reaches a service or a container, and what it does when that fails."""
