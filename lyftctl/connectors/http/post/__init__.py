"""The `http-post` output, and the queries that prove and remove what it has sent."""
