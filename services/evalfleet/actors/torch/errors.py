"""Tells a full device from any other fault."""

import re

from torch import OutOfMemoryError

# Only torch's own allocator has an exception for it. These are from CUDA's runtime and driver,
# cuBLAS (which also needs memory to start), cuDNN, Warp, and torch on a CPU.
_SIGNS = re.compile(
    r"CUDA error: out of memory|CUDA_ERROR_OUT_OF_MEMORY|error 2: out of memory"
    r"|CUBLAS_STATUS_ALLOC_FAILED|CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate"
    r"|CUDNN_STATUS_\w*ALLOC\w*_FAILED|Failed to allocate \d+ bytes|can't allocate memory"
)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, OutOfMemoryError | MemoryError) or bool(_SIGNS.search(str(error)))
