"""Applies a policy's wrappers, and a job's way of acting, to an environment's interface."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.policies.interface import Control, Interface, Rule
from evalfleet.policies.origin import Origin
from evalfleet.policies.own import Pickled
from evalfleet.policies.wrappers import Contextual, Gaussian, Normalized, find, innermost
from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.options import Setup
from evalfleet.spec.policy import Policy

# Rows of the mean, the deviation and the clipping limit, with a column an input. Or no columns.
Statistics = NDArray[np.float64]

NO_SPREAD = (
    "actions: 'sampled' expected a spread for the Box actions, but the policy has none. Wrap it in "
    "evalfleet.Gaussian"
)


def statistics(policy: Policy, inputs: int) -> Statistics:
    if not (normalized := find(policy, Normalized)):
        return np.empty((3, 0))
    if len(normalized.mean) != inputs:
        raise checks.invalid("policy.mean", f"{inputs} values, one an input", len(normalized.mean))
    deviation = np.sqrt(np.array(normalized.var) + normalized.epsilon)
    return np.array([normalized.mean, deviation, np.full(inputs, normalized.clip)])


def normalizer(table: Statistics) -> Callable[[Any], Any]:
    """In float64, as training did it."""
    if not table.size:
        return lambda values: values
    mean, deviation, high = table
    low = -high
    return lambda values: np.minimum(np.maximum((values - mean) / deviation, low), high)


def context_size(policy: Policy) -> int:
    contextual = find(policy, Contextual)
    return contextual.size if contextual else 0


def policy_interface(policy: Policy, interface: Interface, setup: Setup) -> Interface:
    """The interface that the innermost policy is built for."""
    if find(policy, Normalized):
        unbounded = np.full(interface.inputs, np.inf)
        interface = replace(interface, low=-unbounded, high=unbounded, pixels=False)
    if size := context_size(policy):
        interface = replace(
            interface,
            low=np.append(interface.low, [-np.inf] * size),
            high=np.append(interface.high, [np.inf] * size),
            shape=(interface.inputs + size,),
            pixels=False,
        )
    # The user's own `predict()` may know its spread.
    needs_spread = not isinstance(innermost(policy), Pickled)
    return _exploring(interface, find(policy, Gaussian), setup, needs_spread)


def way_of_acting(policy: Policy, origin: Origin, setup: Setup) -> Setup:
    """`actions="sampled"` means what it does in the agent's own program."""
    if setup.actions != "sampled" or find(policy, Gaussian):
        return setup
    if origin.state_dependent_noise:
        raise InvalidJobError(
            "actions: 'sampled' expected a Gaussian spread, got an agent with gSDE, whose noise "
            "depends on a matrix that its file does not hold. Pass the Stable-Baselines3 model "
            "itself as the policy"
        )
    if (rate := origin.exploration_rate) is None:
        return setup
    return replace(setup, actions="greedy", epsilon=rate + setup.epsilon * (1 - rate))


def _exploring(
    interface: Interface, gaussian: Gaussian | None, setup: Setup, needs_spread: bool
) -> Interface:
    controls = list(interface.controls)
    reals = [place for place, control in enumerate(controls) if control.rule == Rule.CLIP]
    if gaussian and gaussian.log_std and len(gaussian.log_std) != len(reals):
        expected = f"{len(reals)} values, one a real action"
        raise checks.invalid("policy.log_std", expected, len(gaussian.log_std))
    if setup.actions == "sampled":
        if reals and not gaussian:
            if needs_spread:
                raise InvalidJobError(NO_SPREAD)
            interface = replace(interface, lacks_spread=True)
        controls = [control._replace(spread=1.0) for control in controls]
        for k, place in enumerate(reals if gaussian else ()):
            if gaussian and gaussian.log_std:
                controls[place] = controls[place]._replace(spread=math.exp(gaussian.log_std[k]))
            else:
                controls[place] = controls[place]._replace(log_std_at=interface.outputs + k)
    if setup.epsilon:
        controls = [_with_epsilon(control, setup.epsilon) for control in controls]
    extra = len(reals) if gaussian and not gaussian.log_std else 0
    return replace(interface, controls=tuple(controls), extra_outputs=extra)


def _with_epsilon(control: Control, epsilon: float) -> Control:
    if not control.is_bounded:
        raise checks.invalid("epsilon", "bounded actions to draw from", (control.low, control.high))
    return control._replace(epsilon=epsilon)
