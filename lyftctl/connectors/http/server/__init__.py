"""The `http-server` input: events that others post to a job."""
