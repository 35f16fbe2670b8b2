import re

import numpy as np
import pytest

import evalfleet as ef

POLICY = ef.MLP()
WEIGHTS = np.random.default_rng(0).normal(size=(40, 10))


def series(values, interval, length):
    means = [values[at : at + interval].mean(axis=0) for at in range(0, len(values), interval)]
    return np.vstack([*means, np.full((length, values.shape[1]), np.nan)])[:length]


@pytest.mark.parametrize("engine", ["compiled", "gymnasium"])
@pytest.mark.parametrize("source", ["observation", "action"])
def test_entries_are_the_means_of_the_steps(fleet, engine, source):
    wanted = ef.Behaviour(source, interval=4, length=5)
    result = fleet.evaluate("CartPole-v1", POLICY, WEIGHTS, behaviour=wanted, engine=engine)
    assert result.lengths.min() < 16 < 20 < result.lengths.max()
    for k in (result.lengths.argmin(), result.lengths.argmax()):
        samples = fleet.collect("CartPole-v1", POLICY, WEIGHTS[k], episodes=1, engine=engine)
        steps = samples.states if source == "observation" else samples.actions[:, None]
        np.testing.assert_allclose(result.behaviour[k, 0], series(steps, 4, 5), atol=1e-6)
    alone = fleet.evaluate("CartPole-v1", POLICY, WEIGHTS[7], behaviour=wanted, engine=engine)
    assert alone.behaviour.tobytes() == result.behaviour[7].tobytes()


@pytest.mark.parametrize("engine", ["compiled", "gymnasium"])
def test_with_no_interval_it_is_the_last_value(fleet, engine):
    job = {"engine": engine, "episodes": 2, "final_observations": True}
    result = fleet.evaluate("CartPole-v1", POLICY, WEIGHTS, behaviour={"indices": [2, 0]}, **job)
    np.testing.assert_array_equal(result.behaviour[:, :, 0], result.final_observations[..., [2, 0]])


@pytest.mark.parametrize("engine", ["compiled", "gymnasium"])
def test_values_of_info(fleet, engine):
    job = {"engine": engine, "max_steps": 6, "info": {"x_velocity": "mean"}}
    wanted = ef.Behaviour("info", interval=3, length=3, names=["x_velocity", "x_position"])
    result = fleet.evaluate("Hopper-v5", POLICY, np.zeros(36), behaviour=wanted, **job)
    assert result.behaviour.shape == (1, 1, 3, 2)
    assert np.nanmean(result.behaviour[..., 0]) == pytest.approx(result.info["x_velocity"].item())
    last = ef.Behaviour("info", names=["x_position"])
    result = fleet.evaluate("Hopper-v5", POLICY, np.zeros(36), behaviour=last, **job)
    assert result.behaviour.item() == result.info["x_position"].item()


@pytest.mark.parametrize(
    ("wanted", "complaint"),
    [
        ({"source": "info", "names": ["speed"]}, "expected 'speed' in the info of each step"),
        ({"indices": [4]}, "behaviour.indices: expected places below 4"),
        ({"source": "info"}, "names: expected a list"),
        ({"length": 3}, "length: expected 1, since there is no interval"),
        ({"intervall": 3}, "Did you mean 'interval'?"),
        (True, "behaviour: expected an evalfleet.Behaviour"),
    ],
)
@pytest.mark.filterwarnings("ignore:info. no episode gave")
def test_a_behaviour_that_cannot_be_recorded_says_why(fleet, wanted, complaint):
    with pytest.raises(ef.EvalfleetError, match=re.escape(complaint)):
        fleet.evaluate("CartPole-v1", POLICY, WEIGHTS[0], behaviour=wanted)
