"""However the compiled engine lays out its lanes, an episode has the same bits."""

import pytest

import evalfleet as ef
from evalfleet.engines.compiled import stage
from tests.support.populations import assert_same_bits, population

LARGE = [
    ef.MLP((65, 33)),
    ef.MLP((47, 97), activation="relu"),
    ef.LSTM(17, layers=2),
    ef.GRU(33),
    ef.CTRNN(45),
]


@pytest.mark.parametrize("policy", LARGE, ids=lambda policy: type(policy).__name__)
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_sharing_a_candidates_weights_changes_no_bit(inline_fleet, monkeypatch, env, policy):
    layouts, allocate = set(), stage.allocate

    def watched(*arguments, **options):
        lanes = allocate(*arguments, **options)
        layouts.add((len(lanes.noise), lanes.copies))
        return lanes

    monkeypatch.setattr(stage, "allocate", watched)
    weights = 0.3 * population(inline_fleet, env, policy, 5)
    options = {"episodes": 70, "max_steps": 30, "epsilon": 0.1}
    alone = inline_fleet.evaluate(env, policy, weights, max_batch=1, **options)
    assert layouts == {(1, 1)}
    for batch in (None, 25):
        together = inline_fleet.evaluate(env, policy, weights, max_batch=batch, **options)
        assert_same_bits(together, alone)
    assert ((32, 1) in layouts) != isinstance(policy, ef.CTRNN)
