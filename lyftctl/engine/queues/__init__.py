"""Events that wait inside a deployment: in durable edges, or as dead letters to replay."""
