"""Keeps the memory that one job's buffers had for the next job's."""

import numpy as np

KEPT_BYTES = 8 * 2**20


def keep_buffers() -> None:
    """glibc returns memory to the system, to fault it in again, until it has freed a large block.

    That costs a job with half a megabyte of weights about a millisecond in each process.
    """
    np.empty(KEPT_BYTES, np.uint8)
