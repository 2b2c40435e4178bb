"""A job's processes: the supervisor, the committer and the workers."""
