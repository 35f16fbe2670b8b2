"""The folders that the RL Zoo saves its runs in."""
