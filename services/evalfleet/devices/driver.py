"""Asks NVIDIA's driver, with no other library, whether it has a GPU for us."""

import ctypes

OLDEST_CUDA, OLDEST_DRIVER = 13, 580


def missing_driver() -> str:
    """What is wrong with the driver, or nothing."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return (
            "NVIDIA's driver is missing (libcuda.so.1). A container gets it from the node, "
            "and only if it asks for a GPU"
        )
    version, text = ctypes.c_int(), ctypes.c_char_p()
    driver.cuDriverGetVersion(ctypes.byref(version))
    if status := driver.cuInit(0):
        driver.cuGetErrorString(status, ctypes.byref(text))
        return f"NVIDIA's driver does not start: {(text.value or b'').decode()} (error {status})"
    if (cuda := version.value // 1000) < OLDEST_CUDA:
        return (
            f"NVIDIA's driver is too old: expected release {OLDEST_DRIVER} or later, for "
            f"CUDA {OLDEST_CUDA}, got one for CUDA {cuda}"
        )
    return ""
