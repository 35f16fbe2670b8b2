"""The method: cold start, a warm-up round, then timed rounds in which contestants take turns."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.policies.layout import Array
from benchmarks.process import ContestantProcess, FailedError, SkippedError
from benchmarks.records import Entry
from benchmarks.roster import Contestant
from benchmarks.workloads import Workload


def race(
    workload: Workload,
    contestants: Sequence[Contestant],
    rounds: int | None,
    logs: Path,
    progress: Callable[[str], None],
) -> list[Entry]:
    """Return an entry for each contestant that takes part: measured, skipped or failed."""
    rounds = rounds or workload.rounds
    contestants = [one for one in contestants if workload.name in one.workloads]
    jobs = _jobs(workload)
    cold_job = next(jobs)[:1]
    entries = [Entry(workload.name, contestant.name) for contestant in contestants]
    with ExitStack() as stack:
        runners = []
        for contestant, entry in zip(contestants, entries, strict=True):
            with _noting_trouble(entry):
                share = _share(workload, contestant, entry)
                progress(f"{workload.name}: starting {contestant.name}")
                began = time.perf_counter()
                log = logs / f"{workload.name}-{contestant.name}.log"
                process = ContestantProcess(contestant, share, log)
                stack.callback(process.stop)
                entry.versions = process.start()
                entry.startup_seconds = time.perf_counter() - began
                entry.first_call_seconds = process.time(cold_job)[0].seconds
                runners.append((process, entry, contestant.most_rounds or rounds))

        for number in range(rounds + 1 if runners else 0):
            progress(f"{workload.name}: " + (f"round {number}/{rounds}" if number else "warm-up"))
            round_jobs = next(jobs)
            for process, entry, last_round in runners:
                with _noting_trouble(entry):
                    calls = process.time(round_jobs)
                    if number:
                        entry.rounds.append(calls)
                if number == last_round < rounds:
                    process.stop()  # Or its daemons would take time from the others' rounds.
            # Rotating the order spreads any drift of the machine over all contestants.
            runners = [
                (process, entry, last_round)
                for process, entry, last_round in runners[1:] + runners[:1]
                if entry.status == "measured" and number < last_round
            ]
    return entries


def _jobs(workload: Workload) -> Iterator[list[tuple[Array, int]]]:
    """Yield each round's pairs of weights and seed. None repeats, so no cache can answer."""
    rng = np.random.default_rng(0)
    seeds = count()
    while True:
        yield [(weights, next(seeds)) for weights in workload.draw(rng)]


def _share(workload: Workload, contestant: Contestant, entry: Entry) -> Workload:
    if episodes := contestant.episodes.get(workload.name):
        entry.note = f"ran {episodes} of {workload.episodes} episodes a candidate"
        return replace(workload, episodes=episodes)
    return workload


@contextmanager
def _noting_trouble(entry: Entry) -> Iterator[None]:
    try:
        yield
    except SkippedError as reason:
        entry.status, entry.note = "skipped", str(reason)
    except FailedError as reason:
        entry.status, entry.note = "failed", str(reason)
