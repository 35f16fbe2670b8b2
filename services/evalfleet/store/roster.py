"""Which evaluators are alive."""

import json
from dataclasses import asdict

from evalfleet.core.status import EvaluatorStatus
from evalfleet.store import keys
from evalfleet.store.connection import Connection

SILENCE_MS = 5_000


class Roster:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    def check_in(self, evaluator: EvaluatorStatus) -> None:
        description = json.dumps(asdict(evaluator))
        self._redis.script("check_in", [keys.EVALUATORS], evaluator.id, description, SILENCE_MS)

    def check_out(self, evaluator_id: str) -> None:
        self._redis.command("HDEL", keys.EVALUATORS, evaluator_id)

    def live(self) -> list[EvaluatorStatus]:
        described = map(json.loads, self._redis.script("roll_call", [keys.EVALUATORS]))
        evaluators = [EvaluatorStatus(**one | {"pools": tuple(one["pools"])}) for one in described]
        return sorted(evaluators, key=lambda evaluator: evaluator.id)
