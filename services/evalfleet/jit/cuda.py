"""Numba's CUDA target. Importing this raises ImportError without numba-cuda."""

import warnings
from collections.abc import Callable
from typing import Any

from numba import config, cuda

from evalfleet.jit.cache import in_our_folder

if getattr(cuda, "implementation", "") != "NVIDIA":
    raise ImportError("numba-cuda is not installed")

THREADS_A_BLOCK = 64  # So few that some thousand threads reach every part of a large GPU.

warnings.filterwarnings("ignore", message=r".*Grid size \d+ will likely result in GPU under")
# The simulator's hashes are NumPy's scalars, which remark on wrapping round.
warnings.filterwarnings("ignore", "overflow encountered in scalar", module="evalfleet")


def cuda_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Gives what queues it on the default stream: for at least so many threads, with arguments.

    It is compiled at its first launch, unless an earlier process has left it on disk.
    """
    dispatcher = cuda.jit(function)
    if not config.ENABLE_CUDASIM:
        with in_our_folder():
            dispatcher.enable_caching()

    def launch(threads: int, *arguments: Any) -> None:
        block = min(threads, THREADS_A_BLOCK)
        dispatcher[-(-threads // block), block](*arguments)

    return launch


def as_cuda_array(tensor: Any) -> Any:
    """A view of a tensor's memory on the GPU, which keeps the tensor alive."""
    return cuda.as_cuda_array(tensor)
