"""A job's result, to and from messages that a stock client accepts."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec import software
from evalfleet.spec.bookmark import Bookmark
from evalfleet.spec.errors import UnavailableError
from evalfleet.spec.moments import Moments
from evalfleet.spec.result import COLUMN_FIELDS, Result
from evalfleet.spec.samples import Columns, Samples
from evalfleet.v1 import job_pb2
from evalfleet.wire import records
from evalfleet.wire.arrays import DTYPES, decode_columns, encode_columns, pack, unpack

# With the longest causes beside it, a part stays under a stock client's 4 MiB.
PART_BYTES = 3_300_000
EPISODES_A_PART = 100_000  # So many always fit, unless they have further columns or samples.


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
            software=result.software,
            weights_digest=result.weights_digest,
            model=result.model,
            fallback=result.fallback or "",
            warnings=() if number else result.warnings,
        )
        for name in DTYPES:
            setattr(part, name, pack(name, piece(getattr(result, name))))
        for field, columns in _columns_of(result).items():
            if columns:
                encode_columns(columns, getattr(part, field), piece)
        for failure in () if number else result.failures:
            records.encode(failure, part.failures.add())
        for bookmark in bookmarks:
            records.encode(bookmark, part.bookmarks.add())
        yield part


def decode_result(messages: Iterable[job_pb2.Result]) -> Result:
    parts = list(messages)
    if len({(part.engine, part.device, part.software) for part in parts}) > 1:
        raise UnavailableError("the job began again while its result was fetched. Ask for it again")
    device, software_id = software.from_tag(parts[0].device)
    fitness = np.array([value for part in parts for value in part.fitness[:]], np.float64)

    def joined(name: str, dtype: type) -> NDArray[Any]:
        packed = b"".join([getattr(part, name) for part in parts])
        return unpack(name, packed, DTYPES[name]).astype(dtype).reshape(len(fitness), -1)

    def tables(field: str) -> dict[str, Any]:
        columns = decode_columns([getattr(part, field) for part in parts])
        return {
            name: rows.reshape(*returns.shape, *rows.shape[1:]) for name, rows in columns.items()
        }

    returns, lengths = joined("returns", np.float64), joined("lengths", np.int64)
    steps = decode_columns([part.transitions for part in parts])
    seen = decode_columns([part.observations for part in parts])
    final, mean = seen.get("final"), seen.get("mean")
    return Result(
        fitness=fitness,
        ok=np.array([value for part in parts for value in part.ok[:]], np.bool_),
        returns=returns,
        lengths=lengths,
        truncated=joined("truncated", np.bool_),
        seeds=joined("seeds", np.int64),
        engine=parts[0].engine,
        device=device,
        software=parts[0].software or software_id,
        weights_digest=parts[0].weights_digest,
        model=parts[0].model,
        fallback=parts[0].fallback or None,
        warnings=tuple(parts[0].warnings),
        failures=tuple(map(records.decode, parts[0].failures)),
        info=tables("info"),
        agent_returns=tables("agent_returns"),
        samples=Samples.of(steps, returns[0], lengths[0]) if steps else None,
        moments=None if mean is None else Moments(int(lengths.sum()), mean, seen["variance"]),
        final_observations=None if final is None else final.reshape(*returns.shape, -1),
        bookmarks=tuple(records.decode(mark) for part in parts for mark in part.bookmarks),
        **{name: table for name, table in tables("columns").items() if name in COLUMN_FIELDS},
    )


def _columns_of(result: Result) -> dict[str, Columns]:
    seen: Columns = {}
    if result.moments is not None:
        seen |= {"mean": result.moments.mean, "variance": result.moments.variance}
    if result.final_observations is not None:
        seen["final"] = result.final_observations.reshape(-1)
    return {
        "observations": seen,
        "info": _by_episode(result.info),
        "agent_returns": _by_episode(result.agent_returns),
        "columns": _by_episode({name: getattr(result, name) for name in COLUMN_FIELDS}),
        "transitions": result.samples.columns() if result.samples is not None else {},
    }


def _by_episode(tables: dict[str, Any]) -> Columns:
    return {
        name: table.reshape(-1, *table.shape[2:])
        for name, table in tables.items()
        if table is not None
    }
