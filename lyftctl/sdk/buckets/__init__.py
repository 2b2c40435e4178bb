"""An S3 client, for connectors and for the checkpoints of a cluster."""
