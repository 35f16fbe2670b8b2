"""Turns a run's entries into Markdown and JSON."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import permutations
from statistics import fmean

from benchmarks.records import Entry
from benchmarks.targets import TARGETS, Target
from benchmarks.workloads import WORKLOADS

# From (workload, subject, peer) to how many times as fast as the peer the subject was.
Ratios = dict[tuple[str, str, str], float]


def as_markdown(
    entries: Sequence[Entry],
    machine: Mapping[str, object],
    rounds: int,
    targets: Sequence[Target] = TARGETS,
) -> str:
    """Speed-ups are those of the first target's subject."""
    ratios, subject = _ratios(entries), targets[0].subject
    results = _table(
        (
            "Workload",
            "Contestant",
            "Median",
            "Min to max",
            f"Speed-up of {subject}",
            "Cold start",
            "Mean return",
            "Note",
        ),
        (_result_row(entry, subject, ratios) for entry in entries if entry.status == "measured"),
    )
    verdicts = _table(
        ("Workload", "Subject", "Peer", "Target", "Measured", "Verdict"),
        (_target_row(target, ratios) for target in targets),
    )
    heading = (
        f"{machine['processor']}, {machine['cores']} cores, Python {machine['python']}. "
        f"Timed rounds: {rounds}. Cold start is the process's start-up plus its first call."
    )
    sections = [heading, results, verdicts]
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
                "measured": _measured(target, ratios),
                "verdict": _verdict(target, ratios),
            }
            for target in TARGETS
        ],
        "entries": [
            asdict(entry)
            | {
                "unit": entry.unit,
                "spread": entry.spread()._asdict() if entry.status == "measured" else None,
                "service_speedup": ratios.get((entry.workload, "service", entry.contestant)),
            }
            for entry in entries
        ],
    }
    return json.dumps(document, indent=2) + "\n"


def _ratios(entries: Sequence[Entry]) -> Ratios:
    measured = [entry for entry in entries if entry.status == "measured"]
    return {
        (subject.workload, subject.contestant, peer.contestant): subject.times_as_fast_as(peer)
        for subject, peer in permutations(measured, 2)
        if subject.workload == peer.workload
    }


def _measured(target: Target, ratios: Ratios) -> float | None:
    return ratios.get((target.workload, target.subject, target.peer))


def _verdict(target: Target, ratios: Ratios) -> str:
    ratio = _measured(target, ratios)
    if ratio is None:
        return "not measured"
    return "met" if ratio >= target.ratio else "missed"


def _result_row(entry: Entry, subject: str, ratios: Ratios) -> tuple[str, ...]:
    digits = 2 if entry.unit == "ms" else 0
    median, low, high = (f"{figure:,.{digits}f}" for figure in entry.spread())
    return (
        entry.workload,
        entry.contestant,
        f"{median} {entry.unit}",
        f"{low} to {high}",
        _times(ratios.get((entry.workload, subject, entry.contestant))),
        f"{entry.startup_seconds:.1f} + {entry.first_call_seconds:.1f} s",
        f"{fmean(call.mean_return for calls in entry.rounds for call in calls):,.1f}",
        entry.note,
    )


def _target_row(target: Target, ratios: Ratios) -> tuple[str, ...]:
    names = target.workload, target.subject, target.peer
    return *names, _times(target.ratio), _times(_measured(target, ratios)), _verdict(target, ratios)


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
