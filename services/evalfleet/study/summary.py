"""What `summary.json` and `episodes.csv` hold."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from evalfleet.analysis.statistics import summarize
from evalfleet.spec.text import printable
from evalfleet.study import comparison
from evalfleet.study.comparison import Plain
from evalfleet.study.folder import FORMAT, FORMAT_VERSION
from evalfleet.study.references import References
from evalfleet.study.rows import Row
from evalfleet.study.runs import finals

_COLUMNS = "agent algorithm run step env episode seed return length truncated error"
_OF_THE_JOB = ("weights_digest", "engine", "device", "fallback")


def document(
    rows: Sequence[Row],
    random: Mapping[str, Row],
    references: References,
    confidence: float,
    **about: Any,
) -> Plain:
    """`random` has the score of random actions on each task."""
    runs = finals(rows)
    scales = comparison.scales(runs, references, random)
    algorithms = comparison.algorithms(runs, scales, confidence)
    counted = {row.name for row in runs}
    unused = references.keys() - {comparison.given_for(row, references) for row in rows}
    whole = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **about,
        "confidence": confidence,
        "notes": [
            *_notes_on_runs(rows, runs, algorithms),
            *_notes_on_scales(scales, algorithms, sorted(unused), bool(references)),
        ],
        "agents": [_agent(row, row.name in counted, confidence) for row in rows],
        "scales": scales,
        "algorithms": algorithms,
        "improvements": comparison.improvements(runs, confidence),
    }
    # JSON has no infinity, which is where the interval of one episode ends.
    return dict(json.loads(json.dumps(whole), parse_constant=lambda _: None))


def episodes_csv(rows: Iterable[Row]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(_COLUMNS.split())
    for row in rows:
        if played := row.episodes:
            agent = *map(_as_text, (row.name, row.algorithm, row.run)), row.step, _as_text(row.env)
            columns = played.seeds, played.returns, played.lengths, played.truncated
            episodes = zip(*columns, map(_as_text, played.errors), strict=True)
            writer.writerows((*agent, number, *one) for number, one in enumerate(episodes))
    return text.getvalue()


def _as_text(words: str) -> str:
    """A spreadsheet would run a cell that opens as a formula does."""
    words = printable(words)
    return f"'{words}" if words.lstrip().startswith(("=", "+", "-", "@")) else words


def _agent(row: Row, stands_for_run: bool, confidence: float) -> Plain:
    return {
        **{
            name: getattr(row, name) for name in ("name", "algorithm", "run", "step", "env", "task")
        },
        "stands_for_run": stands_for_run,
        "error": row.error,
        "warnings": row.warnings,
        "summary": asdict(summarize(row.returns, confidence)) if len(row.returns) else None,
        "options": row.options,
        **{name: getattr(row.episodes, name, None) for name in _OF_THE_JOB},
        "metadata": row.metadata,
    }


def _notes_on_runs(rows: Sequence[Row], runs: list[Row], algorithms: list[Plain]) -> Iterator[str]:
    if alone := [one["algorithm"] for one in algorithms if one["interval_over"] != "runs"]:
        yield (
            f"On some or all environments there is only one training run of {', '.join(alone)}. "
            "There an interval covers the luck of the episodes. It does not cover how another "
            "training run would fare, which often matters more."
        )
    if len({frozenset(one["runs"]) for one in algorithms}) > 1:
        yield (
            "The algorithms were not all scored on the same environments, so their aggregates and "
            "profiles are not comparable. The probability of improvement uses only the "
            "environments that both algorithms have."
        )
    if uneven := [one["algorithm"] for one in algorithms if len({*one["runs"].values()}) > 1]:
        yield (
            f"Some environments have more runs of {', '.join(uneven)} than others. They weigh more "
            "in the IQM, the optimality gap and the profile."
        )
    if bare := [row.name for row in rows if row.lacks_statistics and not row.error]:
        yield (
            f"These seem to need VecNormalize statistics that were not found, so their scores may "
            f"be far too low: {', '.join(bare)}. Put each in a folder with its own statistics."
        )
    longest: Counter[tuple[str, str]] = Counter()
    for row in runs:
        longest[row.algorithm, row.task] = max(longest[row.algorithm, row.task], row.step or 0)
    for row in runs:
        if row.step is not None and row.step < (most := longest[row.algorithm, row.task]) / 2:
            yield (
                f"{row.name} counts as a whole run, though it stops at step {row.step:,} and "
                f"another goes on to {most:,}. If that run did not finish, leave it out."
            )
    unscored = [row for row in rows if row.error]
    for final in runs:
        if any(row.run == final.run and row.rank > final.rank for row in unscored):
            yield f"{final.name} stands for its run, since a later checkpoint has no score."


def _notes_on_scales(
    scales: list[Plain], algorithms: list[Plain], unused: list[str], has_references: bool
) -> Iterator[str]:
    played = Counter(task for one in algorithms for task in one["runs"])
    if own := [s["task"] for s in scales if s["source"] != "given" and played[s["task"]] == 1]:
        yield (
            f"Only one algorithm played {', '.join(own)}. Its best run is the reference there, and "
            "so scores 1 however good it is. Give references of your own with --reference."
        )
    for scale in scales:
        if scale["error"]:
            yield f"{scale['task']} is left out of the aggregates, since {scale['error']}."
        elif has_references and scale["source"] != "given":
            yield f"The reference file does not name {scale['task']}, so its scale was measured."
    if unused:
        yield f"No agent plays these environments of the reference file: {', '.join(unused)}."
