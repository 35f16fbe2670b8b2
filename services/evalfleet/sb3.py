"""Evaluation beside Stable-Baselines3's `learn()`. The only module that imports it."""

import json
import pickle
import re
from typing import Any

from evalfleet.analysis import info
from evalfleet.client import Fleet
from evalfleet.importers.files import File, reading
from evalfleet.importers.sb3 import DATA_FIELDS, convert_live
from evalfleet.spec import checks, errors
from evalfleet.spec.agent import TrainedAgent
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix
from evalfleet.training import BackgroundScorer, Evaluation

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


def snapshot(model: BaseAlgorithm) -> tuple[Policy, Matrix]:
    """What `load_sb3` would give if the model and its `VecNormalize` were saved now."""
    fields = {name: getattr(model, name) for name in DATA_FIELDS if hasattr(model, name)}
    tensors = {name: tensor.cpu().numpy() for name, tensor in model.policy.state_dict().items()}
    normalizer = model.get_vec_normalize_env()
    statistics = None if normalizer is None else pickle.dumps(normalizer)
    with reading(type(model).__name__, "a Stable-Baselines3 model"):
        return convert_live(json.loads(data_to_json(fields)), tensors, statistics)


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
        backlog: The most versions that are being scored at once, as `BackgroundScorer` has it.
            The default is no limit.
        options: Those of `Fleet.submit`, such as `supersede`, `info` and `max_steps`. Each value
            of `info` is logged as its mean. Where that leaves out episodes with no value,
            `NAME_episodes` says how many it is over.

    Attributes:
        evaluations: In order of step.
        skipped: The step and the reason, for each version that will have no score.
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
        backlog: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self._every = checks.integer("every", every, 1, 2**63)
        self._info = options.get("info") or {}
        self._submitted_step: int | None = None
        self._scorer = BackgroundScorer(
            fleet,
            env,
            name,
            episodes=episodes,
            seed=seed,
            backlog=backlog,
            final_episodes=final_episodes,
            keep_last=keep_last,
            best_model_path=best_model_path,
            **options,
        )
        self.evaluations: list[Evaluation] = self._scorer.evaluations
        self.skipped: list[tuple[int, str]] = self._scorer.skipped
        self.best: Evaluation | None = None
        self.final: Evaluation | None = None

    def _on_rollout_start(self) -> None:
        # Weights change only between rollouts, so this is the step that they come from.
        last = self._submitted_step
        if last is None or self.model.num_timesteps // self._every != last // self._every:
            self._submit()

    def _on_step(self) -> bool:
        self._log_new()
        return True

    def _on_training_end(self) -> None:
        if self.model.num_timesteps != self._submitted_step:
            self._submit()
        try:
            self.final = self._scorer.finish()
        finally:
            self._log_new()
        if self.final:
            self._log("final", self.final)

    def _submit(self) -> None:
        self._submitted_step = int(self.model.num_timesteps)
        policy, weights = snapshot(self.model)
        # As an agent, so that an Atari game gets its usual wrappers.
        self._scorer.submit(self._submitted_step, TrainedAgent(policy=policy, weights=weights))
        self._log_new()

    def _log_new(self) -> None:
        for evaluation in self._scorer.poll():
            self.best = self._scorer.best
            self._log("eval", evaluation)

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
        for key, column in info.columns(result.info, self._info).items():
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
