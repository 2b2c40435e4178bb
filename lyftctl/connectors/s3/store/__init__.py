"""The `s3` output and transport: immutable segments in a folder of a bucket."""
