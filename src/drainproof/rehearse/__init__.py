"""What a drain will do to a user's own jobs, found out on a twin of their cluster."""
