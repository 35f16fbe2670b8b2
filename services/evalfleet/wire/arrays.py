"""The messages that carry arrays, as packed little-endian bytes."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.core import checks, report
from evalfleet.core.report import Outcomes, Report
from evalfleet.core.result import Result
from evalfleet.v1 import job_pb2, report_service_pb2
from evalfleet.wire import records

# With as many fitness values and the longest causes, a part stays under a stock client's 4 MiB.
EPISODES_A_PART = 100_000

_DTYPES = {"returns": "<f8", "lengths": "<i4", "truncated": "u1", "seeds": "<i8"}


def unpack(field: str, packed: bytes, dtype: Any) -> NDArray[Any]:
    size = np.dtype(dtype).itemsize
    if len(packed) % size:
        raise checks.invalid(field, f"a multiple of {size} bytes", len(packed))
    return np.frombuffer(packed, dtype)


def encode_report(source: Report, message: report_service_pb2.Report) -> None:
    message.engine, message.warning = source.engine, source.warning
    message.num_params, message.device = source.num_params, source.device
    records.encode(source.seconds, message.run_time)
    for name in ("returns", "lengths", "truncated"):
        setattr(message.outcomes, name, _pack(name, getattr(source.outcomes, name)))
    message.outcomes.causes.update(source.outcomes.causes)


def decode_report(message: report_service_pb2.Report) -> Report:
    return Report(
        decode_outcomes(message.outcomes),
        checks.name("engine", message.engine) if message.engine else "",
        checks.integer("num_params", message.num_params, 0, 2**40),
        checks.number("run_time", records.seconds(message.run_time), 0, 1e9),
        report.shortened(message.warning),
        checks.name("device", message.device or "cpu"),
    )


def decode_outcomes(message: report_service_pb2.Outcomes) -> Outcomes:
    returns, lengths, truncated = (
        unpack(name, getattr(message, name), _DTYPES[name])
        for name in ("returns", "lengths", "truncated")
    )
    if not len(returns) == len(lengths) == len(truncated):
        counts = len(returns), len(lengths), len(truncated)
        raise checks.invalid("outcomes", "as many returns, lengths and flags", counts)
    if len(lengths) and lengths.min() < 0:
        raise checks.invalid("lengths", "no negative length", int(lengths.min()))
    causes = {
        checks.integer("causes", episode, 0, len(returns) - 1): report.shortened(cause)
        for episode, cause in message.causes.items()
    }
    return Outcomes(returns, lengths, truncated != 0, causes)


def encode_result(result: Result) -> Iterator[job_pb2.Result]:
    for start in range(0, max(result.returns.size, 1), EPISODES_A_PART):
        where = slice(start, start + EPISODES_A_PART)
        part = job_pb2.Result(
            fitness=result.fitness[where].tolist(),
            ok=result.ok[where].tolist(),
            engine=result.engine,
            device=result.device,
            weights_digest=result.weights_digest,
        )
        for name in _DTYPES:
            setattr(part, name, _pack(name, getattr(result, name).reshape(-1)[where]))
        for failure in () if start else result.failures:
            records.encode(failure, part.failures.add())
        yield part


def decode_result(messages: Iterable[job_pb2.Result]) -> Result:
    parts = list(messages)
    fitness = np.concatenate([np.array(part.fitness, np.float64) for part in parts])

    def joined(name: str, dtype: type) -> NDArray[Any]:
        pieces = [unpack(name, getattr(part, name), _DTYPES[name]) for part in parts]
        return np.concatenate(pieces).astype(dtype, copy=False).reshape(len(fitness), -1)

    return Result(
        fitness=fitness,
        ok=np.concatenate([np.array(part.ok, np.bool_) for part in parts]),
        returns=joined("returns", np.float64),
        lengths=joined("lengths", np.int64),
        truncated=joined("truncated", np.bool_),
        seeds=joined("seeds", np.int64),
        engine=parts[0].engine,
        device=parts[0].device,
        weights_digest=parts[0].weights_digest,
        failures=tuple(map(records.decode, parts[0].failures)),
    )


def _pack(name: str, values: NDArray[Any]) -> bytes:
    return values.astype(_DTYPES[name], copy=False).tobytes()
