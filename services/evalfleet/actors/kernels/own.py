"""Compiles a user's `forward`, anew in each process: no cache could know all that it reads."""

import ctypes
import functools
import math
import warnings
from typing import Any

import numba
import numpy as np
from numba import types

from evalfleet.actors.kernels.lanes import LANES, PROGRAM, Lanes
from evalfleet.code.opening import Pickles, with_traceback
from evalfleet.jit.errors import refusal
from evalfleet.jit.routines import Routine
from evalfleet.policies.network import Network, Program
from evalfleet.spec.code import Code
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.report import MOST_CAUSES, NOT_A_NUMBER
from evalfleet.spec.weights import Matrix

_ARRAY = types.float32[::1]
_SIGNATURE = (_ARRAY.copy(readonly=True), _ARRAY, _ARRAY, _ARRAY)
_ON_ERROR = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)


class OwnForward:
    """A routine for one lane, which gives NaN if the function raises. Raises InvalidJobError.

    A program's `sizes` are the lengths of the state, the row, the observation and the output.
    """

    def __init__(self, code: Code) -> None:
        try:
            given = Pickles(code).fresh()
        except Exception as error:
            raise InvalidJobError(f"forward could not be opened: {with_traceback(error)}") from None
        self._function = function = getattr(given, "py_func", given)
        fastmath = getattr(given, "targetoptions", {}).get("fastmath", False)
        options = {"error_model": "numpy", "boundscheck": True, "fastmath": fastmath}
        try:
            self._compiled = forward = numba.njit([_SIGNATURE], **options)(function)
        except Exception as error:
            why = refusal(error, function)
            raise InvalidJobError(f"forward: Numba cannot compile it: {why}{_hint(why)}") from None
        if "_random_state" in forward.inspect_llvm(forward.signatures[0]):
            raise InvalidJobError(
                "forward: expected no random draws, since no episode's seed reaches Numba's "
                "generator. Use actions='sampled' or epsilon, or evalfleet.Custom"
            )
        self._causes: dict[int, str] = {}
        self._on_error = on_error = _ON_ERROR(self._note_error)

        def run(program: Program, lanes: Lanes) -> None:
            sizes = program.sizes
            out = lanes.signals[sizes[2] : sizes[2] + sizes[3]]
            for k in range(len(out)):
                out[k] = 0
            state, row = lanes.cells[: sizes[0]], lanes.cells[sizes[0] : sizes[0] + sizes[1]]
            try:
                forward(row, state, lanes.signals[: sizes[2]], out)
            except Exception:
                on_error(sizes.ctypes.data, lanes.cells.ctypes.data, lanes.signals.ctypes.data)
                for k in range(len(out)):
                    out[k] = math.nan

        self._routine = Routine(run, PROGRAM, LANES, compiler=numba.njit(nogil=True))
        self.address = self._routine.address

    def cause(self, row: Matrix) -> str | None:
        """What it raised for this row, if it did."""
        return self._causes.get(hash(row.tobytes()))

    def _note_error(self, sizes: int, cells: int, signals: int) -> None:
        """Compiled code keeps no traceback, so the step is made again in Python."""
        memory, num_params, inputs, outputs = _array(sizes, 4, np.int64).tolist()
        state, row = np.split(_array(cells, memory + num_params, np.float32), [memory])
        if (key := hash(row.tobytes())) in self._causes:
            return
        if len(self._causes) > 10 * MOST_CAUSES:
            self._causes.clear()
        self._causes[key] = "the policy raised an exception in its compiled code"
        for function in (self._function, self._compiled):
            observation, out = _array(signals, inputs, np.float32), np.zeros(outputs, np.float32)
            try:
                with warnings.catch_warnings(action="ignore"):
                    function(row, state.copy(), observation, out)
            except Exception as error:
                self._causes[key] = f"the policy raised {with_traceback(error)}"
                return


own_forward = functools.lru_cache(64)(OwnForward)


def cause_of_nan(network: Network, row: Matrix, otherwise: str = NOT_A_NUMBER) -> str:
    own = network.forward and own_forward(network.forward).cause(row[: network.num_params])
    return own or otherwise


def _array(address: int, length: int, dtype: Any) -> Any:
    size = length * np.dtype(dtype).itemsize
    return np.frombuffer(ctypes.string_at(address, size), dtype).copy()


def _hint(why: str) -> str:
    if "readonly" in why and ("setitem" in why or "modify" in why):
        return ". `row` is read-only: keep what changes in `state`"
    is_function = "Untyped global name" in why and "'function'" in why
    return ". A function that it calls needs @numba.njit" if is_function else ""
