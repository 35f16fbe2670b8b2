"""A user's code: packed on the client, and opened only in workers."""
