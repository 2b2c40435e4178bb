"""Gets requests through to a service: attempts, back-off and the rules of blame, under one driver."""
