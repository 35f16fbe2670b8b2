"""One device as torch sees it, in the process that owns it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch
from cachetools import LRUCache
from numpy.typing import NDArray

from evalfleet.actors.torch import models
from evalfleet.actors.torch.errors import is_out_of_memory
from evalfleet.actors.torch.model import Model
from evalfleet.actors.torch.model_spec import ModelSpec
from evalfleet.devices.device import OutOfMemory
from evalfleet.spec.errors import ConfigurationError

WARM_MODELS = 16
# The rest is for what an estimate misses, and for the other workers' weights.
USABLE_SHARE = 0.5


class TorchProcessor:
    """Raises if `kind` is "cuda" and that GPU cannot be used.

    Attributes:
        exact: Whether a row's result must not depend on the rest of its batch.
        siblings: How many devices of this kind there are.
        releases: Each frees something that is only kept for later, when memory runs out.
    """

    def __init__(self, kind: str, index: int = 0) -> None:
        self.exact, self.on_gpu = kind == "cpu", kind == "cuda"
        self.siblings = _take_gpu(index) if self.on_gpu else 1
        self.device = torch.device("cuda", index) if self.on_gpu else torch.device("cpu")
        self._models: LRUCache[ModelSpec, Model] = LRUCache(WARM_MODELS)
        self.releases: set[Callable[[], None]] = set()

    def model(self, spec: ModelSpec) -> Model:
        if spec not in self._models:
            self._models[spec] = models.build(spec, self.device, self.exact)
        return self._models[spec]

    def upload(self, array: NDArray[Any]) -> torch.Tensor:
        """On a CPU the tensor shares the array's memory."""
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.on_gpu else tensor

    def upload_once(self, array: NDArray[Any]) -> torch.Tensor:
        """For weights: torch never frees pinned memory, and they are large."""
        return torch.from_numpy(array if array.flags.writeable else array.copy()).to(self.device)

    def memory(self) -> tuple[int, int]:
        """The used and the total bytes."""
        if not self.on_gpu:
            host = psutil.virtual_memory()
            return host.total - host.available, host.total
        free, total = torch.cuda.mem_get_info(self.device)
        return total - free, total

    def room_for(self, bytes_each: int) -> int:
        """How many things of this size the free memory holds, and at least one."""
        used, total = self.memory()
        if self.on_gpu:  # What torch has cached is free to it.
            used -= torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return max(int(USABLE_SHARE * (total - used)) // bytes_each, 1)

    def release_cache(self) -> None:
        """For cuBLAS, cuDNN and Warp, which cannot use the memory that torch has cached."""
        for release in self.releases:
            release()
        if self.on_gpu:
            torch.cuda.empty_cache()

    def wait(self) -> None:
        """Let queued work finish. It raises after an error that has spoilt the CUDA context."""
        if self.on_gpu:
            torch.cuda.synchronize()

    @contextmanager
    def working(self) -> Iterator[None]:
        """No gradients, and one thread, since the order of a sum depends on their number."""
        threads = _use_threads(1)
        try:
            with torch.no_grad():
                yield
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            self.release_cache()
            raise OutOfMemory(str(error)[:300]) from None
        finally:
            _use_threads(threads)


def _use_threads(count: int) -> int:
    """Gives the number before. Setting it empties torch's caches, even if it does not change."""
    if (before := torch.get_num_threads()) != count:
        torch.set_num_threads(count)
    return before


def _take_gpu(index: int) -> int:
    """Make it this process's GPU, and give how many there are."""
    if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        raise ImportError(f"torch {torch.__version__} was built without CUDA")
    torch.cuda.init()  # type: ignore[no-untyped-call]
    if index >= (count := torch.cuda.device_count()):
        raise ConfigurationError(f"there is no GPU {index}: {count} can be seen")
    torch.cuda.set_device(index)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.deterministic = True
    try:
        square = torch.ones(2, 2, device="cuda")
        (square @ square).tanh().cpu()  # Fails on a GPU that this build of torch has no code for.
    except Exception as error:
        if is_out_of_memory(error):
            raise ConfigurationError("its memory is full: another program may hold it") from None
        raise
    return count
