"""Scores checkpoints while training goes on."""

import collections
from concurrent import futures
from typing import Any, Self, Unpack

from evalfleet.analysis.statistics import summarize
from evalfleet.client import Fleet
from evalfleet.client.job import warn
from evalfleet.client.request import AnyPolicy, Env
from evalfleet.importers import save_model
from evalfleet.importers.files import File
from evalfleet.spec import checks, errors
from evalfleet.spec.agent import TrainedAgent
from evalfleet.spec.options import Options
from evalfleet.spec.result import EvaluationError
from evalfleet.training.background import BackgroundJob, cancel_all
from evalfleet.training.evaluation import Evaluation
from evalfleet.training.plan import Checkpoint, Plan

# These cost one point of the curve, and are no reason to lose a training run.
_PASSING_FAULTS = (
    errors.DeadlineExceededError,
    EvaluationError,
    errors.FleetFullError,
    errors.JobCancelledError,
    errors.JobNotFoundError,
    errors.ModelNotFoundError,
    errors.UnavailableError,
)


class BackgroundScorer:
    """Scores a policy at steps of its training, without making the training wait.

    Use it from one thread, in a `with` block. The block ends with `finish`, or with `cancel` if
    it raised.

    Args:
        env: What `Fleet.evaluate` takes.
        name: If given, each checkpoint is published as the next version of this model.
        backlog: The most checkpoints that are being scored at once, or None for no limit. Beyond
            that only the newest waits, and one that it replaces is skipped.
        final_episodes: For the last scoring of the best checkpoint, on fresh seeds. The default
            is ten times `episodes`; 0 skips it.
        keep_last: How many versions the fleet keeps. The default is all.
        best_model_path: A safetensors file that always holds the best checkpoint so far.
        options: Those of `Fleet.submit`. Every checkpoint meets the same `episodes`, which are
            100 by default.

    Attributes:
        evaluations: In the order of `submit`.
        skipped: The step and the reason, for each checkpoint that will have no score.
        best: The first with the highest mean.
        best_agent: A copy of its policy, which a fleet takes as it takes any agent.
        best_state: A copy of the `state` that came with it.
        final: The best checkpoint on the fresh seeds, after `finish`.
    """

    def __init__(
        self,
        fleet: Fleet,
        env: Env,
        name: str | None = None,
        *,
        backlog: int | None = 16,
        final_episodes: int | None = None,
        keep_last: int | None = None,
        best_model_path: File | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._plan = Plan(fleet, env, name, final_episodes, keep_last, best_model_path, options)
        self._backlog = backlog if backlog is None else checks.integer("backlog", backlog, 1, 2**63)
        self._running: collections.deque[BackgroundJob] = collections.deque()
        self._waiting: Checkpoint | None = None
        self._best_checkpoint: Checkpoint
        self._polled, self._has_fallen_behind = 0, False
        self.evaluations: list[Evaluation] = []
        self.skipped: list[tuple[int, str]] = []
        self.best: Evaluation | None = None
        self.best_agent: TrainedAgent | None = None
        self.best_state: Any = None
        self.final: Evaluation | None = None

    def submit(
        self, step: int, policy: AnyPolicy, weights: Any = None, *, state: Any = None
    ) -> None:
        """Copy the policy and its weights as they are now, and score the copy in the background.

        Args:
            policy, weights: One candidate, in any form that `Fleet.evaluate` takes.
            state: What you want back as `best_state` if this checkpoint is the best, such as a
                module's `state_dict()`. It is copied, and never sent.

        Raises:
            InvalidJobError: An argument is wrong, or an earlier checkpoint's job could not run.
        """
        new = self._plan.checkpoint(step, policy, weights, state)
        self._advance()
        if self._waiting:
            reason = f"scoring fell behind training, past backlog={self._backlog} (see `skipped`)"
            self._skip(self._waiting.step, reason, quietly=self._has_fallen_behind)
            self._has_fallen_behind = True
        self._waiting = new
        self._advance()

    def poll(self) -> list[Evaluation]:
        """The scores that have come since the last `poll`, in order. It never waits.

        Raises:
            InvalidJobError: A checkpoint's job could not run.
        """
        self._advance()
        new, self._polled = self.evaluations[self._polled :], len(self.evaluations)
        return new

    def finish(self) -> Evaluation | None:
        """Wait for the remaining scores, score the best again on fresh seeds, and give `final`.

        The best of many scores is partly luck, so `final` is the one to report. Ctrl-C cancels
        what is left. More checkpoints may be submitted afterwards.
        """
        try:
            self._start_waiting()
            for job in list(self._running)[:-1]:  # Or each would wait out an outage in turn.
                job.is_optional = True
            while self._running:
                futures.wait([self._running[0].evaluation])
                self._advance()
        finally:
            self.cancel()
        if self.best and self._plan.fresh_seeds and not self.final:
            self._score_again(self.best, self._best_checkpoint.options | self._plan.fresh_seeds)
        return self.final

    def cancel(self) -> None:
        """Give up the checkpoints that have no score yet. They are listed in `skipped`."""
        jobs, self._running = self._running, collections.deque()
        ended = [job.evaluation.done() and not job.evaluation.exception() for job in jobs]
        cancel_all(jobs)
        for job, has_score in zip(jobs, ended, strict=True):
            if has_score:
                self._record(job)
            else:
                self._skip(job.checkpoint.step, "it was cancelled", quietly=True)
        if self._waiting:
            self._skip(self._waiting.step, "it was cancelled", quietly=True)
            self._waiting = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            self.cancel()
        else:
            self.finish()

    def _advance(self) -> None:
        while self._running and self._running[0].evaluation.done():
            self._record(self._running.popleft())
        if self._backlog is None or len(self._running) < self._backlog:
            self._start_waiting()

    def _start_waiting(self) -> None:
        if self._waiting:
            job = BackgroundJob(self._plan, self._waiting)
            job.start(after=self._running[-1] if self._running else None)
            self._running.append(job)
            self._waiting = None

    def _record(self, job: BackgroundJob) -> None:
        step, agent = job.checkpoint.step, job.checkpoint.agent
        try:
            evaluation = job.evaluation.result()
        except _PASSING_FAULTS as error:
            return self._skip(step, str(error), isinstance(error, errors.JobCancelledError))
        self.evaluations.append(evaluation)
        if self.best is None or evaluation.summary.mean > self.best.summary.mean:
            self.best, self.best_agent, self.best_state = evaluation, agent, job.checkpoint.state
            self._best_checkpoint, self.final = job.checkpoint, None
            if self._plan.best_path:
                save_model(self._plan.best_path, agent.policy, agent.weights, agent.metadata)

    def _score_again(self, best: Evaluation, options: Options) -> None:
        # By its weights: the version may have been pruned, and its curve keeps to one set of seeds.
        fleet, agent = self._plan.fleet, self._best_checkpoint.agent
        try:
            result = fleet.evaluate(self._plan.env, agent.policy, agent.weights, **options)
        except _PASSING_FAULTS as error:
            return self._warn(best.step, f"{error} (on the fresh seeds)")
        self.final = Evaluation(best.version, best.step, summarize(result.returns), result)

    def _skip(self, step: int, reason: str, quietly: bool) -> None:
        self.skipped.append((step, reason))
        if not quietly:
            self._warn(step, reason)

    def _warn(self, step: int, reason: str) -> None:
        warn([f"{self._plan.name or 'the policy'} has no score for step {step}: {reason}"])
