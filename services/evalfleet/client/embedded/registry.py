"""An embedded fleet's models, in memory."""

import threading
from collections import Counter, defaultdict
from dataclasses import fields, replace
from datetime import UTC, datetime

from evalfleet.analysis.scores import Score
from evalfleet.spec import weights as spec_weights
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.models import Model, ModelVersion, Reference, no_such_model
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix


class MemoryRegistry:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._last_numbers: Counter[str] = Counter()
        self._models: defaultdict[str, dict[int, Model]] = defaultdict(dict)
        # By name and number, for pruned versions too.
        self._scores: defaultdict[str, dict[int, list[Score]]] = defaultdict(dict)

    def publish(self, name: str, policy: Policy, row: Matrix, metadata_json: str) -> int:
        digest = policy.digest_with(spec_weights.name(row).digest)
        with self._lock:
            self._last_numbers[name] += 1
            model = Model(
                name=name,
                version=self._last_numbers[name],
                metadata_json=metadata_json,
                digest=digest,
                create_time=datetime.now(UTC),
                policy=policy,
                weights=row[0],
            )
            self._models[name][model.version], self._scores[name][model.version] = model, []
        return model.version

    def names(self) -> list[str]:
        with self._lock:
            return sorted(name for name, versions in self._models.items() if versions)

    def versions(self, name: str) -> list[ModelVersion]:
        shown = [field.name for field in fields(ModelVersion)]
        return [ModelVersion(**{f: getattr(model, f) for f in shown}) for model in self._all(name)]

    def fetch(self, reference: Reference) -> Model:
        with self._lock:
            versions = self._models.get(reference.name, {})
            model = versions.get(reference.version or max(versions, default=0))
        if model is None:
            raise no_such_model(reference)
        return replace(model, weights=model.weights.copy())

    def delete(self, reference: Reference) -> None:
        name, number = reference.name, reference.version or 0
        with self._lock:
            if self._scores.get(name, {}).pop(number, None) is None:
                raise no_such_model(reference)
            self._drop(name, number)

    def prune(self, name: str, keep_last: int) -> list[int]:
        with self._lock:
            numbers = [model.version for model in self._all(name)][: -keep_last or None]
            for number in numbers:
                self._drop(name, number)
        return numbers

    def scores(self, name: str) -> list[Score]:
        with self._lock:
            self._all(name)
            return [score for scores in self._scores[name].values() for score in scores]

    def share(self, name: str, tenants: list[str]) -> None:
        if self._all(name) and tenants:
            raise InvalidJobError("tenants: expected none, since a fleet from local() has none")

    def shared_with(self, name: str) -> list[str]:
        self._all(name)
        return []

    def add_score(self, score: Score) -> None:
        with self._lock:
            self._scores[score.name].get(score.version, []).append(score)

    def _drop(self, name: str, number: int) -> None:
        """A model's scores go with its last version."""
        self._models[name].pop(number, None)
        if not self._models[name]:
            del self._scores[name]

    def _all(self, name: str) -> list[Model]:
        with self._lock:
            if not self._models.get(name):
                raise no_such_model(Reference(name, None))
            return list(self._models[name].values())
