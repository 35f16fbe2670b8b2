"""The process in which one contestant lives. It sleeps on a socket between its turns."""

import pkgutil
import sys
import time
from importlib import metadata
from multiprocessing.connection import Connection

from benchmarks.records import Call

# A fast contestant needs many calls for a steady median. A slow one has no time for them.
TURN_SECONDS = 0.5


def serve(parent: Connection) -> None:
    """Send the contestant's versions, or why it cannot run; then time each round that arrives."""
    contestant, workload = parent.recv()
    try:
        versions = {name: metadata.version(name) for name in contestant.packages}
    except metadata.PackageNotFoundError as error:
        parent.send(f"{error.name} is not installed")
        return

    module, _, function = contestant.name.partition(":")
    start = pkgutil.resolve_name(f"benchmarks.contestants.{module}:{function or 'start'}")
    episodes = workload.candidates * workload.episodes
    with start(workload) as evaluate:
        parent.send(versions)
        while jobs := parent.recv():
            calls = []
            for weights, seed in jobs:
                began = time.perf_counter()
                score = evaluate(weights, seed)
                seconds = score.seconds or time.perf_counter() - began
                calls.append(Call(seconds, score.steps, score.reward / episodes))
                if sum(call.seconds for call in calls) > TURN_SECONDS:
                    break
            parent.send(calls)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
