"""What the loop needs of a policy that it calls."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfleet.actors.actor import Noise
from evalfleet.spec.weights import Matrix

# From an observation to an action, for one episode.
Act = Callable[[Any], Any]


class AgentSpaces(NamedTuple):
    """An agent's spaces, with `envs.spaces`' ways to and from their flat forms."""

    observation: Any
    action: Any
    flatten: Callable[[Any], Any]
    decode: Callable[[NDArray[np.float64]], Any]


class BadAction(Exception):
    """The policy's answer is no action. The message is the cause of the episode's failure."""


def cannot_sample(got: str) -> BadAction:
    expected = "a network, or a predict() as Stable-Baselines3's"
    return BadAction(f"actions: 'sampled' expected {expected}, got {got}")


def layer_with(env: Any, attribute: str) -> Any:
    """The outermost wrapper that has it, or the environment itself, or None."""
    while not hasattr(env, attribute) and hasattr(env, "env"):
        env = env.env
    return env if hasattr(env, attribute) else None


class CallingActor(ABC):
    @abstractmethod
    def prepare(self, row: Matrix) -> None:
        """Do what is slow only the first time. It comes before the generators are seeded."""

    @abstractmethod
    def begin(self, row: Matrix, noise: Noise, env: Any) -> Act:
        """A fresh copy of the row's policy. It draws from `noise`, which it changes in place."""

    def finish(self) -> None:  # noqa: B027
        """At the end of a batch. This and `prepare` may raise PlayAgain."""
