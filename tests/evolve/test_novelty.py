import bz2

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.evolve import CMAMAE, Episodes, Experiment, MapElites, MuPlusLambda, Novelty, run
from evalfleet.evolve.novelty import DISTANCES, Archive, dense_ranks
from tests.support.runs import config, outcome

NAN = np.nan
GRID = {"cells": [6, 5], "ranges": [[-1, 1], [-1, 1]], "population": 16}
LAST = {"behaviour": {"indices": [0, 1]}}
ACTIONS = {"behaviour": {"source": "action", "interval": 5, "length": 8}}
MU = {"type": "mu+lambda", "parents": 4, "children": 8}
RUNS = {
    "novelty": {"scoring": ACTIONS | {"novelty": {"archive": 7}, "efficiency_weight": 0.5}},
    "replay": {
        "optimiser": MU | {"per_gene": True, "extra_parents": 2},
        "scoring": {"novelty": {"replay": True, "archive": 7, "distance": "ncd"}},
    },
    "seeds": {
        "optimiser": {"type": "ga", "population": 8},
        "scoring": {"type": "episodes", "novelty": {"replay": True}},
    },
    "map-elites": {"optimiser": GRID | {"type": "map-elites"}, "scoring": LAST},
    "cma-mae": {"optimiser": GRID | {"type": "cma-mae", "min_fitness": 0}, "scoring": LAST},
    "sep-cma-es": {"optimiser": {"type": "sep-cma-es", "population": 8}},
}


def test_the_distances():
    ours, known = np.array([[1, 2, NAN], [0, 0, 0]]), np.array([[4, 6, 9], [1, NAN, NAN]])
    np.testing.assert_allclose(DISTANCES["euclid"](ours, known), [[5, 0], [133**0.5, 1]])
    assert DISTANCES["equal"](ours, known).tolist() == [[2, 0], [3, 1]]
    a, b = np.float16([1, 2]).tobytes(), np.float16([4, 6, 9]).tobytes()
    both, *each = (len(bz2.compress(text)) for text in (a + b, a, b))
    assert DISTANCES["ncd"](ours, known)[0, 0] == (both - min(each)) / max(each)


def test_behaviours_of_many_lengths_are_compared_over_the_shorter():
    random = np.random.default_rng(0)
    rows = np.where(
        np.arange(9) < random.integers(1, 10, (50, 1)), random.normal(size=(50, 9)), NAN
    )
    expected = np.sqrt(np.nansum(np.square(rows[:4, None] - rows[4:]), axis=2))
    np.testing.assert_allclose(DISTANCES["euclid"](rows[:4], rows[4:]), expected)


def test_ranks_are_dense_from_one():
    assert dense_ranks([5, -np.inf, 5, 7]).tolist() == [2, 1, 2, 3]


def test_novelty_is_the_mean_of_the_nearest_and_the_oldest_leave():
    archive = Archive(Novelty(neighbours=2, archive=3, additions=1, among=1))
    for parent in (9, 1, 2, 6):
        novelty = archive.novelty_of(np.array([[parent], [10.0], [NAN]]), 0, None, None)
    assert archive.state()["kept"].ravel().tolist() == [1, 2, 6]
    assert novelty.tolist() == [(0 + 4) / 2, (4 + 8) / 2, -np.inf]


def test_selection_sees_the_sum_of_ranks_and_the_log_plain_fitness(local_fleet):
    rows = np.random.default_rng(0).normal(size=(9, 10)).astype(np.float32)
    novelty = Novelty(weight=0.25, additions=1, among=1, replay=True)
    scoring = Episodes(
        local_fleet, "CartPole-v1", ef.MLP(), {}, novelty=novelty, efficiency_weight=0.5
    )
    scoring.score(rows[::-1], seed=1)
    scores = scoring.score(rows, seed=2)
    plain = local_fleet.evaluate("CartPole-v1", ef.MLP(), rows, seed=2, final_observations=True)
    ends, steps = plain.final_observations[:, 0], plain.lengths[:, 0]
    far = np.linalg.norm(ends[:, None] - ends[[-1, 0]], axis=2).mean(axis=1)
    expected = dense_ranks(plain.fitness) + 0.5 * dense_ranks(-steps) + 0.25 * dense_ranks(far)
    assert scores.merit.tolist() == expected.tolist()
    assert scores.fitness.tolist() == plain.fitness.tolist()
    assert scores.steps == steps.sum() + steps[[-1, 0]].sum()


def test_each_gene_can_mutate_by_a_deviation_of_its_own():
    optimiser = MuPlusLambda(2, parents=1, children=4000, mutation=1, per_gene=True)
    optimiser.restore({"generation": 1, "parents": [[0, 0, -1, -6]]})
    assert optimiser.ask()[1:].std(axis=0) == pytest.approx([2**-1, 2**-6], rel=0.05)
    optimiser.tell(np.arange(4001))
    assert ((genes := optimiser.state()["parents"][0, 2:]) == genes.clip(-6, 0)).all()


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_to_the_same_bits(name, local_fleet, tmp_path):
    whole = config(generations=9, test_episodes=2) | RUNS[name]
    run(local_fleet, Experiment(whole), tmp_path / "whole")
    for generations in (1, 5, 9):
        run(local_fleet, Experiment(whole, generations=generations), tmp_path / "parts")
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")
    if name in ("map-elites", "cma-mae"):
        ours, theirs = (np.load(tmp_path / one / "archive.npz") for one in ("parts", "whole"))
        assert all(np.array_equal(ours[key], theirs[key]) for key in theirs)
        assert len(ours["weights"]) > 3
        assert (tmp_path / "parts/archive.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("kind", [MapElites, lambda *n, **k: CMAMAE(*n, **k, min_fitness=-9)])
def test_a_grid_keeps_the_fittest_of_each_cell_and_no_failure(kind):
    optimiser, best = kind(3, **GRID), {}
    for _ in range(20):
        rows = optimiser.ask().astype(float)
        fitness, measures = -np.square(rows).sum(axis=1), rows[:, :2]
        fitness[0], measures[0] = 100, NAN
        optimiser.tell(fitness, measures)
        for value, point in zip(fitness[1:], measures[1:], strict=True):
            cell = tuple(((point + 1) / 2 * [6, 5]).clip(0, [5, 4]).astype(int))
            best[cell] = max(best.get(cell, -np.inf), value)
    elites = optimiser.elites()
    assert dict(zip(map(tuple, elites.cells), elites.fitness, strict=True)) == best
    assert len(best) > 20
