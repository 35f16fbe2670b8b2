"""A job's spec, to and from bytes that no release can read only a part of."""

import functools
import re

from google.protobuf.message import DecodeError

from evalfleet.spec.errors import EarlierReleaseError, InvalidJobError
from evalfleet.spec.options import JobSpec
from evalfleet.v1 import job_pb2
from evalfleet.wire import first_release, records, unknown

MOST_CACHED_BYTES = 4096
# The env of a wrapped spec begins so. It is no id, so the first release quotes it in its refusal.
_NOTICE = "only a later release knows "


def encode(spec: JobSpec) -> bytes:
    """A training loop sends one again and again, but for its seeds. Messages join as bytes do."""
    packed, field = spec.derived(_without_seeds)
    packed += job_pb2.JobSpec(seed=spec.seed, seeds=spec.seeds).SerializeToString()
    if field:
        return job_pb2.JobSpec(env=_NOTICE + field, wrapped=packed).SerializeToString()
    return packed


def _without_seeds(spec: JobSpec) -> tuple[bytes, str | None]:
    """Also gives a field that the first release would ignore."""
    message = records.encode(spec, job_pb2.JobSpec())
    message.ClearField("seed")
    message.ClearField("seeds")
    return message.SerializeToString(deterministic=True), first_release.unknown_in(message)


def wrap(message: job_pb2.JobSpec) -> None:
    """If the first release would ignore a part of the spec, make it refuse the whole."""
    if field := first_release.unknown_in(message):
        packed = message.SerializeToString(deterministic=True)
        message.CopyFrom(job_pb2.JobSpec(env=_NOTICE + field, wrapped=packed))


def unwrap(message: job_pb2.JobSpec) -> None:
    if packed := message.wrapped:
        if others := [f.name for f, _ in message.ListFields() if f.name not in ("env", "wrapped")]:
            raise InvalidJobError(f"wrapped: expected only env beside it, got {others[0]}")
        try:
            message.ParseFromString(packed)
        except DecodeError:
            raise InvalidJobError("wrapped: expected a JobSpec, got other bytes") from None
        if message.wrapped:
            raise InvalidJobError("wrapped: expected a plain JobSpec, got a wrapped one")


def earlier_release(refusal: str | None, who: str = "the scheduler") -> EarlierReleaseError | None:
    """What it means, if this is how the first release refuses a wrapped spec."""
    if found := re.fullmatch(rf"env: expected .*, got '{_NOTICE}(\w+)'", refusal or ""):
        return EarlierReleaseError(
            f"{found[1]}: {who} is of an earlier release, which would ignore this. Upgrade it"
        )
    return None


def decode(packed: bytes) -> JobSpec:
    """Raises InvalidJobError."""
    unwrap(message := job_pb2.JobSpec.FromString(packed))
    seed, seeds = message.seed if message.HasField("seed") else None, message.seeds[:]
    message.ClearField("seed")
    message.ClearField("seeds")
    rest = message.SerializeToString()
    if len(rest) > MOST_CACHED_BYTES:  # What reseeded copies share would double its size.
        return _decode(rest + job_pb2.JobSpec(seed=seed, seeds=seeds).SerializeToString())
    return _remembered(rest).reseeded(seed, seeds or None)


def _decode(packed: bytes) -> JobSpec:
    unknown.refuse(message := job_pb2.JobSpec.FromString(packed))
    spec: JobSpec = records.decode(message)
    return spec


_remembered = functools.lru_cache(256)(_decode)
