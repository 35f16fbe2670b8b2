"""Candidates given as seeds score as their weights do."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evalfleet as ef
from evalfleet.client.weights import populations
from evalfleet.populations.ancestors import AncestorCache
from evalfleet.populations.population import end_to_end
from evalfleet.spec import limits
from tests.support import stock

POLICY, N = ef.MLP(hidden=(4,)), 21
CENTRE = np.linspace(-1, 1, N, dtype=np.float32)
SAVED = ef.Population.around(CENTRE, 1, [1, 2]).to_arrays()
DUEL = "training/Duel-v0", ef.Team(dict.fromkeys(["left", "right"], ef.MLP()))


def by_hand(chain, sigma, n=N):
    row = np.zeros(n, np.float32)
    for seed in chain:
        row = row + np.float32(sigma) * ef.noise(seed, n)
    return row


def generations(count, size, n):
    rng, population = np.random.default_rng(0), ef.Population.zeros(size, n)
    for _ in range(count):
        survivors = rng.permutation(size)[: size // 2]
        population = population[np.tile(survivors, 2)].mutated(rng.integers(2**32, size=size), 0.1)
        yield population


def test_mirrored_candidates_come_in_pairs():
    rows = ef.Population.around(CENTRE, 0.5, [3, 9], mirrored=True).weights()
    steps = [np.float32(sign) * ef.noise(seed, N) for seed in (3, 9) for sign in (0.5, -0.5)]
    assert rows.tobytes() == (CENTRE + np.array(steps)).tobytes()


@given(st.lists(st.lists(st.integers(0, 3), max_size=9), min_size=1, max_size=8), st.data())
def test_chains_are_their_mutations_in_turn_whatever_is_selected_or_cached(chains, data):
    population = ef.Population.of_chains(chains, 0.1, N)
    which = data.draw(st.lists(st.integers(0, len(chains) - 1), min_size=1))
    expected = np.array([by_hand(chains[i], 0.1) for i in which])
    assert population[which].weights().tobytes() == expected.tobytes()


def test_a_cached_row_is_not_taken_for_one_of_another_origin_scale_or_length():
    for centre, sigma in [(CENTRE, 1), (-CENTRE, 1), (CENTRE, 2), (CENTRE[:5], 1)]:
        rows = ef.Population.around(centre, sigma, [1]).mutated([2], 1).weights()
        noises = [ef.noise(seed, len(centre)) for seed in (1, 2)]
        assert rows.tobytes() == (centre + sigma * noises[0] + noises[1]).tobytes()


@pytest.mark.parametrize("engine", ["compiled", "gymnasium"])
@pytest.mark.parametrize("kind", ["around", "chains"])
def test_evaluators_rebuild_the_clients_own_rows(fleet, engine, kind):
    population = ef.Population.around(CENTRE, 0.3, range(20), mirrored=True)
    if kind == "chains":
        *_, population = generations(12, 40, N)
    options = {"episodes": 3, "max_steps": 20, "engine": engine}
    from_seeds = fleet.evaluate("Pendulum-v1", POLICY, population, **options)
    from_rows = fleet.evaluate("Pendulum-v1", POLICY, population.weights(), **options)
    assert len(set(from_seeds.fitness)) > 30
    assert from_seeds.returns.tobytes() == from_rows.returns.tobytes()


def test_the_digest_names_the_origin_and_the_seeds(local_fleet, service_fleet):
    def digest(fleet, centre, seed):
        population = ef.Population.around(centre, 1, [seed])
        return fleet.evaluate("Pendulum-v1", POLICY, population).weights_digest

    assert digest(local_fleet, CENTRE, 1) == digest(service_fleet, CENTRE, 1)
    assert len({digest(local_fleet, c, seed) for c in (CENTRE, -CENTRE) for seed in (1, 2)}) == 4


@pytest.mark.parametrize("rows_cached", [40, 10_000])
def test_a_generation_costs_no_more_as_the_chains_grow(rows_cached):
    """Each of four workers meets a quarter of the population, and so few of the parents."""
    size, n = 16, 1024
    workers = [AncestorCache(rows_cached * 4 * n) for _ in range(4)]
    totals = []
    for population in generations(600, size, n):
        for number, worker in enumerate(workers):
            lineages, _ = end_to_end([population[number::4]])
            rows = worker.rebuild(lineages, np.empty((0, 0), np.float32))
        totals.append(sum(worker.mutations for worker in workers))
    early, late = totals[199] - totals[99], totals[599] - totals[499]
    assert late < 1.3 * early
    assert late < 100 * size * 6
    assert rows.tobytes() == population[3::4].weights().tobytes()


def test_a_population_survives_being_saved(tmp_path):
    *_, chains = generations(5, 4, N)
    for population in (chains, ef.Population.around(CENTRE, 1, [1, 2])):
        np.savez(tmp_path / "saved.npz", **population.to_arrays())
        with np.load(tmp_path / "saved.npz") as saved:
            assert np.array_equal(ef.Population.from_arrays(saved), population.weights())


@pytest.mark.parametrize("which", [1, -1, np.array(2), [], [True, False, True], slice(1, None)])
def test_candidates_are_selected_as_rows_are(which):
    population = ef.Population.around(CENTRE, 1, range(3))
    assert np.array_equal(population[which], np.atleast_2d(population.weights()[which]))


@pytest.mark.parametrize("opponent", [[1, 2], ef.Population.around([1, 2], 1, [7])])
def test_one_opponent_serves_a_population_that_still_travels_as_seeds(fleet, opponent):
    seeds = {"left": ef.Population.zeros(4, 2).mutated(range(4), 1), "right": opponent}
    rows = {agent: np.asarray(own) for agent, own in seeds.items()}
    assert [part.shape for part in populations(DUEL[1], seeds)] == [(4, 2), (4, 2)]
    assert np.array_equal(fleet.evaluate(*DUEL, seeds).returns, fleet.evaluate(*DUEL, rows).returns)


@pytest.mark.parametrize(
    ("left", "message"),
    [
        (ef.Population.zeros(2, 2), r"weights: expected as many rows .*, got \[2, 3\]"),
        (ef.Population.zeros(2, 2)[[]], r"weights \(candidates\): expected an integer from 1"),
        ([np.nan, 0], "weights: expected finite .*, for 'left'"),
    ],
)
def test_parts_that_do_not_fit_are_named(local_fleet, left, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        local_fleet.evaluate(*DUEL, {"left": left, "right": ef.Population.zeros(3, 2)})


def test_chains_that_outgrow_a_job_say_so(monkeypatch):
    monkeypatch.setattr(limits, "MUTATIONS", 5)
    message = "population: expected at most 5 mutations, .* got 6"
    with pytest.raises(ef.InvalidJobError, match=message):
        ef.Population.of_chains([[1, 2, 3], [1, 2, 4]], 1, N).mutated([5, 6], 1)
    with pytest.raises(ef.InvalidJobError, match=message):
        ef.Population.of_chains([[1, 2, 3], [4, 5, 6]], 1, N)


def test_a_row_of_the_wrong_length_is_refused(fleet):
    with pytest.raises(ef.InvalidJobError, match=r"expected shape \(3, 21\).*got \(3, 20\)"):
        fleet.evaluate("Pendulum-v1", POLICY, ef.Population.zeros(3, 20))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ef.Population.around([CENTRE] * 2, 1, [1]), "centre: expected one row"),
        (lambda: ef.Population.around([np.nan], 1, [1]), "centre: expected finite"),
        (lambda: ef.Population.around(CENTRE, -1, [1]), "sigma: expected a number"),
        (lambda: ef.Population.around(CENTRE, 1, []), "seeds: expected at least one"),
        (lambda: ef.Population.around(CENTRE, 1, np.array([1, -2])), r"seeds\[1\]: expected"),
        (lambda: ef.Population.of_chains([[1], [0.5]], 1, N), r"chains\[1\]\[0\]: expected"),
        (lambda: ef.Population.of_chains([1, 2], 1, N), r"chains\[0\]: expected a list"),
        (lambda: ef.Population.zeros(2, N).mutated([1], 1), "seeds: expected 2, one for each"),
        (lambda: ef.Population.zeros(2, 0), "num_params: expected an integer"),
        (lambda: ef.Population.zeros(2, N)[[[0, 1]]], "indices: expected an integer, a slice"),
        (lambda: ef.Population.from_arrays(SAVED | {"num_params": 3}), r"origin: .* \(1, 3\)"),
        (lambda: ef.Population.from_arrays(SAVED | {"scales": np.eye(2)}), "parents and scales"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        make()


LINEAGE = {"num_params": 2, "parents": [0], "seeds": [5], "scales": [1], "candidates": [1, 0]}


def test_a_stock_client_sends_a_lineage(service):
    spec = stock.spec("training/Stand-v0", lineages=[LINEAGE])
    with stock.Stock(service.address) as client:
        result = client.jobs.Evaluate(stock.pb.EvaluateRequest(spec=spec)).result
    assert list(result.fitness) == pytest.approx([ef.noise(5, 2) @ [3, 1], 0])


@pytest.mark.parametrize(
    ("change", "weights", "message"),
    [
        ({"parents": [1]}, None, "parents[0]: expected at most 0"),
        ({"scales": []}, None, "parents and scales: expected 1 each"),
        ({"scales": [np.inf]}, None, "scales: expected finite"),
        ({"candidates": [2]}, None, "candidates[0]: expected an integer from 0 to 1"),
        ({"candidates": []}, None, "lineages: expected as many candidates in each, and at least"),
        ({}, {"values": [1, 2, 3]}, "weights: expected none, or the lineages' origin"),
    ],
)
def test_the_scheduler_refuses_a_bad_lineage(service, change, weights, message):
    spec = stock.spec("training/Stand-v0", lineages=[LINEAGE | change])
    with stock.Stock(service.address) as client:
        request = stock.pb.EvaluateRequest(spec=spec, weights=weights)
        code, details = stock.refusal(client.jobs.Evaluate, request)
    assert (code, details[: len(message)]) == (stock.Code.INVALID_ARGUMENT, message)
