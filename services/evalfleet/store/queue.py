"""The streams of tasks: claiming, leases and backlog."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from evalfleet.spec.software import UNSTATED
from evalfleet.spec.status import PoolStatus
from evalfleet.store import keys
from evalfleet.store.connection import Connection
from evalfleet.store.sockets import Argument, Command

Copies = Literal["none", "others", "any"]


@dataclass(frozen=True)
class Task:
    """One attempt at a range of a job's episodes.

    Attributes:
        attempt: The stream entry's id. A task that is put back gets a new one.
        losses: How many evaluators have died holding these episodes.
        engine: Set if the task must run on the engine that the rest of its job did.
        payload: What a small job's first tasks carry with them, for `Definitions.unpack`.
        pin: The id of the software that its job was pinned to before this claim, if any.
        time_limit: The seconds after which it hands back the episodes that it has not begun.
        is_copy: Whether another worker holds the attempt too, and has its lease.
    """

    job_id: str
    attempt: str
    episodes: range
    stream: str = ""
    losses: int = 0
    engine: str = ""
    payload: Sequence[bytes] = field(default=(), compare=False, repr=False)
    pin: str = field(default="", compare=False)
    time_limit: float = field(default=math.inf, compare=False)
    is_copy: bool = False


class Queue:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    def claim(
        self,
        evaluator: str,
        pools: Sequence[str],
        wait: float = 0,
        software_id: str = UNSTATED,
        copies: Copies = "none",
    ) -> Task | None:
        """One task at a time, so that a burst of them spreads over the idle evaluators.

        If none is waiting, it waits up to `wait` seconds for one. `copies` says whose slow
        tasks it would run a copy of, in place of nothing.
        """
        # Redis goes from the wake-up to the claim by itself, with no trip back here.
        waiting: list[Command] = [("BLPOP", *_wakeups(software_id, *pools), wait)] if wait else []
        arguments = evaluator, software_id, copies, *pools
        claimed = self._redis.script("claim", (), *arguments, before=waiting)
        return _task(*claimed) if claimed else None

    def renew(self, evaluator: str, tasks: Mapping[Task, float], device: str = "cpu") -> list[Task]:
        """`tasks` has the seconds that each has run. Gives those that are no longer ours."""
        attempts: list[Argument] = [
            word
            for task, seconds in tasks.items()
            for word in (task.attempt, int(task.is_copy), task.job_id, seconds)
        ]
        renewed = self._redis.script(
            "renew", [task.stream for task in tasks], evaluator, device, *attempts
        )
        return [task for task, kept in zip(tasks, renewed, strict=True) if not kept]

    def discard(self, task: Task) -> None:
        """Remove a task whose job Redis has lost."""
        stream, entry = task.stream, task.attempt
        self._redis.commands([("XACK", stream, "evaluators", entry), ("XDEL", stream, entry)])

    def pools(self) -> list[str]:
        return sorted(pool.decode() for pool in self._redis.command("SMEMBERS", keys.POOLS))

    def sweep(self, pool: str, lease: float) -> list[Task]:
        """Tidy the pool's streams, and give the tasks whose lease has run out."""
        names = [keys.POOLS, keys.wakeup(pool)]
        expired = self._redis.script("sweep", names, pool, round(lease * 1000))
        return [_task(*entry) for entry in expired]

    def backlog(self, pool: str) -> PoolStatus:
        """What the queue knows of a pool: its tasks and its totals."""
        waiting, running, age, totals = self._redis.script("backlog", [keys.totals(pool)], pool)
        return PoolStatus(
            name=pool,
            tasks_waiting=waiting,
            tasks_running=running,
            wait_seconds=age / 1000,
            **{name.decode(): int(n) for name, n in zip(totals[::2], totals[1::2], strict=True)},
        )


@functools.lru_cache
def _wakeups(software_id: str, *pools: str) -> list[str]:
    own = [keys.wakeup_of_software(pool, software_id) for pool in pools]
    return [*map(keys.wakeup, pools), *own]


def _task(
    stream: bytes,
    entry: bytes,
    pairs: list[bytes],
    pin: bytes = b"",
    time_limit: bytes = b"",
    is_copy: int = 0,
) -> Task:
    job_id, start, stop, losses, engine, *payload = pairs[1::2]
    return Task(
        job_id.decode(),
        entry.decode(),
        range(int(start), int(stop)),
        stream.decode(),
        int(losses),
        engine.decode(),
        payload,
        pin.decode(),
        float(time_limit or math.inf),
        bool(is_copy),
    )
