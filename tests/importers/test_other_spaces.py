"""An agent on spaces other than its own plays as Stable-Baselines3 would, or says why not."""

import json

import numpy as np
import pytest
from stable_baselines3 import PPO, SAC

import evalfleet as ef
from evalfleet.importers.sb3 import description
from tests.importers.agents import agent, rewards_of, rewrite, save
from tests.importers.probe import PROBE, Probe

SEEDS = list(range(10))


@pytest.fixture(scope="module")
def here():
    with ef.local(workers=0) as fleet:
        yield fleet


def scores(fleet, folder, model, **spaces):
    result = fleet.evaluate(PROBE, ef.load(save(model, folder)[0]), seeds=SEEDS, env_kwargs=spaces)
    return result.returns[0]


@pytest.mark.parametrize("normalize", [None, {}])
def test_the_keys_of_a_dict_are_read_in_the_order_of_training(here, tmp_path, normalize):
    model = agent(PPO, "dict", normalize=normalize)
    expected = rewards_of(model, SEEDS, env=Probe("dict-reversed"))
    np.testing.assert_allclose(scores(here, tmp_path, model, sees="dict-reversed"), expected, 1e-4)


@pytest.mark.parametrize("algorithm", [PPO, SAC])
@pytest.mark.parametrize(("own", "other"), [("unit", "box"), ("box", "unit")])
def test_actions_keep_to_the_bounds_of_training(here, tmp_path, algorithm, own, other):
    model = agent(algorithm, acts=own)
    with pytest.warns(RuntimeWarning, match=r"trained on actions Box.*range \[-1.*own bounds"):
        ours = scores(here, tmp_path, model, acts=other)
    np.testing.assert_allclose(ours, rewards_of(model, SEEDS), atol=1e-4)


@pytest.mark.parametrize(
    ("own", "other", "difference"),
    [
        ({"sees": "unit"}, {"sees": "box"}, r"range \[-1\] to \[1\].*range \[-1 0 -5\]"),
        ({"acts": "discrete"}, {"acts": "offset"}, r"counts its actions from 0.*-2"),
    ],
)
def test_a_difference_that_may_be_meant_is_named(here, tmp_path, own, other, difference):
    with pytest.warns(RuntimeWarning, match=difference):
        scores(here, tmp_path, agent(PPO, **own), **other)


def test_a_vector_stands_for_any_space_of_its_size_with_a_warning(here, tmp_path):
    loaded = ef.load(save(PPO("MlpPolicy", "CartPole-v1"), tmp_path)[0])
    wrappers = [("ReshapeObservation", {"shape": (2, 2)})]
    with pytest.warns(RuntimeWarning, match=r"Box\(\[4\]\).*Box\(\[2, 2\]\).*flattened order"):
        reshaped = here.evaluate("CartPole-v1", loaded, wrappers=wrappers, engine="gymnasium")
    assert reshaped.fitness == here.evaluate("CartPole-v1", loaded).fitness


@pytest.mark.parametrize(
    ("own", "other", "difference"),
    [
        ({"sees": "matrix"}, {"sees": "other-matrix"}, r"Box\(\[2, 3\]\).*Box\(\[3, 2\]\)"),
        ({"sees": "multi-discrete"}, {"sees": "other-multi-discrete"}, r"\[3, 4\].*\[4, 3\]"),
        ({"acts": "multi-discrete"}, {"acts": "other-multi-discrete"}, r"\[3, 4\].*\[4, 3\]"),
        ({"acts": "matrix"}, {"acts": "other-matrix"}, r"actions Box\(\[2, 3\]\).*\[3, 2\]"),
        ({"acts": "discrete"}, {"acts": "box"}, r"actions Discrete\(5\).*Box\(\[3\]\)"),
        ({"sees": "dict"}, {"sees": "goals"}, "'matrix': Box.*'achieved_goal': Box"),
        ({"sees": "box"}, {"sees": "matrix"}, "If training used wrappers"),
    ],
)
def test_spaces_that_do_not_fit_are_refused_with_both(here, tmp_path, own, other, difference):
    with pytest.raises(ef.InvalidJobError, match=difference):
        scores(here, tmp_path, agent(PPO, **own), **other)


@pytest.mark.parametrize(
    "printed",
    [
        """{'a, b': Box(-inf, inf, (3,), float32), "it's": Discrete(5)}""",
        """OrderedDict([('a, b', Box([-inf -inf\n -inf], inf, (3,), float32)), """
        """("it's", Discrete(5))])""",
        """OrderedDict({'a, b': Box(-inf, inf, (3,), half), "it's": Discrete(5, dtype=int32)})""",
    ],
)
def test_a_dict_is_read_however_its_release_printed_it(printed):
    space = {":type:": "<class 'gym.spaces.dict.Dict'>", "spaces": printed}
    parts = description.observations({"observation_space": space})
    assert [str(part) for part in parts] == ["'a, b': Box([3])", '"it\'s": Discrete(5)']
    assert (parts[0].low, parts[0].high) == ((-np.inf,), (np.inf,))


def test_the_first_her_sees_the_observation_and_then_the_goal(here, tmp_path):
    """Its model was trained on a vector, and its statistics are by key."""
    statistics = (goals := agent(SAC, "goals", normalize={})).get_vec_normalize_env()
    save(goals, tmp_path)
    (model := agent(SAC, "matrix")).save(path := tmp_path / "model.zip")

    def as_then(text):
        data = json.loads(text)
        data["observation_space"] |= {"_shape": [6], "low": "-inf", "high": "inf"}
        return json.dumps(data | {"model_class": {}})

    def reward(seed):
        env = Probe("goals")
        seen = statistics.normalize_obs(env.reset(seed=seed)[0])
        joined = np.array([seen["observation"], seen["desired_goal"]])
        return env.step(model.predict(joined, deterministic=True)[0])[1]

    rewrite(path, "data", as_then)
    ours = here.evaluate(PROBE, ef.load(path), seeds=SEEDS, env_kwargs={"sees": "goals"})
    np.testing.assert_allclose(ours.returns[0], [*map(reward, SEEDS)], atol=1e-4)


@pytest.mark.parametrize("text", ["[]", "{}", '{"observations": [1]}', "[" * 100_000])
def test_an_origin_that_no_loader_wrote_is_refused(here, text):
    with pytest.raises(ef.InvalidJobError, match="origin_json: expected what a loader wrote"):
        here.evaluate("CartPole-v1", ef.MLP(origin_json=text), np.zeros(10))
