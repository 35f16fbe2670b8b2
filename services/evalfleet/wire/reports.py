"""A task's report, to and from its message."""

import numpy as np

from evalfleet.spec import checks, report
from evalfleet.spec.report import Outcomes, Report
from evalfleet.spec.samples import TRANSITION
from evalfleet.spec.software import from_tag, tag
from evalfleet.v1 import report_service_pb2
from evalfleet.wire import records
from evalfleet.wire.arrays import DTYPES, decode_columns, encode_columns, pack, unpack


def encode_report(source: Report, message: report_service_pb2.Report) -> None:
    message.engine, message.warning = source.engine, source.warning
    message.num_params, message.device = source.num_params, tag(source.device, source.software)
    message.fallback, message.spaces_json = source.fallback, source.spaces_json
    message.batch = source.batch
    records.encode(source.seconds, message.run_time)
    records.encode(source.worker_seconds, message.worker_time)
    encode_outcomes(source.outcomes, message.outcomes)


def encode_outcomes(
    source: Outcomes, message: report_service_pb2.Outcomes
) -> report_service_pb2.Outcomes:
    for name in ("returns", "lengths", "truncated"):
        setattr(message, name, pack(name, getattr(source, name)))
    if source.causes or source.columns or source.transitions or source.bookmarks:
        message.causes.update(source.causes)
        message.notes.extend(sorted(source.notes))
        encode_columns(source.columns, message.columns)
        encode_columns(source.all_transitions(), message.transitions)
        for episode, bookmark in source.bookmarks.items():
            records.encode(bookmark, message.bookmarks[episode])
    return message


def decode_report(message: report_service_pb2.Report, software: str) -> Report:
    return Report(
        decode_outcomes(message.outcomes),
        checks.name("engine", message.engine) if message.engine else "",
        checks.integer("num_params", message.num_params, 0, 2**40),
        checks.number("run_time", records.seconds(message.run_time), 0, 1e9),
        report.shortened(message.warning),
        from_tag(checks.name("device", message.device or "cpu"))[0],
        report.shortened(message.fallback),
        message.spaces_json,
        software,
        max(message.batch, 1),
        checks.number("worker_time", records.seconds(message.worker_time), 0, 1e9),
    )


def unpack_outcomes(packed: bytes) -> Outcomes:
    return decode_outcomes(report_service_pb2.Outcomes.FromString(packed))


def decode_outcomes(message: report_service_pb2.Outcomes) -> Outcomes:
    returns, lengths, truncated = (
        unpack(name, getattr(message, name), DTYPES[name])
        for name in ("returns", "lengths", "truncated")
    )
    if not len(returns) == len(lengths) == len(truncated):
        counts = len(returns), len(lengths), len(truncated)
        raise checks.invalid("outcomes", "as many returns, lengths and flags", counts)
    if not message.lengths[3::4].isascii():  # The byte that has each one's sign
        raise checks.invalid("lengths", "no negative length", int(lengths.min()))
    if not (message.causes or message.columns or message.transitions or message.bookmarks):
        return Outcomes(returns, lengths, truncated != 0)
    causes = {
        checks.integer("causes", episode, 0, len(returns) - 1): report.shortened(cause)
        for episode, cause in message.causes.items()
    }
    columns = decode_columns([message.columns], rows=len(returns))
    steps = decode_columns([message.transitions], rows=int(lengths.sum(dtype=np.int64)))
    if steps and {*TRANSITION} - {*steps}:
        raise checks.invalid("outcomes", "whole transitions", list(steps))
    bookmarks = {
        checks.integer("bookmarks", episode, 0, len(returns) - 1): records.decode(bookmark)
        for episode, bookmark in message.bookmarks.items()
    }
    transitions = {0: steps} if steps else {}
    notes = set(map(report.shortened, message.notes))
    return Outcomes(
        returns, lengths, truncated != 0, causes, columns, transitions, bookmarks, notes
    )
