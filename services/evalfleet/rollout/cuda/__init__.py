"""The compiled loop on a GPU, a thread for each episode. `loop` and `check` run in a worker."""
