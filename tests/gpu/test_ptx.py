"""The simulator runs plain Python. Only NVIDIA's compiler shows that a GPU could run the kernel."""

from types import SimpleNamespace

import pytest

from evalfleet.envs.compiled import catalogue
from evalfleet.policies.network import Kind
from tests.gpu.device import CLASSIC

BUILT_IN = [kind for kind in Kind if kind != Kind.OWN]  # A user's own function runs on the CPU.


@pytest.mark.parametrize(("env", "kind"), list(zip(CLASSIC, BUILT_IN, strict=True)))
def test_the_kernel_compiles_to_ptx(env, kind, monkeypatch):
    pytest.importorskip("nvidia.cu13", reason="needs NVIDIA's compiler, from the cuda extra")
    from numba import cuda
    from numba.cuda import dispatcher, types

    from evalfleet.rollout.cuda.kernel import rollout_kernel

    # Typing asks the driver for nothing else.
    device = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: device)
    whole, longs, bits = types.int64, types.int64[::1], types.uint64[::1]
    doubles, table, floats = types.float64[::1], types.float64[:, ::1], types.float32[:, ::1]
    flags = types.boolean[::1]
    signature = types.void(
        *(whole, whole, whole, longs, types.float32[::1], table),
        *(doubles, table, floats, longs, longs, floats, floats, table, table),
        *(bits, doubles, types.int32[::1], flags, flags, whole),
    )
    kernel = rollout_kernel(catalogue.dynamics_of(env).equations, int(kind))
    assert ".entry" in cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0))[0]
