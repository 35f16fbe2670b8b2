"""Turns a run's entries into Markdown and JSON."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from statistics import fmean

from benchmarks.records import Entry
from benchmarks.targets import TARGETS, Target
from benchmarks.workloads import WORKLOADS

SUBJECT = "service"

# From (workload, peer) to how many times as fast as that peer the service was.
Ratios = dict[tuple[str, str], float]


def as_markdown(entries: Sequence[Entry], machine: Mapping[str, object], rounds: int) -> str:
    ratios = _ratios(entries)
    results = _table(
        (
            "Workload",
            "Contestant",
            "Median",
            "Min to max",
            "Service's speed-up",
            "Cold start",
            "Mean return",
            "Note",
        ),
        (_result_row(entry, ratios) for entry in entries if entry.status == "measured"),
    )
    targets = _table(
        ("Workload", "Peer", "Target", "Measured", "Verdict"),
        (_target_row(target, ratios) for target in TARGETS),
    )
    heading = (
        f"{machine['processor']}, {machine['cores']} cores, Python {machine['python']}. "
        f"Timed rounds: {rounds}. Cold start is the process's start-up plus its first call."
    )
    sections = [heading, results, targets]
    if absences := _absences(entries):
        sections.append(_table(("Contestant", "Workloads", "Not measured"), absences))
    return "\n\n".join(sections) + "\n"


def as_json(entries: Sequence[Entry], machine: Mapping[str, object], rounds: int) -> str:
    ratios = _ratios(entries)
    document = {
        "machine": machine,
        "rounds": rounds,
        "workloads": {entry.workload: asdict(WORKLOADS[entry.workload]) for entry in entries},
        "targets": [
            target._asdict()
            | {
                "measured": ratios.get((target.workload, target.peer)),
                "verdict": _verdict(target, ratios),
            }
            for target in TARGETS
        ],
        "entries": [
            asdict(entry)
            | {
                "unit": entry.unit,
                "spread": entry.spread()._asdict() if entry.status == "measured" else None,
                "service_speedup": ratios.get((entry.workload, entry.contestant)),
            }
            for entry in entries
        ],
    }
    return json.dumps(document, indent=2) + "\n"


def _ratios(entries: Sequence[Entry]) -> Ratios:
    measured = [entry for entry in entries if entry.status == "measured"]
    subjects = {entry.workload: entry for entry in measured if entry.contestant == SUBJECT}
    return {
        (entry.workload, entry.contestant): subjects[entry.workload].times_as_fast_as(entry)
        for entry in measured
        if entry.workload in subjects and entry.contestant != SUBJECT
    }


def _verdict(target: Target, ratios: Ratios) -> str:
    ratio = ratios.get((target.workload, target.peer))
    if ratio is None:
        return "not measured"
    return "met" if ratio >= target.ratio else "missed"


def _result_row(entry: Entry, ratios: Ratios) -> tuple[str, ...]:
    digits = 2 if entry.unit == "ms" else 0
    median, low, high = (f"{figure:,.{digits}f}" for figure in entry.spread())
    return (
        entry.workload,
        entry.contestant,
        f"{median} {entry.unit}",
        f"{low} to {high}",
        _times(ratios.get((entry.workload, entry.contestant))),
        f"{entry.startup_seconds:.1f} + {entry.first_call_seconds:.1f} s",
        f"{fmean(call.mean_return for calls in entry.rounds for call in calls):,.1f}",
        entry.note,
    )


def _target_row(target: Target, ratios: Ratios) -> tuple[str, ...]:
    measured = _times(ratios.get((target.workload, target.peer)))
    return target.workload, target.peer, _times(target.ratio), measured, _verdict(target, ratios)


def _absences(entries: Sequence[Entry]) -> list[tuple[str, ...]]:
    workloads: dict[tuple[str, str], list[str]] = {}
    for entry in entries:
        if entry.status != "measured":
            reason = f"{entry.status}: {entry.note}"
            workloads.setdefault((entry.contestant, reason), []).append(entry.workload)
    return [(name, ", ".join(on), reason) for (name, reason), on in sorted(workloads.items())]


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:,.2f}x"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
