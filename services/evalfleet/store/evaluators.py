"""Which evaluators are alive, and what they are doing."""

import json
import time
from dataclasses import dataclass, field, fields

from evalfleet.spec.status import EvaluatorStatus
from evalfleet.store import keys
from evalfleet.store.connection import Connection

HEARTBEAT_TTL_MS = 5_000
HEARTBEAT_SECONDS = 1.25
_KEYS = keys.EVALUATORS, keys.EVALUATOR_DETAILS
# The first release's schedulers fail on any other field, so those are stored apart.
_DESCRIPTION = "id", "host", "pools", "workers", "tasks"


@dataclass(frozen=True, kw_only=True)
class LiveEvaluator(EvaluatorStatus):
    """A status, and what only the scheduler needs.

    Attributes:
        jobs: The priority of each job that it holds a task of, by the job's id.
        stalls: For each task that is stuck, its job's id and where it is.
    """

    jobs: dict[str, str] = field(default_factory=dict)
    stalls: list[tuple[str, str]] = field(default_factory=list)


_KNOWN = {one.name for one in fields(LiveEvaluator)}


class Evaluators:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection
        self._last: tuple[EvaluatorStatus | None, float] = None, 0.0

    def heartbeat(self, evaluator: EvaluatorStatus) -> None:
        """Call it often. Redis hears only of a change, or now and then."""
        (last, then), now = self._last, time.monotonic()
        if evaluator != last or now - then > HEARTBEAT_SECONDS:
            details = vars(evaluator).copy()
            description = {name: details.pop(name) for name in _DESCRIPTION}
            texts = json.dumps(description), json.dumps(details)
            self._redis.script("heartbeat", _KEYS, evaluator.id, *texts, HEARTBEAT_TTL_MS)
            self._last = evaluator, now

    def remove(self, evaluator_id: str) -> None:
        self._redis.commands(("HDEL", key, evaluator_id) for key in _KEYS)

    def live(self) -> list[LiveEvaluator]:
        evaluators = [_read(*texts) for texts in self._redis.script("live_evaluators", _KEYS)]
        return sorted(evaluators, key=lambda evaluator: evaluator.id)


def _read(description: bytes, details: bytes) -> LiveEvaluator:
    """A later release may say more of itself, which no job's numbers depend on."""
    stated = json.loads(description) | json.loads(details)
    stated["pools"] = tuple(stated["pools"])
    return LiveEvaluator(**{name: stated[name] for name in stated.keys() & _KNOWN})
