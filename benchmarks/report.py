"""Turns a run's entries into Markdown and JSON."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict

from benchmarks.records import Entry
from benchmarks.targets import TARGETS, Deadline, Target
from benchmarks.workloads import WORKLOADS


def as_markdown(
    entries: Sequence[Entry],
    machine: Mapping[str, object],
    targets: Sequence[Target | Deadline] = TARGETS,
) -> str:
    """Speed-ups are those of the first target's subject."""
    subject = targets[0].subject
    measured = [entry for entry in entries if entry.status == "measured"]
    subjects = {entry.workload: entry for entry in measured if entry.contestant == subject}
    columns = "Workload", "Contestant", "Median", "Min to max", f"Speed-up of {subject}"
    columns += "A job", "Rounds", "Cold start", "Mean return", "Note"
    versions = {pair for entry in measured for pair in entry.versions.items()}
    sections = [
        f"{machine['processor']}, {machine['cores']} cores, Python {machine['python']}. "
        "Cold start is the process's start-up plus its first call.",
        _table(columns, (_row(entry, subjects.get(entry.workload)) for entry in measured)),
        _table(
            ("Workload", "Subject", "Target", "Measured", "Verdict"),
            (target.judge(entries) for target in targets),
        ),
        f"Versions: {', '.join(map(' '.join, sorted(versions)))}.",
    ]
    if absences := _absences(entries):
        sections.append(_table(("Contestant", "Workloads", "Not measured"), absences))
    return "\n\n".join(sections) + "\n"


def as_json(entries: Sequence[Entry], machine: Mapping[str, object]) -> str:
    document = {
        "machine": machine,
        "workloads": {entry.workload: asdict(WORKLOADS[entry.workload]) for entry in entries},
        "targets": [target.judge(entries)._asdict() for target in TARGETS],
        "entries": [
            asdict(entry)
            | {"spread": entry.spread()._asdict() if entry.status == "measured" else None}
            for entry in entries
        ],
    }
    return json.dumps(document, indent=2) + "\n"


def _row(entry: Entry, subject: Entry | None) -> tuple[str, ...]:
    digits = 2 if entry.unit == "ms" else 0
    median, low, high = (f"{figure:,.{digits}f}" for figure in entry.spread())
    return (
        entry.workload,
        entry.contestant,
        f"{median} {entry.unit}",
        f"{low} to {high}",
        f"{subject.times_as_fast_as(entry):,.2f}x" if subject and subject is not entry else "",
        f"{entry.job_seconds():.3g} s",
        str(len(entry.rounds)),
        f"{entry.startup_seconds:.1f} + {entry.first_call_seconds:.1f} s",
        f"{entry.mean_return():,.1f}",
        entry.note,
    )


def _absences(entries: Sequence[Entry]) -> list[tuple[str, ...]]:
    workloads: dict[tuple[str, str], list[str]] = {}
    for entry in entries:
        if entry.status != "measured":
            reason = f"{entry.status}: {entry.note}"
            workloads.setdefault((entry.contestant, reason), []).append(entry.workload)
    return [(name, ", ".join(on), reason) for (name, reason), on in sorted(workloads.items())]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
