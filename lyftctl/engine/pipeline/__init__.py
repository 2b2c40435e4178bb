"""Takes a chunk of records through a job's steps."""
