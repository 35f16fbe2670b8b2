import json
from functools import partial

import cma
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import evalfleet as ef
from evalfleet.evolve import CMAES, EvolutionStrategies, MuPlusLambda
from evalfleet.evolve.optimiser import generator
from evalfleet.evolve.strategies import centred_ranks

OPTIMISERS = {
    "cma-es": partial(CMAES, population=12),
    "es": partial(EvolutionStrategies, population=12, weight_decay=0.01),
    "mu+lambda": partial(MuPlusLambda, parents=4, children=8),
    "tournament": partial(MuPlusLambda, parents=4, children=8, tournament=3),
}
every_optimiser = pytest.mark.parametrize("make", OPTIMISERS.values(), ids=OPTIMISERS)


def rows(candidates):
    return candidates.weights() if isinstance(candidates, ef.Population) else candidates


def closeness(weights):
    """Highest at all ones, and steeper along the later axes."""
    return -((weights - 1.0) ** 2 * np.linspace(1, 10, weights.shape[-1])).sum(axis=-1)


def advance(optimiser, generations):
    """Every candidate that it proposes on the way."""
    asked = []
    for _ in range(generations):
        asked.append(rows(optimiser.ask()))
        optimiser.tell(closeness(asked[-1]))
    return np.array(asked)


def through_json(state):
    return json.loads(json.dumps(state, default=np.ndarray.tolist))


@every_optimiser
def test_it_adam_steps_to_the_top_of_a_hill(make):
    optimiser = make(5)
    advance(optimiser, 200)
    assert closeness(next(iter(optimiser.favourites().values()))) > -0.1


@every_optimiser
def test_the_seed_alone_decides_the_candidates(make):
    first, again, other = (advance(make(5, seed=seed), 3) for seed in (7, 7, 8))
    np.testing.assert_array_equal(first, again)
    assert not np.isin(first, other).any()


@every_optimiser
def test_asking_twice_or_not_at_all_changes_nothing(make):
    plain, eager, silent = make(5), make(5), make(5)
    for _ in range(3):
        fitness = closeness(rows(plain.ask()))
        rows(eager.ask())[:] = 0
        eager.ask()
        for optimiser in (plain, eager, silent):
            optimiser.tell(fitness)
    np.testing.assert_array_equal(rows(eager.ask()), rows(plain.ask()))
    np.testing.assert_array_equal(rows(silent.ask()), rows(plain.ask()))


@every_optimiser
@pytest.mark.parametrize("num_params", [1, 6, 320])
@pytest.mark.parametrize("stop", [0, 1, 2, 9])
def test_a_restored_optimiser_goes_on_bit_for_bit(make, num_params, stop):
    original, restored = make(num_params), make(num_params)
    advance(original, stop)
    restored.restore(through_json(original.state()))
    np.testing.assert_array_equal(advance(restored, 20), advance(original, 20))
    assert through_json(restored.state()) == through_json(original.state())


@pytest.mark.parametrize(("population", "parents"), [(3, None), (5, 5), (40, 3)])
def test_cma_es_restored_at_every_generation_is_the_packages_own(population, parents):
    options = {"popsize": population, "CMA_mu": parents, "CMA_mirrors": 0, "verbose": -10}
    options |= {"seed": np.nan, "randn": lambda *shape: random.standard_normal(shape)}
    theirs = cma.CMAEvolutionStrategy(np.zeros(30), 0.5, options)
    make = partial(CMAES, 30, seed=3, population=population, parents=parents, sigma=0.5)
    state = make().state()
    for generation in range(60):
        random, ours = generator(3, generation), make()
        ours.restore(state)
        with threadpool_limits(1):
            asked = theirs.ask()
            theirs.tell(asked, list(-closeness(np.array(asked))))
        ours.tell(closeness(np.array(asked)))
        state = ours.state()
        np.testing.assert_array_equal(state["mean"], theirs.mean)


def test_cma_es_does_not_depend_on_blas_threads():
    states = []
    for threads in (1, 4):
        with threadpool_limits(threads):
            optimiser = CMAES(250, population=200)
            advance(optimiser, 4)
            states.append(optimiser.state())
    np.testing.assert_equal(*states)


def test_cma_es_outlasts_a_long_stretch_of_equal_fitness():
    optimiser = CMAES(4, population=16)
    for _ in range(2000):
        optimiser.tell(np.full(16, 500.0))
    assert np.isfinite(optimiser.ask()).all()


@every_optimiser
@pytest.mark.filterwarnings("error")
def test_it_leaves_no_trace(make, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    before = np.random.get_state()
    advance(make(5), 20)
    np.testing.assert_equal(np.random.get_state(), before)
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@every_optimiser
def test_nan_or_a_wrong_count_is_refused_and_infinity_ranks_last(make):
    optimiser, twin = make(5), make(5)
    with pytest.raises(ef.InvalidJobError, match=r"fitness\[3\]: expected a number, got nan"):
        optimiser.tell([0, 1, 2, np.nan, *range(8)])
    with pytest.raises(ef.InvalidJobError, match=r"expected shape \(12,\).*got \(11,\)"):
        optimiser.tell(range(11))
    optimiser.tell([-np.inf, *range(11)])
    twin.tell(range(12))
    np.testing.assert_array_equal(rows(optimiser.ask()), rows(twin.ask()))


def test_ties_share_a_centred_rank():
    assert centred_ranks(np.array([9.0, 1, 5, 5, 0])).tolist() == [0.5, -0.25, 0.125, 0.125, -0.5]


def test_evolution_strategies_take_adams_steps_along_the_ranked_noise():
    torch = pytest.importorskip("torch")
    optimiser = EvolutionStrategies(6, population=8, sigma=0.5, learning_rate=0.2, weight_decay=0.1)
    centre = torch.tensor(optimiser.favourites()["centre"], dtype=torch.float64)
    adam = torch.optim.Adam([centre], lr=0.2, weight_decay=0.1)
    for _ in range(5):
        asked = optimiser.ask().weights()
        noise = (asked - centre.numpy()) / 0.5
        np.testing.assert_allclose(noise[0::2], -noise[1::2], atol=1e-4)
        ranks = closeness(asked).argsort().argsort() / 7 - 0.5
        centre.grad = -torch.tensor(ranks @ noise / (8 * 0.5))
        adam.step()
        optimiser.tell(closeness(asked))
        np.testing.assert_allclose(optimiser.favourites()["centre"], centre, atol=1e-4)


def test_mu_plus_lambda_scores_the_best_parents_again():
    optimiser = MuPlusLambda(50, parents=3, children=9, initial_range=4)
    first = optimiser.ask()
    assert first.shape == (12, 50)
    assert 3.5 < np.abs(first[:3]).max() <= 4
    optimiser.tell(np.arange(12))
    np.testing.assert_array_equal(optimiser.ask()[:3], first[[11, 10, 9]])


def test_a_tournament_picks_the_best_of_its_entrants():
    optimiser = MuPlusLambda(1, parents=2000, children=1, tournament=3)
    fitness = optimiser.ask()[:, 0]
    optimiser.tell(fitness)
    assert optimiser.ask()[:2000].mean() == pytest.approx(0.5, abs=0.05)  # of 3 in [-1, 1]


def test_the_last_two_genes_set_the_mutation_and_stay_in_range():
    optimiser = MuPlusLambda(2000, parents=1, children=200, mutation=1)
    optimiser.restore({"generation": 1, "parents": [[0] * 2000 + [1, 3]]})
    changes = optimiser.ask()[1:]
    assert (changes != 0).mean() == pytest.approx(2 ** (1 - 3), rel=0.02)
    assert changes[changes != 0].std() == pytest.approx(2**3, rel=0.02)

    optimiser = MuPlusLambda(1, parents=100, children=100, initial_range=20)
    optimiser.tell(np.arange(200))
    genes = optimiser.state()["parents"][:, -2:]
    assert (genes.min(), genes.max()) == (-5, 3)


def test_a_child_that_is_no_mutant_takes_one_stretch_from_another_parent():
    optimiser = MuPlusLambda(30, parents=2, children=100, mutation=0)
    optimiser.restore({"generation": 1, "parents": [[0] * 32, [1] * 32]})
    children = optimiser.ask()[2:]
    assert set(children.flat) == {0, 1}
    assert {1, 2} <= set(np.abs(np.diff(children)).sum(axis=1)) <= {0, 1, 2}


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (partial(CMAES, 10_001), "policy: expected at most 10,000 parameters for CMA-ES"),
        (partial(CMAES, 5, population=8, parents=9), "parents: expected an integer from 1 to 8"),
        (partial(EvolutionStrategies, 5, population=7), "population: expected an even number"),
        (partial(MuPlusLambda, 5, parents=1), "parents: expected at least 2"),
        (partial(MuPlusLambda, 5, seed=-1), "seed: expected an integer"),
    ],
)
def test_a_senseless_argument_is_named(make, complaint):
    with pytest.raises(ef.InvalidJobError, match=complaint):
        make()
