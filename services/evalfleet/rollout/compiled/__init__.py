"""The loop that runs policy and dynamics together, as compiled code."""
