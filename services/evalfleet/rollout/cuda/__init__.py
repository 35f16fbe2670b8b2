"""The compiled loop on a GPU, for dynamics that call no simulator. Only `loop` runs in a worker."""
