"""Turns checkpoints into rows, several at a time."""

import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from typing import Any

from evalfleet.client import Fleet, Job
from evalfleet.client.interrupts import cancel_briefly
from evalfleet.importers import load
from evalfleet.importers.sb3.archive import MissingStatistics
from evalfleet.spec.agent import TrainedAgent, as_noted
from evalfleet.spec.errors import (
    AccessDeniedError,
    CheckpointError,
    EvalfleetError,
    FleetFullError,
    JobCancelledError,
    UnavailableError,
    describe,
)
from evalfleet.spec.options import JobSpec
from evalfleet.spec.result import EvaluationError
from evalfleet.study import conditions
from evalfleet.study.discovery import Checkpoint
from evalfleet.study.folder import Folder
from evalfleet.study.rows import Episodes, Row

# A worker keeps eight setups ready, and more jobs at once would have it build them over and over.
FEWEST_AT_ONCE, MOST_AT_ONCE = 6, 256
RANDOM_EPISODES = 20
# These end the study. Any other error is one agent's.
_OF_THE_FLEET = (UnavailableError, AccessDeniedError, FleetFullError)


class Scorer:
    """Scores on `fleet`, unless `folder` has kept the score.

    Args:
        options: Those of every job. They override an agent's own.
        env: For a file that names none.
        played_by: Plain data that changes whenever the fleet might give other numbers.
    """

    def __init__(
        self,
        fleet: Fleet,
        folder: Folder,
        options: Mapping[str, Any],
        env: str | None,
        played_by: Mapping[str, str],
    ) -> None:
        self._fleet, self._folder, self._env = fleet, folder, env
        self.options, self.played_by = dict(options), played_by
        self._jobs: set[Job] = set()
        self._thread, self._is_open = threading.local(), False

    def each(
        self, score: Callable[[Checkpoint], Row], checkpoints: Iterable[Checkpoint]
    ) -> Generator[tuple[Checkpoint, Row], None, None]:
        """Yield rows as they come. Leaving early cancels the jobs that are under way."""
        workers = sum(evaluator.workers for evaluator in self._fleet.status().evaluators)
        at_once = min(max(workers, FEWEST_AT_ONCE), MOST_AT_ONCE)
        self._is_open = True
        try:
            # Its threads are daemons, so Ctrl-C does not wait for a scheduler that is away.
            with warnings.catch_warnings(action="always"), ThreadPool(at_once) as pool:
                warnings.showwarning = self._note_warning
                yield from pool.imap_unordered(lambda one: (one, score(one)), checkpoints)
        finally:
            self._is_open = False
            cancel_briefly(lambda: [job.cancel() for job in self._jobs.copy()])

    def score(self, checkpoint: Checkpoint) -> Row:
        row, agent = self._read(checkpoint)
        return self._play(row, agent) if agent else row

    def score_if_whole(self, checkpoint: Checkpoint) -> Row:
        """For files that a trainer may still be writing."""
        row, agent = self._read(checkpoint)
        if checkpoint.has_changed():
            return Row(name=row.name, error="it is still being written")
        if row.lacks_statistics:
            return replace(row, error="waiting for its VecNormalize statistics")
        return self._play(row, agent) if agent else row

    def score_random(self, checkpoint: Checkpoint) -> Row:
        """Uniformly random actions, in the environment of an agent that has been scored."""
        row, agent = self._read(checkpoint)
        episodes = min(self.options["episodes"], RANDOM_EPISODES)
        return self._play(row, agent, epsilon=1.0, episodes=episodes) if agent else row

    def _read(self, checkpoint: Checkpoint) -> tuple[Row, TrainedAgent | None]:
        row = Row(name=checkpoint.name)

        def note(text: str, category: type[Warning]) -> None:
            row.warnings.append(checkpoint.shortened(text))
            row.lacks_statistics |= category is MissingStatistics

        self._thread.note = note
        try:
            agent = load(checkpoint.path)
            row.metadata = about = agent.metadata
            steps = about.get("step"), about.get("generation")
            row.step = next((step for step in steps if type(step) is int), None)
            row.algorithm = text if isinstance(text := about.get("algorithm"), str) else ""
            row.env = agent.env or self._env or ""
            if not row.env:
                raise CheckpointError("it names no environment: give one with --env")
            options: Any = agent.options | self.options
            JobSpec.from_options(row.env, agent.policy, options)  # A file may note wrong ones.
            row.options = as_noted(options)
            row.task = conditions.task_of(row.env, row.options)
            return row, agent
        except EvalfleetError as error:
            row.error = checkpoint.shortened(str(error))
        except Exception as error:  # Whatever one file does, the others are scored.
            row.error = describe(error)
        return row, None

    def _play(self, row: Row, agent: TrainedAgent, **more: Any) -> Row:
        options = agent.options | self.options | more
        key = conditions.key(agent, row.env, options, self.played_by)
        kept, of_loading = self._folder.kept(key), len(row.warnings)
        try:
            episodes = kept or self._evaluate(row.env, agent, options)
        except _OF_THE_FLEET:
            raise
        except EvalfleetError as error:
            return replace(row, error=str(error))
        if not kept and not episodes.error:  # What failed is tried again by the next call.
            of_playing = row.warnings[of_loading:] + episodes.warnings
            self._folder.keep(key, replace(episodes, warnings=of_playing))
        said = list(dict.fromkeys(row.warnings + episodes.warnings))
        return replace(
            row, episodes=episodes, was_kept=bool(kept), error=episodes.error, warnings=said
        )

    def _evaluate(self, env: str, agent: TrainedAgent, options: dict[str, Any]) -> Episodes:
        while True:
            if not self._is_open:
                raise JobCancelledError("the study was stopped")
            try:
                self._jobs.add(job := self._fleet.submit(env, agent, **options))
                break
            except FleetFullError:
                if not self._jobs:  # No job of this study will make room.
                    raise
                time.sleep(1)
        try:
            return Episodes.of(job.result(progress=False))
        except EvaluationError as error:
            return Episodes.of(error.result)
        finally:
            self._jobs.discard(job)

    def _note_warning(
        self, message: Warning | str, category: type[Warning], *_: Any, **__: Any
    ) -> None:
        """A warning belongs to the row that its thread is working on."""
        if issubclass(category, RuntimeWarning | UserWarning) and hasattr(self._thread, "note"):
            self._thread.note(str(message), category)
