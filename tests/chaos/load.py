"""Clients that submit jobs without pause, and compare each result with an undisturbed run's."""

import contextlib
import re
import threading
import time
from collections import Counter, defaultdict
from random import Random

import evalfleet as ef

HUNG_SECONDS = 120

# The failures that these faults may rightly cause: the error, and what it must say.
STATED = {
    "the store was full": (ef.FleetFullError, r"out of memory"),
    "its software changed too often": (ef.InvalidJobError, r"software of its evaluators changed"),
    "an episode's worker died three times": (ef.EvaluationError, r"SIGKILL|suspended"),
}


class Load:
    """Runs for as long as its `with` block.

    Attributes:
        seconds: Each right job's time.
        stated: The jobs that were refused or that failed for a reason in `STATED`, by reason.
        versions: The versions whose numbers came under each name of software.
    """

    def __init__(self, cluster, cases, seed):
        self.seconds, self.episodes, self.problems = [], [], []
        self.stated, self.versions = Counter(), defaultdict(set)
        self._cases, self._stopping, self._clients = cases, threading.Event(), []
        for number, way in enumerate([self._evaluate, self._wait_for_one, self._follow_several]):
            fleet = cluster.connect(patience=HUNG_SECONDS)
            fleet.status()  # A client has little patience with a service that has never answered.
            arguments = way, fleet, Random(f"{seed} {number}")
            self._clients.append(threading.Thread(target=self._repeat, args=arguments, daemon=True))

    def __enter__(self):
        for client in self._clients:
            client.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        give_up = time.monotonic() + HUNG_SECONDS + 20
        for client in self._clients:
            client.join(max(give_up - time.monotonic(), 0))
            if client.is_alive():
                self.problems.append("a client's call never returned")
        for software, versions in self.versions.items():
            if len(versions) > 1:
                self.problems.append(f"two versions gave their numbers as {software!r}")

    def _repeat(self, way, fleet, random):
        while not self._stopping.is_set():
            with self._judging_errors():
                way(fleet, random, time.monotonic())

    def _evaluate(self, fleet, random, began):
        case = random.choice(self._cases)
        result = fleet.evaluate(*case.arguments, **case.options, deadline=HUNG_SECONDS)
        self._check(case, result, None, began)

    def _wait_for_one(self, fleet, random, began):
        case = random.choice(self._cases)
        job = fleet.submit(*case.arguments, **case.options)
        self._check(case, _result(job, HUNG_SECONDS), job.status(), began)

    def _follow_several(self, fleet, random, began):
        cases = {}
        for case in random.sample(self._cases, 2):
            with self._judging_errors():
                cases[fleet.submit(*case.arguments, **case.options)] = case
        for job in ef.as_completed(cases, HUNG_SECONDS):
            with self._judging_errors():
                self._check(cases[job], _result(job, 0), job.status(), began)

    def _check(self, case, result, status, began):
        differences = case.differences(result, status)
        if all(differences.values()):
            name = status.id if status else "of `evaluate`"
            self.problems.append(f"job {name} on {case.arguments[0]} differs in {differences}")
            return
        self.versions[result.software] |= {v for v, wrong in differences.items() if v and not wrong}
        self.seconds.append(time.monotonic() - began)
        self.episodes.append(result.returns.size)

    @contextlib.contextmanager
    def _judging_errors(self):
        try:
            yield
        except Exception as error:
            reasons = [
                reason
                for reason, (kind, words) in STATED.items()
                if isinstance(error, kind) and re.search(words, str(error))
            ]
            self.stated.update(reasons)
            if not reasons:
                self.problems.append(repr(error))
            self._stopping.wait(0.5)


def _result(job, timeout):
    try:
        return job.result(timeout, progress=False)
    except ef.FleetFullError as error:
        raise AssertionError(f"job {job.id} was accepted, and then met a full store") from error
