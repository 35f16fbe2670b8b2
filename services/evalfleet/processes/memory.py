"""Memory that a parent and its children share."""

import os
import tempfile


def new_descriptor(size: int) -> int:
    """It has no name, so nothing is left behind and `/dev/shm` is not needed."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("evalfleet")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    try:
        os.ftruncate(descriptor, size)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
