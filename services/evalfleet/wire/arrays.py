"""The messages that carry arrays, as packed little-endian bytes."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.core import checks, report
from evalfleet.core.bookmark import Bookmark
from evalfleet.core.moments import Moments
from evalfleet.core.report import Outcomes, Report
from evalfleet.core.result import Result
from evalfleet.core.samples import FINAL, SUMS, TRANSITION, Columns, Samples
from evalfleet.v1 import job_pb2, report_service_pb2
from evalfleet.wire import records

# With the longest causes beside it, a part stays under a stock client's 4 MiB.
PART_BYTES = 3_300_000
EPISODES_A_PART = 100_000  # So many always fit, unless they have further columns or samples.

_DTYPES: dict[str, np.dtype[Any]] = {
    "returns": np.dtype("<f8"),
    "lengths": np.dtype("<i4"),
    "truncated": np.dtype("u1"),
    "seeds": np.dtype("<i8"),
}
_RANKS = {FINAL: 2, SUMS: 3}
_ARRAY_DTYPES = (
    *("bool", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)


def unpack(field: str, packed: bytes, dtype: Any) -> NDArray[Any]:
    size = np.dtype(dtype).itemsize
    if len(packed) % size:
        raise checks.invalid(field, f"a multiple of {size} bytes", len(packed))
    return np.frombuffer(packed, dtype)


def encode_report(source: Report, message: report_service_pb2.Report) -> None:
    message.engine, message.warning = source.engine, source.warning
    message.num_params, message.device = source.num_params, source.device
    records.encode(source.seconds, message.run_time)
    encode_outcomes(source.outcomes, message.outcomes)


def encode_outcomes(
    source: Outcomes, message: report_service_pb2.Outcomes
) -> report_service_pb2.Outcomes:
    for name in ("returns", "lengths", "truncated"):
        setattr(message, name, _pack(name, getattr(source, name)))
    if source.causes or source.columns or source.transitions or source.bookmarks:
        message.causes.update(source.causes)
        _encode_columns(source.columns, message.columns)
        _encode_columns(source.all_transitions(), message.transitions)
        for episode, bookmark in source.bookmarks.items():
            records.encode(bookmark, message.bookmarks[episode])
    return message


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
    if not (message.causes or message.columns or message.transitions or message.bookmarks):
        return Outcomes(returns, lengths, truncated != 0)
    causes = {
        checks.integer("causes", episode, 0, len(returns) - 1): report.shortened(cause)
        for episode, cause in message.causes.items()
    }
    columns = _decode_columns([message.columns], rows=len(returns))
    steps = _decode_columns([message.transitions], rows=int(lengths.sum(dtype=np.int64)))
    misshapen = any(values.ndim != _RANKS.get(name, 1) for name, values in columns.items())
    if misshapen or (steps and {*TRANSITION} - {*steps}):
        raise checks.invalid("outcomes", "flat columns and whole transitions", [*columns, *steps])
    bookmarks = {
        checks.integer("bookmarks", episode, 0, len(returns) - 1): records.decode(bookmark)
        for episode, bookmark in message.bookmarks.items()
    }
    transitions = {0: steps} if steps else {}
    return Outcomes(returns, lengths, truncated != 0, causes, columns, transitions, bookmarks)


def count_parts(result: Result) -> int:
    return len(_bookmarks_by_part(result))


def _bookmarks_by_part(result: Result) -> list[list[Bookmark]]:
    """Arrays are spread evenly over the first parts. Bookmarks stay whole, and follow them."""
    count = _parts_of_arrays(result)
    parts: list[list[Bookmark]] = [[] for _ in range(count)]
    room = PART_BYTES - _bytes_of_arrays(result) // count
    for bookmark in result.bookmarks:
        if bookmark.nbytes > room:
            parts.append([])
            room = PART_BYTES
        parts[-1].append(bookmark)
        room -= bookmark.nbytes
    return parts


def _parts_of_arrays(result: Result) -> int:
    return max(math.ceil(_bytes_of_arrays(result) / PART_BYTES), 1)


def _bytes_of_arrays(result: Result) -> int:
    arrays = [array for columns in _columns_of(result).values() for array in columns.values()]
    return 9 * len(result.fitness) + 21 * result.returns.size + sum(a.nbytes for a in arrays)


def encode_result(result: Result) -> Iterator[job_pb2.Result]:
    count = _parts_of_arrays(result)
    for number, bookmarks in enumerate(_bookmarks_by_part(result)):

        def piece(values: NDArray[Any], number: int = number) -> NDArray[Any]:
            if count == 1 and not number:
                return values
            size = math.ceil(values.size / count)
            return values.reshape(-1)[number * size : (number + 1) * size]

        part = job_pb2.Result(
            fitness=piece(result.fitness).tolist(),
            ok=piece(result.ok).tolist(),
            engine=result.engine,
            device=result.device,
            weights_digest=result.weights_digest,
            model=result.model,
        )
        for name in _DTYPES:
            setattr(part, name, _pack(name, piece(getattr(result, name))))
        for field, columns in _columns_of(result).items():
            if columns:
                _encode_columns(columns, getattr(part, field), piece)
        for failure in () if number else result.failures:
            records.encode(failure, part.failures.add())
        for bookmark in bookmarks:
            records.encode(bookmark, part.bookmarks.add())
        yield part


def decode_result(messages: Iterable[job_pb2.Result]) -> Result:
    parts = list(messages)
    fitness = np.array([value for part in parts for value in part.fitness[:]], np.float64)

    def joined(name: str, dtype: type) -> NDArray[Any]:
        packed = b"".join([getattr(part, name) for part in parts])
        return unpack(name, packed, _DTYPES[name]).astype(dtype).reshape(len(fitness), -1)

    def tables(field: str) -> Columns:
        columns = _decode_columns([getattr(part, field) for part in parts])
        return {name: values.reshape(len(fitness), -1) for name, values in columns.items()}

    returns, lengths = joined("returns", np.float64), joined("lengths", np.int64)
    steps = _decode_columns([part.transitions for part in parts])
    seen = _decode_columns([part.observations for part in parts])
    final, mean = seen.get("final"), seen.get("mean")
    return Result(
        fitness=fitness,
        ok=np.array([value for part in parts for value in part.ok[:]], np.bool_),
        returns=returns,
        lengths=lengths,
        truncated=joined("truncated", np.bool_),
        seeds=joined("seeds", np.int64),
        engine=parts[0].engine,
        device=parts[0].device,
        weights_digest=parts[0].weights_digest,
        model=parts[0].model,
        failures=tuple(map(records.decode, parts[0].failures)),
        info=tables("info"),
        agent_returns=tables("agent_returns"),
        samples=Samples.of(steps, returns[0], lengths[0]) if steps else None,
        moments=None if mean is None else Moments(int(lengths.sum()), mean, seen["variance"]),
        final_observations=None if final is None else final.reshape(*returns.shape, -1),
        bookmarks=tuple(records.decode(mark) for part in parts for mark in part.bookmarks),
    )


def _columns_of(result: Result) -> dict[str, Columns]:
    seen: Columns = {}
    if result.moments is not None:
        seen |= {"mean": result.moments.mean, "variance": result.moments.variance}
    if result.final_observations is not None:
        seen["final"] = result.final_observations.reshape(-1)
    return {
        "observations": seen,
        "info": {name: values.reshape(-1) for name, values in result.info.items()},
        "agent_returns": {
            name: values.reshape(-1) for name, values in result.agent_returns.items()
        },
        "transitions": result.samples.columns() if result.samples is not None else {},
    }


def _encode_columns(columns: Columns, target: Any, piece: Any = np.ravel) -> None:
    for name, values in columns.items():
        target[name].dtype = values.dtype.name
        target[name].row_shape.extend(values.shape[1:])
        target[name].data = (
            piece(values).astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
        )


def _decode_columns(parts: Sequence[Mapping[str, job_pb2.Array]], rows: int = -1) -> Columns:
    columns = {}
    for name, first in sorted(parts[0].items()) if parts[0] else ():
        dtype = np.dtype(checks.choice("dtype", first.dtype, _ARRAY_DTYPES)).newbyteorder("<")
        values = np.concatenate([unpack("data", part[name].data, dtype) for part in parts])
        shape = checks.integers("row_shape", list(first.row_shape), 1, 2**31, most=8)
        try:
            columns[name] = values.reshape(rows, *shape)
        except ValueError:
            raise checks.invalid("data", f"{rows} rows of {shape}", len(values)) from None
    return columns


def _pack(name: str, values: NDArray[Any]) -> bytes:
    return values.astype(_DTYPES[name], copy=False).tobytes()
