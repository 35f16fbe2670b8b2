"""Clients that submit jobs without pause, and compare each result with an undisturbed run's."""

import dataclasses
import threading
import time
from random import Random

import numpy as np

import evalfleet as ef
from tests.support.cluster import HAZARDS

CLIENTS = 3
HUNG_SECONDS = 120

# Environment, policy, candidates, options
KINDS = [
    ("CartPole-v1", ef.MLP(hidden=[8]), 500, {"episodes": 20}),
    ("Pendulum-v1", ef.CTRNN(4, noise=0.1), 100, {"episodes": 5, "independent_seeds": True}),
    ("Acrobot-v1", ef.MLP(), 6, {"episodes": 4, "max_steps": 100, "engine": "gymnasium"}),
    ("hazard/Wide-v0", ef.MLP(), 30, {"env_kwargs": {"inputs": 20_000}}),  # It is uploaded.
    ("hazard/Paced-v0", ef.MLP(), 20, {"episodes": 4, "env_kwargs": {"seconds": 0.01}}),
    ("hazard/Paced-v0", ef.MLP(), 3, {"env_kwargs": {"seconds": 0.3}}),
]


@dataclasses.dataclass
class Case:
    arguments: tuple
    options: dict
    expected: ef.Result


def undisturbed_cases(seed):
    rng, cases = np.random.default_rng(seed), []
    with ef.local(1, [HAZARDS]) as fleet:
        for number, (env, policy, candidates, options) in enumerate(KINDS * 2):
            size = fleet.num_params(env, policy, env_kwargs=options.get("env_kwargs"))
            arguments = env, policy, rng.standard_normal((candidates, size))
            options = options | {"seed": number}
            cases.append(Case(arguments, options, fleet.evaluate(*arguments, **options)))
    return cases


def differences(job, result, expected):
    def bits(value):
        return value.tobytes() if isinstance(value, np.ndarray) else value

    names = [field.name for field in dataclasses.fields(result)]
    found = [name for name in names if bits(getattr(result, name)) != bits(getattr(expected, name))]
    status = job.status()
    if (status.episodes_done, status.steps) != (expected.returns.size, expected.lengths.sum()):
        found.append("its counts")
    return found


class Load:
    """Runs for as long as its `with` block. `seconds` has each right job's time."""

    def __init__(self, cluster, cases, seed):
        self.seconds, self.episodes, self.problems = [], [], []
        self._cases, self._stopping = cases, threading.Event()
        fleets = [cluster.connect(patience=HUNG_SECONDS) for _ in range(CLIENTS)]
        self._clients = [
            threading.Thread(target=self._submit, args=(fleet, Random(f"{seed} {n}")), daemon=True)
            for n, fleet in enumerate(fleets)
        ]
        for fleet in fleets:
            fleet.status()  # A client has little patience with a service that has never answered.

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

    def _submit(self, fleet, random):
        while not self._stopping.is_set():
            case, began = random.choice(self._cases), time.monotonic()
            try:
                job = fleet.submit(*case.arguments, **case.options)
                result = job.result(HUNG_SECONDS, progress=False)
                if wrong := differences(job, result, case.expected):
                    self.problems.append(f"job {job.id} differs in {', '.join(wrong)}")
                else:
                    self.seconds.append(time.monotonic() - began)
                    self.episodes.append(result.returns.size)
            except Exception as error:
                self.problems.append(f"{case.arguments[0]}: {error!r}")
                self._stopping.wait(1)
