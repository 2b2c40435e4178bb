"""The `s3` input."""
