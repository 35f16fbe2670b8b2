"""A run's progress on disk: the log, the hall of fame and the checkpoint that ties them together.

The checkpoint is written after the files that it names, and what it no longer names is removed
after it. So wherever a process dies, the last checkpoint finds all it needs.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from evalfleet.evolve import checkpoint
from evalfleet.evolve.evolution import Evolution, Generation
from evalfleet.evolve.folder import CHECKPOINT, HALL_OF_FAME, LOG, sync, to_json
from evalfleet.evolve.hall_of_fame import Member, name_of
from evalfleet.evolve.scoring import Contender
from evalfleet.importers.files import reading
from evalfleet.spec.errors import CheckpointError


class Checkpointer:
    """Brings a new `evolution` to the folder's last checkpoint, if it has one."""

    def __init__(self, folder: Path, evolution: Evolution) -> None:
        self._folder, self._evolution = folder, evolution
        self._log_bytes = 0
        if (folder / CHECKPOINT).exists():
            self._restore()

    def rewind(self) -> None:
        """Drop what was written after the checkpoint. The same will be written again."""
        with self._writing(), (self._folder / LOG).open("ab") as log:
            if log.tell() > self._log_bytes:
                log.truncate(self._log_bytes)
            (self._folder / HALL_OF_FAME).mkdir(exist_ok=True)
            self._prune_hall()

    def record(self, generation: Generation) -> None:
        with self._writing(), (self._folder / LOG).open("ab") as log:
            self._log_bytes += log.write(to_json(generation._asdict()))

    def save(self) -> None:
        members = self._evolution.hall_of_fame.members
        with self._writing(), (self._folder / LOG).open("ab") as log:
            sync(log)
            for fitness, generation, candidate, contender in members:
                if not (path := self._file_of(generation, candidate)).exists():
                    about = {"fitness": fitness, "generation": generation, "candidate": candidate}
                    contender.save(path, self._evolution.scoring.conditions | about)
            state = {"log_bytes": self._log_bytes, "hall": [member[:3] for member in members]}
            checkpoint.save(self._folder / CHECKPOINT, self._evolution.state() | state)
            self._prune_hall()

    def _restore(self) -> None:
        path, log = self._folder / CHECKPOINT, self._folder / LOG
        state = checkpoint.load(path)
        with reading(path, "this run's checkpoint"):
            self._evolution.restore(state)
            self._log_bytes = state["log_bytes"]
        for fitness, generation, candidate in state["hall"]:
            file = self._file_of(generation, candidate)
            contender = Contender.load(file, self._evolution.scoring.policy)
            self._evolution.hall_of_fame.members.append(
                Member(fitness, generation, candidate, contender)
            )
        if not log.exists() or log.stat().st_size < self._log_bytes:
            raise CheckpointError(
                f"{log}: expected the {self._evolution.generation:,} generations that the "
                "checkpoint has, got fewer"
            )

    def _file_of(self, generation: int, candidate: int) -> Path:
        return self._folder / HALL_OF_FAME / f"{name_of(generation, candidate)}.safetensors"

    def _prune_hall(self) -> None:
        kept = {
            self._file_of(m.generation, m.candidate) for m in self._evolution.hall_of_fame.members
        }
        for path in {*self._folder.glob(f"{HALL_OF_FAME}/{name_of('*', '*')}.safetensors")} - kept:
            path.unlink()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CheckpointError(
                f"{self._folder}: cannot write there: {error.strerror}"
            ) from error
