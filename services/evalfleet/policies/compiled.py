"""A forward function of the user's own, which Numba compiles where the workers run."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from evalfleet.code import packing
from evalfleet.policies.interface import OUTPUTS, Interface
from evalfleet.policies.network import Architecture, Kind, Network, Program, check_cells
from evalfleet.spec import checks, limits
from evalfleet.spec.code import Code, checked_code
from evalfleet.spec.weights import Matrix


@dataclass(frozen=True, init=False)
class Compiled(Architecture):
    """A network of any design, at the speed of the built-in ones.

    The function is copied now, with the values of the variables that it reads.

    Args:
        forward: `forward(row, state, obs, out)`, in the part of Python that Numba compiles. All
            four are flat float32 arrays. It writes `out`, which starts each step at zero, and may
            change `state`, which starts each episode at zero. `row` is read-only.
        num_params: The length of a row of weights.
        state: The length of `state`.
        output: For a Box, `"clip"` clips to its bounds; `"tanh"` squashes and rescales to them.
    """

    forward: Any  # As code, which is no public type
    num_params: int
    state: int
    output: Literal["clip", "tanh"]

    def __init__(
        self,
        forward: Callable[[Any, Any, Any, Any], object],
        num_params: int,
        state: int = 0,
        output: Literal["clip", "tanh"] = "clip",
    ) -> None:
        function = getattr(forward, "py_func", forward)  # It may be under `numba.njit` already.
        if not inspect.isfunction(function) or function.__code__.co_argcount != 4:
            raise checks.invalid("forward", "a function of (row, state, obs, out)", forward)
        self._set(packing.pack("forward", [forward]), num_params, state, output)

    @classmethod
    def of_code(cls, forward: Code, num_params: int, state: int, output: str) -> Self:
        policy = object.__new__(cls)
        policy._set(checked_code("policy.forward", forward), num_params, state, output or "clip")
        return policy

    def learnt_bytes(self) -> bytes:
        return self.code()[0].digest.encode()

    def code(self) -> list[Code]:
        return [self.forward]

    def network(self, interface: Interface) -> Network:
        def unpack(weights: Matrix) -> Matrix:
            fresh = np.zeros((len(weights), self.state), np.float32)
            return np.hstack([fresh, weights])

        sizes = [self.state, self.num_params, interface.inputs, interface.outputs]
        return Network(
            program=Program(
                kind=int(Kind.OWN),
                activation=0,
                first_output=interface.inputs,
                sizes=np.array(sizes, np.int64),
                constants=np.empty(0, np.float32),
                controls=interface.control_table(OUTPUTS[self.output]),
            ),
            num_params=self.num_params,
            cells=check_cells(self.state + self.num_params),
            signals=interface.inputs + interface.outputs,
            memory=self.state,
            unpack=unpack,
            forward=self.forward,
        )

    def _set(self, forward: Code, num_params: int, state: int, output: str) -> None:
        checks.set_fields(
            self,
            forward=forward,
            num_params=checks.integer("num_params", num_params, 1, limits.POLICY_PARAMETERS),
            state=checks.integer("state", state, 0, limits.POLICY_PARAMETERS),
            output=checks.choice("output", output, OUTPUTS),
        )
