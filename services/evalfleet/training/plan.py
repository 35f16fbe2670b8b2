"""A scorer's settings, and the copy that it takes of a policy at each step."""

import copy
from dataclasses import dataclass
from typing import Any, cast

from evalfleet.client import Fleet
from evalfleet.client import weights as given
from evalfleet.client.request import AnyPolicy, Env, as_agent
from evalfleet.importers.files import File, as_path
from evalfleet.policies import MLP
from evalfleet.spec import checks, limits, models
from evalfleet.spec.agent import TrainedAgent, as_noted
from evalfleet.spec.options import EPISODE_OPTIONS, JobSpec, Options
from evalfleet.spec.weights import Matrix

_RESERVED_OPTIONS = ("seeds", "steps", "until_stopped", "failure_fitness")


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A job that is ready to send, and that shares nothing with the learner."""

    step: int
    spec: JobSpec
    weights: Matrix
    agent: TrainedAgent
    options: Options
    state: Any


class Plan:
    """How each checkpoint is scored and kept. It is checked now, and not when training ends.

    Attributes:
        fresh_seeds: The options that differ for the best checkpoint's last scoring, if it has one.
    """

    def __init__(
        self,
        fleet: Fleet,
        env: Env,
        name: str | None,
        final_episodes: int | None,
        keep_last: int | None,
        best_model_path: File | None,
        options: Options,
    ) -> None:
        self.fleet, self.env, self.keep_last = fleet, env, keep_last
        self.name = None if name is None else models.checked_name(name)
        self.best_path = as_path("best_model_path", best_model_path) if best_model_path else None
        if keep_last is not None:
            checks.integer("keep_last", keep_last, 1, models.MOST_VERSIONS)
        for field, value in (("keep_last", keep_last), ("supersede", options.get("supersede"))):
            if value and not name:
                raise checks.invalid(field, "it with a name, since it concerns versions", value)
        self._options = _with_equal_episodes(options)
        self.fresh_seeds = _fresh_seeds(self._options, final_episodes)
        for change in (Options(), self.fresh_seeds or Options()):
            fleet._call(env, MLP(), None, self._options | change).spec()

    def checkpoint(self, step: int, policy: AnyPolicy, weights: Any, state: Any) -> Checkpoint:
        step = checks.integer("step", step, 0, 2**63)
        if isinstance(policy := as_agent(policy), str) and weights is None:
            model = self.fleet.models.fetch(policy)  # Now, since "name@latest" may move.
            policy, weights = model.policy, model.weights
        call = self.fleet._call(self.env, policy, weights, self._options)
        spec = call.spec()
        matrix, has_row = given.matrix(spec.policy, call.weights), spec.policy.takes_weights()
        if len(matrix) != 1:
            raise checks.invalid("weights" if has_row else "policy", "one candidate", len(matrix))
        if any(leaf.code() for leaf in spec.policy.leaves()):
            self._check_that_nothing_is_stored()
        if self.best_path:
            self.best_path.parent.mkdir(parents=True, exist_ok=True)
        env = self.env if isinstance(self.env, str) else None
        options = {key: value for key, value in call.options.items() if key in EPISODE_OPTIONS}
        noted = as_noted(options) if env else {}
        agent = TrainedAgent(
            env=env,
            policy=spec.policy,
            weights=cast(Matrix, matrix[0] if has_row else None),
            options=options,
            metadata={"step": step} | ({"env": env, "options": noted} if noted else {}),
        )
        return Checkpoint(step, spec, matrix, agent, call.options, copy.deepcopy(state))

    def _check_that_nothing_is_stored(self) -> None:
        for field, value in (("name", self.name), ("best_model_path", self.best_path)):
            if value:
                expected = (
                    "none for a policy of your own code, which no version or model file holds "
                    "(submit's `state` keeps the best)"
                )
                raise checks.invalid(field, expected, str(value))


def _with_equal_episodes(options: Options) -> Options:
    chosen: Any = {name: value for name, value in options.items() if value is not None}
    for name in _RESERVED_OPTIONS:
        if name in chosen:
            raise checks.invalid(name, "none, as versions meet equal episodes", chosen[name])
    episodes = checks.integer("episodes", chosen.get("episodes", 100), 1, limits.EPISODES)
    seed = checks.integer("seed", chosen.get("seed", 0), 0, limits.SEED - 1)
    return options | Options(episodes=episodes, seed=seed)


def _fresh_seeds(options: Any, episodes: int | None) -> Options | None:
    episodes = 10 * options["episodes"] if episodes is None else episodes
    if not checks.integer("final_episodes", episodes, 0, limits.EPISODES):
        return None
    return Options(episodes=episodes, seed=options["seed"] + 1, supersede=False)
