"""Runs a batch whose episodes differ in their `env_kwargs`, as one plain batch for each dict."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from math import inf
from time import perf_counter
from typing import cast

import numpy as np

from evalfleet.populations.ancestors import with_rows_rebuilt
from evalfleet.spec.environment import Sweep
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.heartbeat import NO_EPISODE, PREPARING, Heartbeat
from evalfleet.spec.job import Batch
from evalfleet.spec.options import EngineName
from evalfleet.spec.report import Outcomes, Report

Run = Callable[[Batch, Heartbeat], Report]


def run(run_plain: Run, sweep: Sweep, batch: Batch, heartbeat: Heartbeat) -> Report:
    """Every task of the job finds the same engine: the slowest that any set of names needs."""
    plain, empty = replace(batch.setup, sweep=None), batch.part(range(0))
    trials = [
        run_plain(replace(empty, setup=replace(plain, env_kwargs_json=text)), heartbeat)
        for text in sweep.one_for_each_set_of_names
    ]
    report = next((one for one in trials if one.engine != "compiled"), trials[0])
    if not len(batch):
        return report
    began, outcomes = perf_counter(), Outcomes.blank(len(batch))
    plain = replace(plain, engine=cast(EngineName, report.engine), in_sweep=True)
    batch = with_rows_rebuilt(batch, heartbeat)
    groups = list(_groups(batch))
    # Only a task's first episodes can be reported, so groups that interleave are all played.
    in_order = all(one.stop == later.start for (_, one), (_, later) in pairwise(groups))
    deadline = began + (batch.time_limit if in_order else inf)
    for place, episodes in groups:
        heartbeat.busy(PREPARING)
        setup = replace(plain, env_kwargs_json=sweep.env_kwargs_json[place])
        try:
            own = replace(batch.part(episodes), setup=setup, time_limit=deadline - perf_counter())
            part = run_plain(own, _Part(heartbeat, episodes))
        except InvalidJobError as error:
            raise InvalidJobError(f"with env_kwargs[{place}]: {error}") from None
        outcomes.place(episodes.start, part.outcomes, episodes.step)
        if perf_counter() > deadline:
            outcomes = outcomes.first(episodes.start + len(part.outcomes))
            break
    return replace(report, outcomes=outcomes, seconds=perf_counter() - began)


def _groups(batch: Batch) -> Iterator[tuple[int, range]]:
    """The episodes that share a dict are a candidate's, or one of each: they are evenly spaced."""
    assert batch.variants is not None
    order = np.argsort(batch.variants, kind="stable")
    places, firsts = np.unique(batch.variants[order], return_index=True)
    for place, own in zip(places.tolist(), np.split(order, firsts[1:]), strict=True):
        yield place, range(own[0], own[-1] + 1, own[1] - own[0] if len(own) > 1 else 1)


class _Part:
    """A heartbeat for some of a batch's episodes, which names each by its place in the whole."""

    def __init__(self, heartbeat: Heartbeat, episodes: range) -> None:
        self._heartbeat, self._episodes = heartbeat, episodes

    def stepping(self, episode: int) -> None:
        self._heartbeat.stepping(self._episodes[episode])

    def turn(self, episode: int) -> None:
        self._heartbeat.turn(self._episodes[episode])

    def busy(self, episode: int = NO_EPISODE) -> None:
        self._heartbeat.busy(episode if episode < 0 else self._episodes[episode])
