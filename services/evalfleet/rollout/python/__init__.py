"""The loop for any environment, which it steps in Python."""
