"""Each tenant's weight and limits. They are in Redis, so that the scripts can keep to them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from evalfleet.spec.errors import FleetFullError
from evalfleet.spec.tenants import Tenant, quoted
from evalfleet.store import keys
from evalfleet.store.connection import Connection
from evalfleet.store.room import Room
from evalfleet.store.sockets import Argument, Command

Kind = Literal["stored_bytes", "queued_jobs", "queued_episodes"]
KINDS: tuple[Kind, ...] = get_args(Kind)
Reply = TypeVar("Reply")

LIMITS_MS = 600_000
NO_LIMIT = 2**53  # Bytes are counted all the same.
_ADVICE = {
    "stored_bytes": "Fetch its finished jobs, wait for its unfinished ones, or delete versions "
    "with `evalfleet models prune`, whose room is free after 10 s",
    "queued_jobs": "Submit again when some have finished",
    "queued_episodes": "Submit again when some jobs have finished. A job with `steps` or "
    "`until_stopped` counts the most episodes that it could run",
}


class Quota(NamedTuple):
    used: int
    limit: int | None


class QuotaError(FleetFullError):
    def __init__(self, tenant: str, kind: Kind, quota: Quota) -> None:
        super().__init__(
            f"tenant {tenant!r} has a quota of {quota.limit or 0:,} {kind.replace('_', ' ')} "
            f"(max_{kind}), and this does not fit beside the {quota.used:,} that it has. "
            f"{_ADVICE[kind]}, or ask the operator for more"
        )
        self.kind = kind


class Quotas:
    def __init__(self, connection: Connection, room: Room) -> None:
        self._redis, self._room = connection, room
        self._limits: dict[str, list[Argument]] = {}  # Names and values, by tenant

    def set(self, tenant: Tenant) -> bool:
        """Call it often. Gives whether the tenant's bytes were not being counted until now."""
        limits = {kind: getattr(tenant, f"max_{kind}") for kind in KINDS}
        values = {"weight": tenant.weight, "history": tenant.max_history, "stored_bytes": NO_LIMIT}
        values |= {kind: limit for kind, limit in limits.items() if limit is not None}
        words = self._limits[tenant.name] = [word for pair in values.items() for word in pair]
        key = keys.of(tenant.name, keys.LIMITS)
        return bool(self._redis.script("set_limits", [key], LIMITS_MS, *words))

    def count(self, tenant: str, sizes: Mapping[str, int]) -> None:
        self._redis.script("count_stored", [*sizes], quoted(tenant), *sizes.values())

    def forget_gone(self, tenant: str) -> None:
        """Stop counting what has expired or been deleted."""
        key, cursor = keys.of(tenant, keys.STORED), b"0"
        while (cursor := self._redis.script("forget_stored", [key], cursor)) != b"0":
            pass

    def of(self, tenant: str) -> dict[Kind, Quota]:
        *used, limits = self._redis.commands(
            [
                ("HGET", keys.of(tenant, keys.STORED), "total"),
                ("ZCARD", keys.of(tenant, keys.ACTIVE)),
                ("GET", keys.of(tenant, keys.QUEUED_EPISODES)),
                ("HMGET", keys.of(tenant, keys.LIMITS), *KINDS),
            ]
        )
        return {
            kind: Quota(int(amount or 0), int(most) if most and int(most) != NO_LIMIT else None)
            for kind, amount, most in zip(KINDS, used, limits, strict=True)
        }

    def check_size(self, tenant: str, size: int) -> None:
        """Refuse an upload that could never fit, before it takes any room."""
        if (quota := self.of(tenant)["stored_bytes"]).limit is not None and size > quota.limit:
            raise QuotaError(tenant, "stored_bytes", quota)

    def within(
        self, tenant: str, run: Callable[..., Reply], before: Sequence[Command] = ()
    ) -> Reply:
        """Run a script that may name a full quota. Raises QuotaError if no room can be made."""
        if words := self._limits.get(tenant):  # Redis may just have come back empty.
            key = keys.of(tenant, keys.LIMITS)
            before = [("HSET", key, *words), ("PEXPIRE", key, LIMITS_MS), *before]
        script = functools.partial(run, before=before)
        reply = script()
        if _full_quota(reply) == "stored_bytes":
            self.forget_gone(tenant)
            if _full_quota(reply := script()) and self._room.give_up_all_of(tenant):
                self.forget_gone(tenant)
                reply = script()
        if kind := _full_quota(reply):
            raise QuotaError(tenant, kind, self.of(tenant)[kind])
        return reply


_BY_OUTCOME = {kind.encode(): kind for kind in KINDS}


def _full_quota(reply: Any) -> Kind | None:
    return _BY_OUTCOME.get(reply[0] if isinstance(reply, list) else reply)
