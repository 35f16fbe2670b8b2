"""A whole run: the faults, the jobs, and the search for what they left behind."""

import contextlib
import logging.handlers
import time
from collections import Counter
from dataclasses import dataclass, replace

from evalfleet.store import blobs as blob_keys
from evalfleet.store import keys
from tests.chaos.cases import undisturbed_cases
from tests.chaos.faults import EVALUATORS, SCHEDULERS, schedule
from tests.chaos.load import HUNG_SECONDS, Load
from tests.chaos.saboteur import Saboteur
from tests.chaos.versions import Installation
from tests.support.cluster import ACCOUNTS, DURABLE, Cluster
from tests.support.sentinel import SentinelCluster
from tests.support.stage import STAGED, Stage, is_gone, scores
from tests.support.waiting import eventually

LEASE = 2

# Two list finished jobs by their expiry, so they empty as the jobs go. One names the blobs' folder.
LASTING = {keys.FINISHED, keys.DELIVERED, blob_keys.RECORD, *ACCOUNTS}


@dataclass
class Outcome:
    """`job_seconds` has the time of each job whose result was right. `said` counts log lines."""

    faults: Counter
    job_seconds: list[float]
    episodes: int
    stated: Counter
    said: Counter
    processes: int
    problems: list[str]


def run(folder, faults, seed, tell=lambda burst: None, blobs=False):
    storage = ("--blobs", folder / "blobs") if blobs else ()
    (folder / "blobs").mkdir()
    cases, inflicted = undisturbed_cases(seed), Counter()
    with SentinelCluster(folder, *DURABLE) as cluster, _client_log() as client_log:
        for _ in range(SCHEDULERS):
            cluster.add_scheduler("--lease", LEASE, *storage, wait=False)
        installations = [Installation(folder / f"modules-{n}") for n in range(EVALUATORS)]
        for each in installations:
            cluster.add_evaluator(*each.flags, *storage, variables=each.variables, wait=False)
        (saboteur := Saboteur(cluster, installations)).settle()
        with Load(cluster, cases, seed) as load:
            for burst in schedule(2 * faults, seed):  # Some find no worker, and do not count.
                if not (left := faults - inflicted.total()):
                    break
                burst = replace(burst, faults=burst.faults[:left])
                _wait_for_a_job(load)
                if load.problems:
                    break
                tell(burst)
                inflicted.update((fault.part, fault.how) for fault in saboteur.inflict(burst))
            saboteur.settle()
        problems = load.problems + _leaked_keys(cluster) + _leaked_processes(cluster, saboteur)
    services = [*cluster.schedulers, *cluster.evaluators]
    events = [event for service in services for event in service.events()]
    problems += [f"an error was logged: {event}" for event in events if event["level"] == "error"]
    return Outcome(
        faults=inflicted,
        job_seconds=load.seconds,
        episodes=sum(load.episodes),
        stated=load.stated,
        said=Counter([event["message"] for event in events] + [r.msg for r in client_log]),
        processes=len(saboteur.seen),
        problems=problems,
    )


def recovery_seconds(folder):
    """With default settings: from an evaluator's death until another starts its episode."""
    with Cluster(folder) as cluster:
        stage = Stage(folder / "stage")
        cluster.add_scheduler(*STAGED)
        doomed = cluster.add_evaluator()
        job = stage.submit(cluster.connect())
        stage.wait_for_start()
        cluster.add_evaluator()
        began = time.monotonic()
        doomed.kill()
        stage.wait_for_start(2)
        seconds = time.monotonic() - began
        stage.open()
        assert job.result(60).returns.tolist() == scores([1])
    return seconds


@contextlib.contextmanager
def _client_log():
    log, handler = logging.getLogger("evalfleet"), logging.handlers.BufferingHandler(10**9)
    log.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)


def _wait_for_a_job(load):
    """So that faults meet a working cluster, however slow the machine is."""
    before = len(load.seconds)
    eventually(lambda: len(load.seconds) > before or load.problems, 2 * HUNG_SECONDS)


def _leaked_keys(cluster):
    redis = cluster.redis_client()

    def lasting():
        return {key.decode() for key in redis.scan_iter() if redis.pttl(key) == -1} - LASTING

    with contextlib.suppress(AssertionError):
        # Blobs go two sweeps after an abandoned upload has expired, which takes two minutes.
        eventually(lambda: not lasting(), 180, 0.5)
    return [f"the key {key} will never expire" for key in lasting()]


def _leaked_processes(cluster, saboteur):
    saboteur.take_note()
    problems = [
        f"{service.log.stem} ended with status {status}"
        for service in (*cluster.evaluators, *cluster.schedulers, *cluster.servers)
        if (status := service.terminate())
    ]

    def alive():
        return [each for each in saboteur.seen if each.is_running() and not is_gone(each.pid)]

    with contextlib.suppress(AssertionError):
        eventually(lambda: not alive(), 20)
    for process in alive():
        problems.append(f"process {process.pid} was left running: {process.cmdline()}")
        process.kill()
    return problems
