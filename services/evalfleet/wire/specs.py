"""Reads a job's spec. A training loop sends the same one again and again, but for its seed."""

import functools

from evalfleet.spec.options import JobSpec
from evalfleet.v1 import job_pb2
from evalfleet.wire import records

MOST_CACHED_BYTES = 4096


def decode(packed: bytes) -> JobSpec:
    """Raises InvalidJobError."""
    if len(packed) > MOST_CACHED_BYTES:
        return _decode(packed)
    message = job_pb2.JobSpec.FromString(packed)
    if not (seed := message.seed):
        return _remembered(packed)
    message.seed = 0
    return _remembered(message.SerializeToString()).reseeded(seed)


def _decode(packed: bytes) -> JobSpec:
    spec: JobSpec = records.decode(job_pb2.JobSpec.FromString(packed))
    return spec


_remembered = functools.lru_cache(256)(_decode)
