"""Which evaluators are alive."""

import json
import time

from evalfleet.spec.status import EvaluatorStatus
from evalfleet.store import keys
from evalfleet.store.connection import Connection

HEARTBEAT_TTL_MS = 5_000
HEARTBEAT_SECONDS = 1.25


class Evaluators:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection
        self._last: tuple[EvaluatorStatus | None, float] = None, 0.0

    def heartbeat(self, evaluator: EvaluatorStatus) -> None:
        """Call it often. Redis hears only of a change, or now and then."""
        (last, then), now = self._last, time.monotonic()
        if evaluator != last or now - then > HEARTBEAT_SECONDS:
            description = json.dumps(vars(evaluator))
            self._redis.script(
                "heartbeat", [keys.EVALUATORS], evaluator.id, description, HEARTBEAT_TTL_MS
            )
            self._last = evaluator, now

    def remove(self, evaluator_id: str) -> None:
        self._redis.command("HDEL", keys.EVALUATORS, evaluator_id)

    def live(self) -> list[EvaluatorStatus]:
        described = map(json.loads, self._redis.script("live_evaluators", [keys.EVALUATORS]))
        evaluators = [EvaluatorStatus(**one | {"pools": tuple(one["pools"])}) for one in described]
        return sorted(evaluators, key=lambda evaluator: evaluator.id)
