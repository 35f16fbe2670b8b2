"""From rows to what they say of algorithms. Each training run counts once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from evalfleet.analysis import bootstrap
from evalfleet.analysis.bootstrap import Array, Stratum
from evalfleet.study.references import References
from evalfleet.study.rows import Row

RESAMPLES, THRESHOLDS = 2_000, 101
Plain = dict[str, Any]
ByTask = dict[str, list[Row]]


def given_for(row: Row, references: References) -> str | None:
    """The name under which the user gave the references of this row's task."""
    names = (row.task, row.env, row.metadata.get("trained_on"))
    return next((name for name in names if isinstance(name, str) and name in references), None)


def scales(runs: Sequence[Row], references: References, random: Mapping[str, Row]) -> list[Plain]:
    """For each task, the returns that count as 0 and as 1, or why it has no such pair."""
    found = []
    for task, rows in sorted(_by_task(runs).items()):
        low, high, source, error = None, max(row.returns.mean() for row in rows), "measured", None
        if given := next(filter(None, (given_for(row, references) for row in rows)), None):
            (low, high), source = references[given], "given"
        elif task not in random or not len(random[task].returns):
            error = "random actions have no score"
            error += f": {random[task].error}" if task in random else " yet"
        elif (low := random[task].returns.mean()) >= high:
            error = "no run does better than random actions"
        found.append(
            {"task": task, "random": low, "reference": high, "source": source, "error": error}
        )
    return found


def algorithms(runs: Sequence[Row], scales: Iterable[Plain], confidence: float) -> list[Plain]:
    """The aggregates and the profile of each, over those of its tasks that have a scale."""
    usable = {scale["task"]: scale for scale in scales if not scale["error"]}

    def normalised(row: Row) -> Array:
        low, high = usable[row.task]["random"], usable[row.task]["reference"]
        return np.asarray((row.returns - low) / (high - low))

    runs = [row for row in runs if row.task in usable]
    means = [0.0, 1.0, *(normalised(row).mean() for row in runs)]
    margin = 0.02 * np.ptp(means)
    thresholds = np.linspace(min(means) - margin, max(means) + margin, THRESHOLDS)
    found = []
    for name, tasks in _by_algorithm(runs).items():
        strata = [_stratum(rows, normalised) for rows in tasks.values()]
        estimate = partial(_estimate, strata=strata, confidence=confidence)
        profile = estimate(partial(bootstrap.profile, thresholds))
        found.append(
            {
                "algorithm": name,
                "runs": {task: len(rows) for task, rows in tasks.items()},
                "interval_over": _interval_over(strata),
                **{key: estimate(statistic) for key, statistic in bootstrap.STATISTICS.items()},
                "profile": {"thresholds": thresholds.tolist(), **profile},
            }
        )
    return found


def improvements(runs: Sequence[Row], confidence: float) -> list[Plain]:
    """For each pair of algorithms, over the tasks that both have."""
    found = []
    for (a, ours), (b, theirs) in combinations(_by_algorithm(runs).items(), 2):
        if tasks := sorted(ours.keys() & theirs.keys()):
            strata = [_stratum(side[task]) for side in (ours, theirs) for task in tasks]
            about = {"a": a, "b": b, "tasks": tasks, "interval_over": _interval_over(strata)}
            found.append(about | _estimate(bootstrap.improvement, strata, confidence))
    return found


def _stratum(rows: list[Row], returns: Callable[[Row], Array] = lambda r: r.returns) -> Stratum:
    if len(rows) == 1:
        return Stratum(returns(rows[0]), is_one_run=True)
    return Stratum(np.array([returns(row).mean() for row in rows]))


def _estimate(
    statistic: Callable[[bootstrap.Scores], Array], strata: list[Stratum], confidence: float
) -> Plain:
    value, low, high = bootstrap.estimate(statistic, strata, confidence, RESAMPLES).tolist()
    return {"value": value, "low": low, "high": high}


def _interval_over(strata: list[Stratum]) -> str:
    alone = [stratum.is_one_run for stratum in strata]
    return "episodes" if all(alone) else "runs and episodes" if any(alone) else "runs"


def _by_task(rows: Iterable[Row]) -> ByTask:
    found: ByTask = {}
    for row in rows:
        found.setdefault(row.task, []).append(row)
    return found


def _by_algorithm(rows: Sequence[Row]) -> dict[str, ByTask]:
    names = sorted({row.algorithm for row in rows})
    return {name: _by_task(row for row in rows if row.algorithm == name) for name in names}
