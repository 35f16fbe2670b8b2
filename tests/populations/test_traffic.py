"""What a generation sends, counted on the wire."""

import numpy as np

import evalfleet as ef
from evalfleet.evolve.genetic import TruncationGA
from evalfleet.evolve.strategies import EvolutionStrategies
from tests.support.relay import Relay

LARGE, SMALL = ef.MLP(hidden=(314, 314)), ef.MLP()


def sent_by_a_generation(service, policy, make_optimiser):
    with Relay(service.address) as relay, ef.connect(relay.address) as fleet:
        optimiser = make_optimiser(fleet.num_params("Pendulum-v1", policy))
        candidates = optimiser.ask()
        fitness = fleet.evaluate("Pendulum-v1", policy, candidates, max_steps=2).fitness
        assert len(np.unique(fitness)) > 1
        return relay.sent, candidates.shape


def test_evolution_strategies_send_a_centre_and_seeds(service):
    sent, shape = sent_by_a_generation(
        service, LARGE, lambda n: EvolutionStrategies(n, population=1024)
    )
    assert shape == (1024, 100_481)
    assert 4 * shape[1] < sent < 1_000_000


def test_chains_send_no_more_for_a_larger_network(service):
    small, large = (sent_by_a_generation(service, p, TruncationGA)[0] for p in (SMALL, LARGE))
    assert large < small + 500 < 10_000
