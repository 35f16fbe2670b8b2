"""A study from its paths to its files, once or for as long as a trainer writes."""

import contextlib
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evalfleet.study import comparison, discovery, runs, summary
from evalfleet.study.comparison import Plain
from evalfleet.study.discovery import Checkpoint
from evalfleet.study.folder import EPISODES, REPORT, SUMMARY, Folder
from evalfleet.study.references import References
from evalfleet.study.rows import Row
from evalfleet.study.scorer import Scorer

# A file counts as written once it, and all that is written along with it, has rested this long.
REST_SECONDS = 2.0
_NO_ROW = Row(name="")


@dataclass(kw_only=True)
class Study:
    """The rows so far.

    Attributes:
        by_path: Whether each of `roots` is one algorithm, whatever its files say.
        on_row: Is shown each row as it comes, and how many checkpoints are yet to come.
    """

    roots: Sequence[Path]
    scorer: Scorer
    folder: Folder
    references: References
    confidence: float
    by_path: bool
    on_row: Callable[[Row, int], object]
    _found: list[Checkpoint] = field(default_factory=list)
    _rows: dict[Checkpoint, Row] = field(default_factory=dict)
    _random: dict[str, Row] = field(default_factory=dict)

    @property
    def has_rows(self) -> bool:
        return bool(self._rows)

    def run(self) -> None:
        self._found = discovery.find(self.roots)
        self._score(self._found, self.scorer.score)

    def watch(self) -> None:
        """Score what comes or changes, and write the files each time. It never returns."""
        while True:
            before = set(discovery.find(self.roots))
            time.sleep(REST_SECONDS)
            self._found = discovery.find(self.roots)
            outdated = self._rows.keys() - self._found
            for checkpoint in outdated:
                del self._rows[checkpoint]
            due = [one for one in self._found if one in before and one not in self._rows]
            if due or outdated:
                self._score(due, self.scorer.score_if_whole)
                self.write()

    def write(self) -> Plain:
        """Write the three files. Gives what the summary holds."""
        from evalfleet.study import report

        unscored = {one: Row(name=one.name, error="not scored yet") for one in self._found}
        rows, options = runs.placed(unscored | self._rows, self.by_path), self.scorer.options
        document = summary.document(
            rows,
            self._random,
            self.references,
            self.confidence,
            episodes=options["episodes"],
            seed=options["seed"],
            played_by=self.scorer.played_by,
        )
        self.folder.write(EPISODES, summary.episodes_csv(rows))
        self.folder.write(SUMMARY, json.dumps(document, indent=2) + "\n")
        self.folder.write(REPORT, report.page(document))
        return document

    def _score(self, due: list[Checkpoint], score: Callable[[Checkpoint], Row]) -> None:
        with contextlib.closing(self.scorer.each(score, due)) as scored:
            for done, (checkpoint, row) in enumerate(scored, 1):
                self._rows[checkpoint] = row
                self.on_row(row, len(due) - done)
        # Each task's first agent lends it its environment.
        unscaled = {
            row.task: checkpoint
            for checkpoint in reversed(self._found)
            if (row := self._rows.get(checkpoint, _NO_ROW)).episodes
            and not row.error
            and row.task not in self._random
            and not comparison.given_for(row, self.references)
        }
        for _, row in self.scorer.each(self.scorer.score_random, unscaled.values()):
            self._random[row.task] = row
