"""Evaluation beside Stable-Baselines3's `learn()`. The only module that imports it."""

import collections
import json
import pickle
import re
import threading
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evalfleet.analysis import info
from evalfleet.analysis.statistics import Summary, summarize
from evalfleet.client import Fleet, Job
from evalfleet.importers import save_model
from evalfleet.importers.files import File, as_path, reading
from evalfleet.importers.sb3.actor import convert
from evalfleet.importers.sb3.vecnormalize import normalized
from evalfleet.spec import checks, errors, limits
from evalfleet.spec.policy import Policy
from evalfleet.spec.result import EvaluationError, Result
from evalfleet.spec.weights import Matrix

try:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.save_util import data_to_json
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"evalfleet.sb3 needs the 'sb3' extra. {errors.how_to_install('sb3')}",
        name=error.name,
    ) from error

__all__ = ["EvalCallback", "Evaluation", "snapshot"]

# These cost one point of the curve, and are no reason to lose a training run.
_PASSING_FAULTS = (
    errors.DeadlineExceededError,
    EvaluationError,
    errors.FleetFullError,
    errors.JobNotFoundError,
    errors.ModelNotFoundError,
    errors.UnavailableError,
)
_RESERVED_OPTIONS = ("seeds", "steps", "until_stopped", "failure_fitness")


def snapshot(model: BaseAlgorithm) -> tuple[Policy, Matrix]:
    """What `load_sb3` would give if the model and its `VecNormalize` were saved now."""
    fields = ("policy_class", "policy_kwargs", "observation_space", "action_space")
    data = json.loads(data_to_json({name: getattr(model, name) for name in fields}))
    network = getattr(model.policy, "_orig_mod", model.policy)  # Inside `torch.compile`
    tensors = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    with reading(type(model).__name__, "a Stable-Baselines3 model"):
        policy, weights, inputs = convert(data, tensors)
        if (statistics := model.get_vec_normalize_env()) is not None:
            policy = normalized(policy, inputs, pickle.dumps(statistics))
    return policy, weights


@dataclass(frozen=True)
class Evaluation:
    """A version's score. `step` is the training step that its weights came from."""

    version: int
    step: int
    summary: Summary
    result: Result = field(repr=False)


class _Pending(NamedTuple):
    version: int
    step: int
    model: tuple[Policy, Matrix]
    job: Job
    ended: threading.Event


class EvalCallback(BaseCallback):
    """Publishes the agent as it learns, and scores each version while training goes on.

    When training ends, the best version is scored again on fresh seeds, since the best of many
    scores is partly luck.

    Args:
        env: The id of the environment to score on.
        name: The model's name.
        every: The training steps between versions, counted over all environments.
        episodes, seed: Every version meets the same episodes.
        final_episodes: For the last scoring. The default is ten times `episodes`; 0 skips it.
        keep_last: How many versions the fleet keeps. The default is all.
        best_model_path: A safetensors file that always holds the best version so far.
        options: Those of `Fleet.submit`, such as `supersede`, `info` and `max_steps`. Each value
            of `info` is logged as its mean. Where that leaves out episodes with no value,
            `NAME_episodes` says how many it is over.

    Attributes:
        evaluations: In order of step.
        best: The first with the highest mean.
        final: The best version on the fresh seeds.
    """

    def __init__(
        self,
        fleet: Fleet,
        env: str,
        name: str,
        *,
        every: int = 10_000,
        episodes: int = 100,
        seed: int = 0,
        final_episodes: int | None = None,
        keep_last: int | None = None,
        best_model_path: File | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        for option in _RESERVED_OPTIONS:
            if option in options:
                raise checks.invalid(
                    option, "none, as versions meet equal episodes", options[option]
                )
        self._fleet, self._env, self._name, self._keep_last = fleet, env, name, keep_last
        self._every = checks.integer("every", every, 1, 2**63)
        self._episodes = checks.integer("episodes", episodes, 1, limits.EPISODES)
        self._seed = checks.integer("seed", seed, 0, limits.SEED - 1)
        final_episodes = 10 * self._episodes if final_episodes is None else final_episodes
        self._final_episodes = checks.integer("final_episodes", final_episodes, 0, limits.EPISODES)
        self._best_path = as_path("best_model_path", best_model_path) if best_model_path else None
        self._options = options
        self._pending: collections.deque[_Pending] = collections.deque()
        self._published_step: int | None = None
        self._best_model: tuple[Policy, Matrix]
        self.evaluations: list[Evaluation] = []
        self.best: Evaluation | None = None
        self.final: Evaluation | None = None

    def _on_training_start(self) -> None:
        if self._best_path:
            self._best_path.parent.mkdir(parents=True, exist_ok=True)

    def _on_rollout_start(self) -> None:
        # Weights change only between rollouts, so this is the step that they come from.
        last = self._published_step
        if last is None or self.model.num_timesteps // self._every != last // self._every:
            self._publish()

    def _on_step(self) -> bool:
        while self._pending and self._pending[0].ended.is_set():
            self._gather(self._pending.popleft())
        return True

    def _on_training_end(self) -> None:
        if self.model.num_timesteps != self._published_step:
            self._publish()
        while self._pending:
            self._gather(self._pending.popleft())
        if self.best and self._final_episodes:
            self._score_again(self.best)

    def _publish(self) -> None:
        step = self._published_step = int(self.model.num_timesteps)
        model = snapshot(self.model)
        try:
            version = self._fleet.publish(
                self._name, *model, metadata={"step": step}, keep_last=self._keep_last
            )
            job = self._fleet.submit(
                self._env,
                f"{self._name}@{version}",
                episodes=self._episodes,
                seed=self._seed,
                **self._options,
            )
        except _PASSING_FAULTS as error:
            return self._warn(step, error)
        ended = threading.Event()
        job.add_done_callback(lambda _: ended.set())
        self._pending.append(_Pending(version, step, model, job, ended))

    def _gather(self, pending: _Pending) -> None:
        try:
            result = pending.job.result(progress=False)
        except errors.JobCancelledError:
            return
        except _PASSING_FAULTS as error:
            return self._warn(pending.step, error)
        evaluation = Evaluation(pending.version, pending.step, summarize(result.returns), result)
        self.evaluations.append(evaluation)
        self._log("eval", evaluation)
        if self.best is None or evaluation.summary.mean > self.best.summary.mean:
            self.best, self._best_model = evaluation, pending.model
            if self._best_path:
                save_model(self._best_path, *pending.model, {"step": pending.step})

    def _score_again(self, best: Evaluation) -> None:
        # By its weights: the version may have been pruned, and its curve keeps to one set of seeds.
        options = {name: value for name, value in self._options.items() if name != "supersede"}
        options.update(episodes=self._final_episodes, seed=self._seed + 1)
        try:
            result = self._fleet.evaluate(self._env, *self._best_model, **options)
        except _PASSING_FAULTS as error:
            return self._warn(best.step, error)
        self.final = Evaluation(best.version, best.step, summarize(result.returns), result)
        self._log("final", self.final)

    def _log(self, section: str, evaluation: Evaluation) -> None:
        summary, result = evaluation.summary, evaluation.result
        values = {
            "version": evaluation.version,
            "mean_reward": summary.mean,
            "mean_reward_low": summary.mean_low,
            "mean_reward_high": summary.mean_high,
            "std_reward": summary.std,
            "iqm_reward": summary.iqm,
            "mean_ep_length": float(result.lengths.mean()),
        }
        for key, column in info.columns(result.info, self._options.get("info") or {}).items():
            name, given = re.sub(r"^is_success(?=$|[:\[])", "success_rate", key), info.given(column)
            if len(given):
                values[name] = float(given.mean())
            if len(given) < len(column):
                values[f"{name}_episodes"] = len(given)
        # A logger of its own, or what training has recorded would be written at this older step.
        logger = Logger(self.logger.dir, self.logger.output_formats)
        logger.set_level(self.logger.level)
        for name, value in values.items():
            logger.record(f"{section}/{name}", value)
        logger.record("time/total_timesteps", evaluation.step, exclude="tensorboard")
        logger.dump(evaluation.step)

    def _warn(self, step: int, error: Exception) -> None:
        message = f"{self._name} has no score for step {step}: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
