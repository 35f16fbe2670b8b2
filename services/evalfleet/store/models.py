"""Published versions and their scores. Unlike all else, they never expire."""

import functools
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from evalfleet.analysis.scores import Score
from evalfleet.spec.models import ModelVersion, Reference, no_such_model
from evalfleet.spec.policy import Policy
from evalfleet.spec.tenants import quoted, shared_name
from evalfleet.spec.weights import WeightsRef
from evalfleet.store import keys, weights
from evalfleet.store.connection import Connection
from evalfleet.store.quotas import Quotas
from evalfleet.store.replicas import Replicas
from evalfleet.v1 import model_service_pb2, policy_pb2
from evalfleet.wire import records

# For how long a repeated request is recognised. Clients give up well before.
REQUEST_MS = 900_000
# A deleted version's weights stay this long, for a call that had just looked it up.
GRACE_MS = 10_000
PAGE = 200


@dataclass(frozen=True)
class Stored:
    version: ModelVersion
    weights: WeightsRef


class Models:
    """One tenant's. A call that names a version which is not stored raises ModelNotFoundError."""

    def __init__(
        self, connection: Connection, replicas: Replicas, quotas: Quotas, tenant: str
    ) -> None:
        self._redis, self._replicas, self._quotas = connection, replicas, quotas
        self._tenant, self._key = tenant, functools.partial(keys.of, tenant)

    def publish(
        self, name: str, policy: Policy, row: WeightsRef, metadata_json: str, request_id: str
    ) -> int:
        digest = policy.digest_with(row.digest)
        request = self._request_key(name, digest, metadata_json, request_id)
        script = functools.partial(
            self._redis.script,
            "publish",
            [
                self._key(keys.MODELS),
                request,
                self._key(keys.versions(name)),
                self._key(keys.policies(name)),
                *keys.with_users(keys.weights(row.digest, self._tenant)),
            ],
            name,
            json.dumps([digest, row.digest, row.num_params, metadata_json]),
            records.encode(policy, policy_pb2.Policy()).SerializeToString(),
            REQUEST_MS,
            quoted(self._tenant),
        )
        number: int = self._quotas.within(self._tenant, script)
        if not number:
            raise weights.expired(row.digest)
        self._replicas.confirm(request, REQUEST_MS)  # Or a failover could give its number again.
        return number

    def names(self) -> list[str]:
        names = sorted(
            name.decode() for name in self._redis.command("HKEYS", self._key(keys.MODELS))
        )
        exist = self._redis.commands(("EXISTS", self._key(keys.versions(name))) for name in names)
        return [name for name, exists in zip(names, exist, strict=True) if exists]

    def versions(self, name: str) -> Iterator[Stored]:
        return (_stored(name, member) for member in self._in_order(self._key(keys.versions(name))))

    def get(self, reference: Reference) -> Stored:
        where = (reference.version, reference.version, "BYSCORE") if reference.version else (-1, -1)
        found = self._redis.command("ZRANGE", self._key(keys.versions(reference.name)), *where)
        if not found:
            raise no_such_model(reference)
        return _stored(reference.name, found[0])

    def with_policy(self, reference: Reference) -> tuple[Stored, policy_pb2.Policy]:
        while True:  # If it is deleted between the two reads, `latest` has moved on.
            stored = self.get(reference)
            key, number = self._key(keys.policies(reference.name)), stored.version.version
            if (packed := self._redis.command("HGET", key, number)) is not None:
                return stored, policy_pb2.Policy.FromString(packed)
            if self.get(reference) == stored:
                raise no_such_model(reference)

    def pin(self, reference: Reference, request_id: str) -> tuple[Stored, policy_pb2.Policy]:
        """As `with_policy`, but `latest` means the same version whenever a request is repeated."""
        stored, policy = self.with_policy(reference)
        if reference.version or not request_id:
            return stored, policy
        key, number = self._request_key(str(reference), request_id), stored.version.version
        _, pinned = self._redis.commands(
            [("SET", key, number, "NX", "PX", REQUEST_MS), ("GET", key)]
        )
        if int(pinned) == number:
            return stored, policy
        return self.with_policy(Reference(reference.name, int(pinned)))

    def even_if_pruned(self, reference: Reference) -> Stored:
        """A numbered version, whose weights and policy may be gone."""
        name, where = reference.name, (reference.version or 0, reference.version or 0, "BYSCORE")
        stored, pruned = self._redis.commands(
            ("ZRANGE", key, *where)
            for key in (self._key(keys.versions(name)), self._key(keys.pruned(name)))
        )
        if not stored + pruned:
            raise no_such_model(reference)
        return _stored(name, (stored + pruned)[0])

    def delete(self, stored: Stored, keep_scores: bool = False) -> bool:
        name, digest = stored.version.name, stored.weights.digest
        parts = keys.versions, keys.pruned, keys.policies, keys.scores
        names = [self._key(part(name)) for part in parts]
        names += [*keys.with_users(keys.weights(digest, self._tenant)), keys.SHARED_MODELS]
        arguments = name, stored.version.version, GRACE_MS, int(keep_scores)
        owner = quoted(self._tenant), shared_name(self._tenant, name)
        return bool(self._redis.script("delete_version", names, *arguments, *owner))

    def count_stored(self) -> None:
        """Have the tenant's quota count the versions that it had before it had one."""
        for name in self.names():
            policies, size = self._key(keys.policies(name)), 0
            for member in self._in_order(self._key(keys.versions(name))):
                row, (number, _, fields) = _stored(name, member).weights, member.split(b" ", 2)
                size += len(fields) + self._redis.command("HSTRLEN", policies, number)
                sizes = {policies: size, keys.weights(row.digest, self._tenant): row.row_bytes}
                self._quotas.count(self._tenant, sizes)

    def scores(self, name: str) -> Iterator[model_service_pb2.Score]:
        return map(model_service_pb2.Score.FromString, self._in_order(self._key(keys.scores(name))))

    def unscored_jobs(self) -> list[str]:
        """Any tenant's jobs on a version that are done, and whose score has not been kept yet."""
        return [job_id.decode() for job_id in self._redis.command("SMEMBERS", keys.UNSCORED)]

    def keep_score(self, job_id: str, score: Score | None) -> None:
        if score:
            parts = keys.versions, keys.pruned, keys.scores
            names = [*(self._key(part(score.name)) for part in parts), keys.UNSCORED]
            packed = records.encode(score, model_service_pb2.Score()).SerializeToString()
            self._redis.script("add_score", names, score.version, packed, job_id)
        self._redis.command("SREM", keys.UNSCORED, job_id)

    def _request_key(self, *parts: str) -> str:
        return self._key(keys.request(hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]))

    def _in_order(self, key: str) -> Iterator[bytes]:
        """A set ranked by version number, a page at a time."""
        after = 0
        while page := self._redis.command(
            "ZRANGE", key, f"({after}", "+inf", "BYSCORE", "LIMIT", 0, PAGE, "WITHSCORES"
        ):
            # The page may end among one version's members, so those are read whole.
            last = int(page[-1])
            yield from (
                member for member, n in zip(page[::2], page[1::2], strict=True) if int(n) < last
            )
            yield from self._redis.command("ZRANGE", key, last, last, "BYSCORE")
            after = last


def _stored(name: str, member: bytes) -> Stored:
    number, created, fields = member.split(b" ", 2)
    digest, weights_digest, num_params, metadata_json = json.loads(fields)
    version = ModelVersion(
        name=name,
        version=int(number),
        metadata_json=metadata_json,
        digest=digest,
        create_time=datetime.fromtimestamp(int(created) / 1000, UTC),
    )
    return Stored(version, WeightsRef(weights_digest, 1, num_params))
