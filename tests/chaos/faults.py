"""What goes wrong, and when. The seed fixes the faults, though not what each one interrupts."""

import itertools
from dataclasses import dataclass
from random import Random

SCHEDULERS, EVALUATORS = 2, 3

# In the order in which they are struck: a worker cannot be once its evaluator is dead.
WAYS = {
    "store": ["filled"],
    "redis": ["killed", "frozen", "demoted", "failed over"],
    "sentinel": ["killed"],
    "worker": ["killed", "frozen"],
    "evaluator": ["killed", "frozen", "slowed", "upgraded", "edited"],
    "scheduler": ["killed", "frozen"],
}
COUNTS = {"worker": EVALUATORS, "evaluator": EVALUATORS, "scheduler": SCHEDULERS}
TARGETS = [(part, number) for part in WAYS for number in range(COUNTS.get(part, 1))]
# That a burst strikes each of its kind. Redis has one primary, and the most ways to fail.
CHANCES = dict.fromkeys(WAYS, 0.5) | {"store": 0.2, "redis": 0.7, "sentinel": 0.2}

# The longer ones outlast the lease, a frozen worker's grace, and the time-outs of gRPC and Redis.
OUTAGE_SECONDS = [0.1, 0.1, 0.2, 0.3, 0.5, 0.5, 1, 1, 2.5, 3, 3.5, 7]


@dataclass(frozen=True)
class Fault:
    part: str
    number: int
    how: str
    delay: float

    def __str__(self):
        return f"{self.part} {self.number} {self.how}"


@dataclass(frozen=True)
class Burst:
    """Faults that overlap. All of them are mended `seconds` after the last."""

    faults: list[Fault]
    seconds: float


def schedule(count, seed):
    random, bursts = Random(seed), []
    ways = {part: _dealt(random, hows) for part, hows in WAYS.items()}
    while count:
        targets = [target for target in TARGETS if random.random() < CHANCES[target[0]]][:count]
        faults = [
            Fault(part, number, next(ways[part]), random.uniform(0, 0.15))
            for part, number in targets
        ]
        bursts.append(Burst(faults, random.choice(OUTAGE_SECONDS)))
        count -= len(faults)
    return bursts


def _dealt(random, hows):
    """Each once before any twice, so that a short run meets them all."""
    return itertools.chain.from_iterable(random.sample(hows, len(hows)) for _ in itertools.count())
