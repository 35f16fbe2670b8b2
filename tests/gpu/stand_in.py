"""A GPU whose memory is the host's, and which runs nothing.

All that comes before a launch is real: our arrays, Numba's typing and disk cache, NVIDIA's compiler
and its linker. Only the calls to the driver are replaced.
"""

from types import SimpleNamespace
from unittest import mock

import torch

from evalfleet.actors.torch.processor import TorchProcessor
from evalfleet.devices.local import LocalDevice

HOPPER_CHIP = 9, 0
MOST_PARAMETER_BYTES = 4096


class CompilingDevice(LocalDevice):
    """`launched` has the PTX of each kernel that was launched, once for each launch."""

    def __init__(self, monkeypatch):
        from numba.cuda import api, codegen, dispatcher
        from numba.cuda.cudadrv import devices

        processor = TorchProcessor("simulated")
        processor.on_gpu = True
        super().__init__(lambda: processor)
        self.name, self.launched = "cuda", []
        chip = SimpleNamespace(compute_capability=HOPPER_CHIP, id=0)
        context = mock.Mock(device=chip)
        monkeypatch.setattr(dispatcher, "get_current_device", lambda: chip)
        monkeypatch.setattr(devices, "get_context", lambda: context)
        monkeypatch.setattr(api, "current_context", lambda: context)
        monkeypatch.setattr(devices._runtime, "ensure_context", mock.MagicMock())
        monkeypatch.setattr(codegen.CUDACodeLibrary, "get_cufunc", _linked)
        monkeypatch.setattr(dispatcher, "launch", self._launch)
        monkeypatch.setattr(torch.Tensor, "__cuda_array_interface__", property(_interface))

    def _launch(self, stream, config, ptx, *arguments):
        assert 8 * len(arguments) <= MOST_PARAMETER_BYTES
        assert len(arguments) == ptx.partition(".entry")[2].partition(")")[0].count(".param")
        self.launched.append(ptx)


def _linked(library):
    assert library.get_cubin().code.startswith(b"\x7fELF")
    return mock.Mock(kernel=library.get_asm_str())


def _interface(tensor):
    """As torch gives it for a tensor on a GPU."""
    array = tensor.numpy()
    return {
        "typestr": array.dtype.str,
        "shape": array.shape,
        "strides": None if tensor.is_contiguous() else array.strides,
        "data": (tensor.data_ptr() if tensor.numel() else 0, False),
        "version": 2,
    }
