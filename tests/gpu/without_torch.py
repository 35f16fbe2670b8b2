"""Compiles a kernel to PTX with no torch, which is gigabytes. `make test-cuda-extra` runs this."""

import sys
from types import SimpleNamespace

import numpy as np
from numba import cuda
from numba.cuda import dispatcher
from numba.cuda.typing.typeof import typeof

from evalfleet.actors.kernels import mlp
from evalfleet.actors.kernels.lanes import Lanes
from evalfleet.policies.network import Program


def forward(program, lanes):
    mlp.forward(program, lanes)


if __name__ == "__main__":
    floats, table, chip = np.zeros(1, np.float32), np.zeros((1, 1)), (9, 0)
    program = Program(0, 0, 0, np.zeros(1, np.int64), floats, table)
    lanes = Lanes(floats, floats, np.zeros(1, np.uint64), table, 1)
    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=chip)
    ptx, _ = cuda.compile_ptx(forward, (typeof(program), typeof(lanes)), cc=chip)
    assert ".entry" in ptx
    print(f"A kernel compiles on Python {sys.version.split()[0]} and NumPy {np.__version__}.")
