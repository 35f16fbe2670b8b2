"""The continuous-time recurrent policy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from evalfleet.policies import brain_config, masks
from evalfleet.policies.interface import LARGEST, Interface, Rule
from evalfleet.policies.masks import Mask
from evalfleet.policies.network import (
    ACTIVATIONS,
    Architecture,
    Kind,
    Network,
    Program,
    check_cells,
    layer_cells,
)
from evalfleet.spec import checks, limits
from evalfleet.spec.weights import Matrix

Bounds = Literal["fixed", "global", "per_neuron", "legacy"]


@dataclass(frozen=True)
class CTRNN(Architecture):
    """A continuous-time recurrent network: `y += delta_t * (W a + V u)`, clipped.

    `u` is the observation, `a` the activation of the state `y`, and the output `tanh(T' y)`.
    A row of weights holds the genes of V, W and T row by row, then the initial state, then the
    bounds. `docs/reference/policies.md` has the whole step.

    Args:
        neurons: The size of the state.
        delta_t: The time step.
        activation: Turns the state into `a`.
        inplace: Whether `a` also replaces the state.
        bias: Whether V has a last column for a constant input of 1.
        normalize_to: If given, bounded inputs are mapped onto plus and minus this.
        noise: The deviation of Gaussian noise on the state, drawn from the episode's seed.
        bounds: The state's limits. `"fixed"` uses `clip_min` and `clip_max`; the rest are genes.
        initial_state: Whether the initial state has genes. If not, it is zero.
        negative_diagonal: Whether W's diagonal is made negative.
    """

    neurons: int
    _: KW_ONLY
    delta_t: float = 0.05
    activation: Literal["tanh", "relu"] = "tanh"
    inplace: bool = False
    bias: bool = False
    normalize_to: float | None = None
    noise: float = 0.0
    bounds: Bounds = "fixed"
    clip_min: float = -1.0
    clip_max: float = 1.0
    initial_state: bool = False
    negative_diagonal: bool = False
    v_mask: Mask = field(default_factory=Mask)
    w_mask: Mask = field(default_factory=Mask)
    t_mask: Mask = field(default_factory=Mask)

    @classmethod
    def from_config(cls, brain: Mapping[str, Any]) -> CTRNN:
        """Read the `brain` object of a NeuroEvolution-CTRNN experiment.

        Raises InvalidJobError, naming the key, for one that is unknown, missing or senseless.
        """
        return brain_config.read(brain, cls)

    def __post_init__(self) -> None:
        clip_min = checks.number("clip_min", self.clip_min, high=LARGEST)
        checks.set_fields(
            self,
            neurons=checks.integer("neurons", self.neurons, 1, limits.NEURONS),
            delta_t=checks.positive("delta_t", self.delta_t, LARGEST),
            activation=checks.choice("activation", self.activation, ACTIVATIONS),
            noise=checks.number("noise", self.noise, 0, LARGEST),
            bounds=checks.choice("bounds", self.bounds, get_args(Bounds)),
            clip_min=clip_min,
            clip_max=checks.number("clip_max", self.clip_max, low=clip_min),
        )
        if self.normalize_to is not None:
            target = checks.positive("normalize_to", self.normalize_to, LARGEST)
            checks.set_fields(self, normalize_to=target)
        for name in ("inplace", "bias", "initial_state", "negative_diagonal"):
            checks.set_fields(self, **{name: checks.flag(name, getattr(self, name))})
        for name in ("v_mask", "w_mask", "t_mask"):
            if not isinstance(getattr(self, name), Mask):
                raise checks.invalid(name, "an evalfleet.Mask", getattr(self, name))

    def network(self, interface: Interface) -> Network:
        n, inputs, outputs = self.neurons, interface.inputs, interface.outputs
        cells = check_cells(3 * n + (1 + inputs + n) * n + (1 + n) * outputs)
        in_v = masks.cells_with_genes(self.v_mask, n, inputs, matrix=0)
        in_v = np.hstack([in_v, np.ones((n, int(self.bias)), np.bool_)])
        in_w = masks.cells_with_genes(self.w_mask, n, n, matrix=1)
        in_t = masks.cells_with_genes(self.t_mask, n, outputs, matrix=2)
        bound_genes = {"fixed": 0, "global": 2}.get(self.bounds, 2 * n)
        ends = np.cumsum([in_v.sum(), in_w.sum(), in_t.sum(), n * self.initial_state, bound_genes])

        def unpack(weights: Matrix) -> Matrix:
            v_genes, w_genes, t_genes, state, bounds = np.split(weights, ends[:-1], axis=1)
            v = masks.fill(self.v_mask, in_v, v_genes)
            w = masks.fill(self.w_mask, in_w, w_genes)
            t = masks.fill(self.t_mask, in_t, t_genes)
            if self.negative_diagonal:
                w[:, range(n), range(n)] = -np.abs(w[:, range(n), range(n)])
            drive = np.concatenate([v[:, :, :inputs], w], axis=2)
            parts = [
                state if self.initial_state else np.zeros((len(weights), n), np.float32),
                self._state_limits(bounds),
                layer_cells(drive, v[:, :, inputs] if self.bias else None),
                layer_cells(t.transpose(0, 2, 1), None),
            ]
            return np.concatenate(parts, axis=1)

        scaling = interface.scales_and_shifts(self.normalize_to) if self.normalize_to else []
        return Network(
            program=Program(
                kind=int(Kind.CTRNN),
                activation=int(ACTIVATIONS[self.activation]),
                first_output=inputs + 2 * n,
                sizes=np.array([inputs, n, outputs, self.inplace], np.int64),
                constants=np.array([self.delta_t, self.noise, *scaling], np.float32),
                controls=interface.control_table(Rule.TANH),
            ),
            num_params=int(ends[-1]),
            cells=cells,
            signals=inputs + 2 * n + outputs,
            memory=n,
            draws=n if np.float32(self.noise) else 0,
            unpack=unpack,
        )

    def _state_limits(self, genes: Matrix) -> Matrix:
        """`(candidates, 2 * neurons)`: the lower limits, then the upper."""
        limits = np.empty((len(genes), 2, self.neurons), np.float32)
        if self.bounds == "fixed":
            limits[:, 0], limits[:, 1] = self.clip_min, self.clip_max
        else:
            sizes = np.abs(genes).reshape(len(genes), 2, -1)
            limits[:] = sizes.min(axis=2, keepdims=True) if self.bounds == "legacy" else sizes
            limits[:, 0] *= -1
        return limits.reshape(len(genes), -1)
