"""How a generation is scored: the piece of a run that stands between optimiser and fleet."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet import Atari, Fleet
from evalfleet.client.request import Env
from evalfleet.evolve.contender import Contender as Contender
from evalfleet.evolve.optimiser import Fitness, Optimiser, State
from evalfleet.spec import plain_json
from evalfleet.spec.environment import checked_wrappers
from evalfleet.spec.options import EPISODE_OPTIONS
from evalfleet.spec.policy import Policy


@dataclass(frozen=True)
class Scores:
    """One generation's outcome.

    Attributes:
        fitness: `(candidates,)`, for the log and the hall of fame.
        steps: How many the environments took.
        contender: Builds the candidate at an index. It is called before `tell`, for a few.
        merit: What the optimiser is told, if not `fitness`.
        eligible: `(candidates,)`, which may be the log's best and enter the hall, if not all.
        fallback: Why a faster engine did not apply, as in `Result`.
        measures: `(candidates, n)`, the behaviour's mean over the episodes, if one was recorded.
    """

    fitness: Fitness
    steps: int
    contender: Callable[[int], Contender]
    merit: Fitness | None = None
    eligible: NDArray[np.bool_] | None = None
    fallback: str | None = None
    measures: NDArray[np.float64] | None = None


class Scoring(ABC):
    """Scores generations, and the finalists after the last.

    Args:
        options: Those of `Fleet.evaluate` that hold for every episode, such as `env_kwargs`.
    """

    def __init__(self, fleet: Fleet, env: Env, policy: Policy, options: Mapping[str, Any]) -> None:
        self.fleet, self.env, self.policy, self.options = fleet, env, policy, dict(options)

    @abstractmethod
    def score(self, candidates: Any, seed: int) -> Scores:
        """Score what the optimiser's `ask` gave.

        `seed` is the generation's own, for the `seed` option of its jobs. The final test meets
        none of the episodes' seeds that it leads to.
        """

    def finalists(self, optimiser: Optimiser) -> dict[str, Contender]:
        """Who takes the final test beside the hall of fame, by name. `tell` has been called."""
        return {name: Contender(self.policy, row) for name, row in optimiser.favourites().items()}

    def test(self, finalists: Sequence[Contender], episodes: int, seed: int) -> NDArray[np.float64]:
        """The returns, `(finalists, episodes)`, as `evalfleet evaluate` would find them."""
        returns = []
        for (policy, agent), alike in groupby(finalists, lambda one: (one.policy, one.agent)):
            rows = np.stack([finalist.weights for finalist in alike])
            result = self.fleet.evaluate(
                self.env, policy, rows, episodes=episodes, seed=seed, **self.options
            )
            returns.append(result.agent_returns[agent] if agent else result.returns)
        return np.concatenate(returns)

    @property
    def conditions(self) -> dict[str, Any]:
        """What a model file notes, for `evalfleet replay`."""
        options = {name: self.options[name] for name in EPISODE_OPTIONS if name in self.options}
        if isinstance(options.get("atari"), Atari):
            options["atari"] = asdict(options["atari"])
        if wrappers := options.get("wrappers"):
            options["wrappers"] = [one.plain() for one in checked_wrappers("wrappers", wrappers)]
        if reset := options.get("reset_options"):
            options["reset_options"] = json.loads(plain_json.to_json("", reset, exact=True))
        if callable(self.env):  # No file holds code, and its arguments may be code too.
            options.pop("env_kwargs", None)
            return {"options": options}
        return {"env": self.env, "options": options}

    def state(self) -> State:
        """What it carries from one generation to the next, as plain data."""
        return {}

    def restore(self, state: State) -> None:  # noqa: B027
        """Go on from a `state`."""
