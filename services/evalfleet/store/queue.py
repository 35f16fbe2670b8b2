"""The streams of tasks: claiming, leases and backlog."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalfleet.core.spec import PRIORITIES
from evalfleet.core.status import PoolStatus
from evalfleet.store import keys
from evalfleet.store.connection import Connection


@dataclass(frozen=True)
class Task:
    """One attempt at a range of a job's episodes.

    Attributes:
        attempt: The stream entry's id. A task that is put back gets a new one.
        losses: How many evaluators have died holding these episodes.
        engine: Set if the task must run on the engine that the rest of its job did.
    """

    job_id: str
    attempt: str
    episodes: range
    stream: str = ""
    losses: int = 0
    engine: str = ""


class Queue:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    def claim(self, evaluator: str, pools: Sequence[str]) -> Task | None:
        """One task at a time, so that a burst of them spreads over the idle evaluators."""
        streams = [keys.stream(pool, priority) for priority in PRIORITIES for pool in pools]
        bells = [keys.bell(pool) for pool in pools]
        claimed = self._redis.script("claim", streams + bells, evaluator, len(streams))
        return _task(*claimed) if claimed else None

    def wait_for_work(self, pools: Sequence[str], seconds: float) -> None:
        """Block until a task is enqueued. One that came since the last claim counts."""
        self._redis.command("BLPOP", *map(keys.bell, pools), seconds)

    def renew(self, evaluator: str, tasks: Sequence[Task]) -> list[Task]:
        """Gives the tasks that are no longer this evaluator's."""
        streams, attempts = [task.stream for task in tasks], [task.attempt for task in tasks]
        renewed = self._redis.script("renew", streams, evaluator, *attempts)
        return [task for task, kept in zip(tasks, renewed, strict=True) if not kept]

    def discard(self, task: Task) -> None:
        """Remove a task whose job Redis has lost."""
        stream, entry = task.stream, task.attempt
        self._redis.commands([("XACK", stream, "evaluators", entry), ("XDEL", stream, entry)])

    def pools(self) -> list[str]:
        return sorted(pool.decode() for pool in self._redis.command("SMEMBERS", keys.POOLS))

    def sweep(self, pool: str, lease: float) -> list[Task]:
        """Tidy the pool's streams, and give the tasks whose lease has run out."""
        names = [keys.POOLS, keys.bell(pool), *keys.streams(pool)]
        expired = self._redis.script("sweep", names, pool, round(lease * 1000))
        return [_task(*entry) for entry in expired]

    def backlog(self, pool: str) -> PoolStatus:
        """What the queue knows of a pool: its tasks and its totals."""
        names = [keys.totals(pool), *keys.streams(pool)]
        waiting, running, age, totals = self._redis.script("backlog", names)
        return PoolStatus(
            name=pool,
            tasks_waiting=waiting,
            tasks_running=running,
            wait_seconds=age / 1000,
            **{name.decode(): int(n) for name, n in zip(totals[::2], totals[1::2], strict=True)},
        )


def _task(stream: bytes, entry: bytes, pairs: list[bytes]) -> Task:
    job_id, start, stop, losses, engine = (value.decode() for value in pairs[1::2])
    episodes = range(int(start), int(stop))
    return Task(job_id, entry.decode(), episodes, stream.decode(), int(losses), engine)
