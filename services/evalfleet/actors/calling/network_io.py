"""What surrounds a network that is called: its inputs, and how its outputs become an action."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from evalfleet.actors.actor import Noise
from evalfleet.actors.calling.actions import checker
from evalfleet.actors.calling.actor import Act, AgentSpaces, BadAction
from evalfleet.actors.kernels.act import decide_one, explore_one
from evalfleet.actors.kernels.controls import is_plain
from evalfleet.actors.sizing import SizedPolicy
from evalfleet.policies.interface import EPSILON, OUTPUTS, SPREAD
from evalfleet.policies.preprocessing import NO_SPREAD, normalizer
from evalfleet.spec.report import NOT_A_NUMBER
from evalfleet.spec.weights import Matrix


class NetworkIO:
    """A network's outputs are treated as an MLP's, unless they are integers.

    Attributes:
        is_preprocessed: Whether the policy is normalised or has a context.
        check: Gives an action back, or raises BadAction.
    """

    def __init__(self, sized: SizedPolicy, spaces: AgentSpaces) -> None:
        self.sized, self.spaces, self.check = sized, spaces, checker(spaces.action)
        self.is_preprocessed = bool(sized.context or sized.statistics.size)

    def inputs(self, row: Matrix) -> Callable[[Any], Any]:
        """From an observation to the inputs, in the shape of the policy's interface."""
        sized, flatten = self.sized, self.spaces.flatten
        sized.interface.check_flat()
        shape = sized.interface.shape
        if not self.is_preprocessed:
            is_box = isinstance(self.spaces.observation, spaces.Box)

            def plain(observation: Any) -> Any:
                if is_box and type(observation) is np.ndarray and observation.shape == shape:
                    return observation
                return flatten(observation).reshape(shape)

            return plain
        normalize, context = normalizer(sized.statistics), row[len(row) - sized.context :]
        return lambda seen: np.hstack([normalize(flatten(seen)), context], dtype="f4").reshape(
            shape
        )

    def misfit(self, values: Any) -> str:
        """Why outputs of this type and size cannot give an action. Empty if they can."""
        table, size, kind = self._controls, self.sized.interface.outputs, values.dtype.kind
        if kind not in "fbiu" or values.size != (size if kind == "f" else len(table)):
            expected = f"{size} floats or {len(table)} integers for {self.spaces.action}"
            return f"the policy's outputs: expected {expected}, got {values.size} of {values.dtype}"
        if kind != "f" and table[:, SPREAD].any():
            return "actions: 'sampled' expected outputs to draw from, got an integer action"
        return NO_SPREAD if self.sized.interface.lacks_spread else ""

    def actions(self, noise: Noise) -> Callable[[Any], Any]:
        """From an array of outputs to the action."""
        table, interface, decode = self._controls, self.sized.interface, self.spaces.decode
        outputs, actions = np.zeros(interface.outputs, np.float32), np.zeros((len(table), 1))
        choices = self._choices
        decide = None if choices else decide_one.function
        usual_size = -1 if interface.lacks_spread else interface.outputs

        def action_of(values: Any) -> Any:
            if values.size != usual_size or values.dtype.kind != "f":
                return self._given_action(values, noise)
            if decide is None:  # In the outputs' own precision, so that near ones do not tie.
                if math.isnan(values.item(best := values.argmax())):
                    raise BadAction(NOT_A_NUMBER)
                return choices[best]
            outputs[:] = values.ravel()
            if decide(table, outputs, noise, actions):
                raise BadAction(NOT_A_NUMBER)
            return decode(actions.T)[0]

        return action_of

    def exploring(self, act: Act, noise: Noise) -> Act:
        """With the job's `epsilon`, for a policy that gives actions itself."""
        if not (self.sized.interface.controls and self.sized.interface.controls[0].epsilon):
            return act
        return lambda observation: self._explored(act(observation), noise)

    @cached_property
    def _controls(self) -> Any:
        self.sized.interface.check_flat()
        return self.sized.interface.control_table(
            OUTPUTS[getattr(self.sized.policy, "output", "clip")]
        )

    @cached_property
    def _choices(self) -> list[Any]:
        """Each action of a Discrete, if the largest output is all that decides."""
        space = self.spaces.action
        if not isinstance(space, spaces.Discrete) or not is_plain(self._controls):
            return []
        return list(self.spaces.decode(space.start + np.arange(float(space.n))[:, None]))

    def _given_action(self, values: Any, noise: Noise) -> Any:
        if misfit := self.misfit(values):
            raise BadAction(misfit)
        action = self.check(self.spaces.decode(values.reshape(1, -1).astype(np.float64))[0])
        return self._explored(action, noise) if self._controls[0, EPSILON] else action

    def _explored(self, action: Any, noise: Noise) -> Any:
        drawn = np.full((len(self._controls), 1), np.inf)
        explore_one(self._controls, drawn, noise)
        return action if drawn[0, 0] == np.inf else self.spaces.decode(drawn.T)[0]
