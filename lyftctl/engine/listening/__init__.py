"""Events that others post to a job over HTTP."""
