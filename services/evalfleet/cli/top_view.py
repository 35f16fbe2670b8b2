"""What `evalfleet top` draws."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from rich.console import Group
from rich.table import Table
from rich.text import Text
from tqdm import tqdm

from evalfleet.cli.output import printable
from evalfleet.client import Fleet
from evalfleet.spec.status import FleetStatus, JobStatus, PoolStatus

MOST_ROWS = 10
LONG_WAIT_SECONDS = 10
NEARLY_FULL = 0.8


@dataclass(frozen=True)
class Snapshot:
    """The fleet at one moment on the monotonic clock."""

    time: float
    fleet: FleetStatus
    jobs: list[JobStatus]

    @classmethod
    def of(cls, fleet: Fleet) -> Self:
        status = fleet.status()
        return cls(time.monotonic(), status, fleet.jobs(MOST_ROWS))


def view(before: Snapshot, now: Snapshot) -> Group:
    """Rates are over the time between the two snapshots."""
    fleet = now.fleet
    earlier = {pool.name: pool for pool in before.fleet.pools}
    pairs = [(earlier.get(pool.name, pool), pool) for pool in fleet.pools]

    def rate(old: int, new: int) -> str:
        # A total starts again from zero if Redis loses it.
        return _short((new - old) / (now.time - before.time) if new > old else 0)

    busiest = sorted(fleet.evaluators, key=lambda evaluator: -evaluator.tasks)[:MOST_ROWS]
    return Group(
        Text(_summary(fleet), "bold"),
        *(Text(printable(warning), "yellow") for warning in _warnings(fleet, pairs)),
        *_table(
            "POOL EPISODES/S STEPS/S EPISODES FAILED RETRIES",
            [
                (
                    new.name,
                    rate(old.episodes_done, new.episodes_done),
                    rate(old.steps, new.steps),
                    *map(_short, (new.episodes_done, new.episodes_failed, new.retries)),
                )
                for old, new in pairs
            ],
        ),
        *_table(
            "BACKLOG WORKERS JOBS EPISODES WAITING RUNNING OLDEST WORK",
            [
                (
                    *(p.name, p.workers, p.jobs, _short(p.episodes)),
                    *(p.tasks_waiting, p.tasks_running),
                    *map(tqdm.format_interval, (p.wait_seconds, p.work_seconds)),
                )
                for p in fleet.pools
            ],
        ),
        *_table(
            "JOB ENV POOL STATE EPISODES FAILED",
            [
                (
                    *(job.id, job.env, job.pool, job.state),
                    f"{_short(job.episodes_done)}/{_short(job.episodes_total)}",
                    job.episodes_failed,
                )
                for job in now.jobs
            ],
        ),
        *_table(
            "EVALUATOR POOLS WORKERS TASKS",
            [(e.id, ",".join(e.pools), e.workers, e.tasks) for e in busiest],
        ),
    )


def _summary(fleet: FleetStatus) -> str:
    workers = sum(evaluator.workers for evaluator in fleet.evaluators)
    limit = f" of {_bytes(fleet.redis_memory_limit)}" if fleet.redis_memory_limit else ""
    return (
        f"Evaluators: {len(fleet.evaluators)}   Workers: {workers}   "
        f"Redis: {_bytes(fleet.redis_memory)}{limit}"
    )


def _warnings(fleet: FleetStatus, pairs: list[tuple[PoolStatus, PoolStatus]]) -> Iterator[str]:
    if 0 < NEARLY_FULL * fleet.redis_memory_limit < fleet.redis_memory:
        yield "Redis is nearly full. When it is, new jobs are refused."
    for old, pool in pairs:
        if pool.jobs and not pool.workers:
            yield f"Pool {pool.name} has work and no evaluator."
        elif pool.wait_seconds > LONG_WAIT_SECONDS:
            yield f"Pool {pool.name} is short of workers: tasks wait {pool.wait_seconds:.0f} s."
        if pool.episodes_failed > old.episodes_failed:
            yield f"Episodes are failing in pool {pool.name}. `evalfleet jobs` lists the jobs."


def _table(headings: str, rows: list[tuple[object, ...]]) -> Iterable[Text | Table]:
    table = Table(*headings.split(), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return (Text(), table) if rows else ()


def _short(number: float) -> str:
    return f"{number:.3g}" if number < 999.5 else tqdm.format_sizeof(number)


def _bytes(count: int) -> str:
    return tqdm.format_sizeof(count, "B")
