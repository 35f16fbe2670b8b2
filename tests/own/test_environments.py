"""Classes and functions as environments, wrappers, reset options, sweeps and spaces."""

import os
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from sb3_contrib.common.wrappers import TimeFeatureWrapper

import evalfleet as ef
from evalfleet.envs import wrapper_registry
from evalfleet.envs.wrappers import find
from tests.own.parts import Echo, Walk, as_action
from tests.support import plain_loop
from tests.support.populations import assert_same_bits

LINEAR, SEEDS = ef.MLP(bias=False), [4, 5, 6]
STACK = "FrameStackObservation", {"stack_size": 3}


def wrapped(env_id, wrappers, **kwargs):
    env = gymnasium.make(env_id, **kwargs)
    for wrapper in wrappers:
        name, arguments = (wrapper, {}) if isinstance(wrapper, str) else wrapper
        kind = TimeFeatureWrapper if name == "TimeFeature" else getattr(gymnasium.wrappers, name)
        env = kind(env, **arguments)
    return env


def linear_return(build, row, seed, max_steps=25, options=None):
    env = build()
    matrix = np.float32(row).reshape(-1, spaces.flatdim(env.observation_space))

    def act(seen):
        return as_action(matrix @ spaces.flatten(env.observation_space, seen), env.action_space)

    return plain_loop.play(build, lambda: act, seed, max_steps, options)


def random_rows(fleet, env, count=2, **options):
    size = fleet.num_params(env, LINEAR, **options)
    return -np.random.default_rng(0).standard_normal((count, size)) / 3


COMPILED = [
    ["TimeFeature", STACK, "FlattenObservation"],
    [("FrameStackObservation", {"stack_size": 2, "padding_type": "zero"})],
    [("TimeLimit", {"max_episode_steps": 7}), "TimeFeature"],
    [("TimeFeature", {"test_mode": True})],
    ["TimeAwareObservation", ("ClipReward", {"min_reward": -2, "max_reward": 0.5})],
    [("TimeAwareObservation", {"normalize_time": True}), ("ClipReward", {"max_reward": -1})],
]
OF_ACTIONS = [("RescaleAction", {"min_action": 0, "max_action": 0.5}), "ClipAction"]


@pytest.mark.parametrize(
    ("env", "wrappers"),
    [
        *(("Pendulum-v1", wrappers) for wrappers in [*COMPILED, OF_ACTIONS]),
        *((env, COMPILED[0]) for env in ("CartPole-v1", "Hopper-v5")),
        ("Hopper-v5", OF_ACTIONS),
    ],
    ids=str,
)
def test_these_wrappers_stay_on_the_compiled_engine(inline_fleet, env, wrappers):
    rows, seeds = random_rows(inline_fleet, env, wrappers=wrappers), [*SEEDS, *range(20, 37)]
    job = {"wrappers": wrappers, "seeds": seeds, "max_steps": 25, "final_observations": True}
    result = inline_fleet.evaluate(env, LINEAR, rows, **job)
    assert (result.engine, result.fallback) == ("compiled", None)
    build = partial(wrapped, env, wrappers)
    expected = [[linear_return(build, row, seed) for seed in SEEDS] for row in rows]
    np.testing.assert_allclose(result.returns[:, :3], expected, rtol=1e-4)
    in_python = inline_fleet.evaluate(env, LINEAR, rows, engine="gymnasium", **job)
    for name in ("returns", "lengths", "truncated", "final_observations"):
        np.testing.assert_allclose(getattr(result, name), getattr(in_python, name), 1e-3, 1e-3)
    assert_same_bits(result, inline_fleet.evaluate(env, LINEAR, rows, max_batch=1, **job))


def test_the_time_feature_counts_to_the_environments_own_limit(inline_fleet):
    job = {"wrappers": ["TimeFeature"], "env_kwargs": {"max_episode_steps": 4}}
    samples = inline_fleet.collect("Pendulum-v1", LINEAR, np.zeros(4), **job)
    assert samples.next_states[:, -1].tolist() == [0.75, 0.5, 0.25, 0]
    assert samples.truncated.tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    "wrappers",
    [
        [("MaxAndSkipObservation", {"skip": 16})],  # The time limit counts the inner steps.
        [("StickyAction", {"repeat_action_probability": 0.5}), ("DelayObservation", {"delay": 2})],
    ],
)
def test_other_wrappers_run_in_python_and_say_so(fleet, wrappers):
    rows = random_rows(fleet, "Pendulum-v1")
    result = fleet.evaluate(
        "Pendulum-v1", LINEAR, rows, wrappers=wrappers, seeds=SEEDS, max_steps=25
    )
    assert f"the wrapper {wrappers[0][0]} has no compiled form" in result.fallback
    assert not result.warnings
    build = partial(wrapped, "Pendulum-v1", wrappers)
    expected = [[linear_return(build, row, seed) for seed in SEEDS] for row in rows]
    np.testing.assert_allclose(result.returns, expected, rtol=1e-4)


def test_lists_reach_gymnasiums_wrappers_as_tuples_and_arrays(inline_fleet):
    wrappers = [
        ("RescaleObservation", {"min_obs": [0, 0, 0], "max_obs": [1, 2, 3]}),
        ("ReshapeObservation", {"shape": (3, 1)}),
        ("DtypeObservation", {"dtype": "float64"}),
    ]
    seen = inline_fleet.spaces("Pendulum-v1", wrappers=wrappers).observation
    assert seen == spaces.Box(0, np.array([[1.0], [2], [3]]), dtype=np.float64)


def test_each_of_gymnasiums_wrappers_is_offered_or_known_to_be_left_out():
    left_out = {"vector", "RecordVideo", "HumanRendering", "ArrayConversion", "NumpyToTorch"}
    for name in {*gymnasium.wrappers.__all__} - left_out:
        if not name.startswith(("Transform", "JaxTo")):
            assert find(name) is getattr(gymnasium.wrappers, name)


def test_an_operator_registers_a_wrapper(inline_fleet, monkeypatch):
    monkeypatch.setitem(wrapper_registry.REGISTERED, "Scaled", None)
    for more in (1, 2):  # As when a notebook's cell is run again

        @ef.register_wrapper("Scaled")
        def scaled(env, by, more=more):
            return gymnasium.wrappers.TransformReward(env, lambda reward: more * by * reward)

        job = {"wrappers": [("Scaled", {"by": 5})], "max_steps": 3}
        assert inline_fleet.evaluate("CartPole-v1", LINEAR, [0] * 8, **job).fitness[0] == 15 * more


@pytest.mark.parametrize(
    ("wrappers", "message"),
    [
        (["FlattenObs"], "unknown wrapper 'FlattenObs'. Did you mean 'FlattenObservation'"),
        ([("RecordVideo", {})], "unknown wrapper 'RecordVideo'"),
        (["FrameStackObservation"], r"wrappers\['FrameStackObservation'\] could not .*stack_size"),
        ("TimeFeature", "wrappers: expected a list"),
        ([gymnasium.wrappers.ClipAction], r"wrappers\[0\]: expected a name, or a name and a dict"),
        ([("TimeLimit", 5)], r"wrappers\[0\]\[1\]: expected a dict, got 5"),
    ],
)
def test_a_wrong_wrapper_is_named(fleet, wrappers, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        fleet.num_params("Pendulum-v1", LINEAR, wrappers=wrappers)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("Pendulum-v1", {"x_init": 0.1, "y_init": 0.2}),
        ("CartPole-v1", {"low": 0.1, "high": 0.2}),
        ("Acrobot-v1", {"low": -3.0, "high": 3.0}),
        ("MountainCarContinuous-v0", {"low": 0.3, "high": 0.44}),
    ],
)
def test_reset_options_stay_on_the_compiled_engine(fleet, env, options):
    (row,), job = random_rows(fleet, env, 1), {"seeds": SEEDS, "max_steps": 25}
    result = fleet.evaluate(env, LINEAR, row, reset_options=options, **job)
    expected = [linear_return(partial(gymnasium.make, env), row, s, 25, options) for s in SEEDS]
    assert result.engine == "compiled"
    np.testing.assert_allclose(result.returns[0], expected, rtol=1e-4)
    assert result.fitness != fleet.evaluate(env, LINEAR, row, **job).fitness


def test_tuples_and_arrays_arrive_as_they_were_given(code_fleet):
    given = {"goal": (1, (2, 3)), "start": np.float32([[0.5, 1]]), "path": [(1,)]}

    class Typed(Echo):
        def __init__(self, **kwargs):
            assert repr(kwargs) == repr(given)
            super().__init__()

        def reset(self, *, seed=None, options=None):
            assert repr(options) == repr(given)
            return super().reset(seed=seed)

    job = {"env_kwargs": ef.PerEpisode([given]), "reset_options": given}
    assert code_fleet.evaluate(Typed, LINEAR, [0], **job).ok[0]


def test_a_function_may_make_an_id_that_only_the_client_has(code_fleet, monkeypatch):
    spec = EnvSpec("client/Walk-v0", "tests.own.parts:Walk", max_episode_steps=2)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    result = code_fleet.evaluate(lambda: gymnasium.make("client/Walk-v0"), LINEAR, [0, 0])
    assert result.lengths.tolist() == [[2]]
    with pytest.raises(ef.InvalidJobError, match="not registered"):
        code_fleet.num_params(spec.id, LINEAR)
    with pytest.raises(ef.InvalidJobError, match="Name the module that registers it in env_mod"):
        code_fleet.num_params(lambda version=0: gymnasium.make(f"client/Walk-v{version}"), LINEAR)


def test_a_local_fleet_with_no_env_modules_knows_the_callers_ids(monkeypatch):
    with ef.local(workers=1) as fleet:
        spec = EnvSpec("client/Walk-v0", Walk, kwargs={"steps": 4})
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        assert fleet.evaluate(spec.id, LINEAR, [0, 0]).lengths.tolist() == [[4]]
        assert fleet.evaluate(spec.id, LINEAR, [0, 0], env_kwargs={"steps": 2}).lengths == 2
        assert fleet.jobs()[0].env == spec.id


def test_each_reset_has_its_own_copy_of_the_options(inline_fleet):
    job = {"reset_options": {"x": 7}, "episodes": 5}
    samples = inline_fleet.collect(Walk, LINEAR, [0, 0], **job)
    assert samples.states[samples.states[:, 1] == 0, 0].tolist() == [7] * 5


def test_a_class_takes_arguments_that_json_would_change(code_fleet):
    class Typed(Echo):
        def __init__(self, size, table, path):
            assert (type(size), type(table), path) == (tuple, np.ndarray, "a/b.xml")
            super().__init__(spaces.Box(0, 1, size))

    kwargs = {"size": (2, 3), "table": np.eye(2), "path": "a/b.xml"}
    assert code_fleet.num_params(Typed, LINEAR, env_kwargs=kwargs) == 6


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Walk(), "env: expected its class, or a function that builds it"),
        (lambda: 5, "env: expected it to build one Gymnasium environment.* got 5"),
        (lambda: gymnasium.make_vec("CartPole-v1"), "expected it to build one Gymnasium"),
        (lambda: 1 / 0, r"(?s)could not be built: ZeroDivisionError.*test_environments\.py"),
        (None, "env: expected a Gymnasium id .* or a class"),
    ],
)
def test_what_is_no_environment_is_refused(inline_fleet, env, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        inline_fleet.num_params(env, LINEAR)


@pytest.mark.parametrize("engine", ["compiled", "gymnasium"])
def test_a_sweep_gives_what_separate_jobs_do(fleet, engine):
    each = [{"g": float(g)} for g in (5, 9, 11, 9, 30)]
    rows, seeds = random_rows(fleet, "Pendulum-v1", 5), [*SEEDS, 7, 8]
    job = {"max_steps": 25, "seeds": seeds, "final_observations": True}
    job["engine"] = "auto" if engine == "compiled" else engine
    apart = [fleet.evaluate("Pendulum-v1", LINEAR, rows, env_kwargs=one, **job) for one in each]
    by_episode = fleet.evaluate("Pendulum-v1", LINEAR, rows, env_kwargs=ef.PerEpisode(each), **job)
    by_row = fleet.evaluate("Pendulum-v1", LINEAR, rows, env_kwargs=ef.PerCandidate(each), **job)
    assert by_episode.engine == by_row.engine == engine
    for k, one in enumerate(apart):
        for name in ("returns", "final_observations"):
            assert getattr(by_episode, name)[:, k].tolist() == getattr(one, name)[:, k].tolist()
            assert getattr(by_row, name)[k].tolist() == getattr(one, name)[k].tolist()


def test_a_sweep_never_mixes_engines(fleet):
    each = ef.PerEpisode([{"g": 9.0}] * 5 + [{"render_mode": None}])
    with pytest.warns(RuntimeWarning, match="does not model env_kwargs"):
        result = fleet.evaluate("Pendulum-v1", LINEAR, [0, 1, 0], env_kwargs=each)
    assert (result.engine, result.returns.shape) == ("gymnasium", (1, 6))


def test_a_sweep_is_collected_in_order(inline_fleet):
    each = ef.PerEpisode([{"steps": steps} for steps in (3, 1, 2)])
    samples = inline_fleet.collect(Walk, LINEAR, [1, 0], env_kwargs=each)
    assert samples.states[:, 1].tolist() == [0, 1, 2, 0, 0, 1]


def test_a_crash_in_a_sweep_fails_the_right_episodes(local_fleet):
    class Fragile(Echo):
        def __init__(self, limit):
            super().__init__()
            self.limit = limit

        def step(self, action):
            return super().step(action) if action[0] < self.limit else os._exit(1)

    policies = [lambda seen, k=k: [k] for k in (0, 0, 2, 0)]
    each = ef.PerEpisode([{"limit": limit} for limit in (9, 1, 9)])
    result = local_fleet.evaluate(Fragile, policies, env_kwargs=each, failure_fitness=0)
    assert [(failure.candidate, failure.episode) for failure in result.failures] == [(2, 1)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"env_kwargs": ef.PerEpisode([{}]), "episodes": 2},
            "expected 2 dicts, one for each episode",
        ),
        ({"env_kwargs": ef.PerCandidate([{}, {}])}, "expected 1 dicts, one for each candidate"),
        ({"env_kwargs": ef.PerEpisode([{}]), "steps": 9}, "expected PerEpisode without steps"),
        ({"env_kwargs": ef.PerEpisode([{}, {"gee": 1}])}, "gee"),
        ({"reset_options": [1]}, "reset_options: expected a dict"),
    ],
)
def test_a_wrong_sweep_is_refused(fleet, options, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        fleet.evaluate("Pendulum-v1", LINEAR, [0, 0, 0], **options)


@pytest.mark.parametrize("given", [[], {"g": 1}, [1], "g"])
def test_a_sweep_is_a_list_of_dicts(given):
    with pytest.raises(ef.InvalidJobError, match="env_kwargs"):
        ef.PerEpisode(given)


@pytest.mark.parametrize(
    "options",
    [
        {"env_kwargs": ef.PerEpisode([{}, {"xml_file": "a.xml"}])},
        {"reset_options": {"path": "a"}},
        {"wrappers": [("Mine", {"log": "/a"})]},
    ],
)
def test_a_service_refuses_names_of_files_in_these_too(service_fleet, options):
    with pytest.raises(ef.InvalidJobError, match="--allow-env-kwarg"):
        service_fleet.submit("Hopper-v5", LINEAR, [0], **options)


def test_each_of_these_options_is_a_condition_of_a_score(inline_fleet):
    version = f"conditions@{inline_fleet.publish('conditions', LINEAR, [0, 0, 0])}"
    sweeps = [{"env_kwargs": ef.PerEpisode([{"g": g}])} for g in (1, 2)]
    jobs = [{}, {"wrappers": ["ClipAction"]}, {"reset_options": {"x_init": 1}}, *sweeps]
    for options in jobs:
        inline_fleet.evaluate("Pendulum-v1", version, **options)
    conditions = {score.conditions for score in inline_fleet.models.scores("conditions")}
    assert len(conditions) == len(jobs)
    assert 'Pendulum-v1 wrappers=["ClipAction"]' in conditions
    inline_fleet.models.delete(version)


def test_a_dry_run_tells_the_spaces(code_fleet):
    seen = spaces.Dict(
        [
            ("z", spaces.Box(0, 255, (84, 84, 3), np.uint8)),
            ("a", spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary([2, 3])])),
            ("b", spaces.Box(np.array([-np.inf, 0.1]), np.array([1, np.inf]), dtype=np.float64)),
            ("c", spaces.Text(5, min_length=2, charset="abc")),
        ]
    )
    actions = spaces.MultiDiscrete([[2, 3]], start=[[1, 0]])
    found = code_fleet.spaces(lambda: Echo(seen, actions))
    assert found == (seen, actions)
    assert list(found.observation) == ["z", "a", "b", "c"]
    other = code_fleet.spaces(lambda: Echo(spaces.Sequence(spaces.Discrete(2)))).observation
    assert repr(other).startswith("Sequence(Discrete(2)")


def test_a_dry_run_needs_no_code_and_knows_a_team(service_fleet):
    found = service_fleet.spaces("training/Shift-v0", env_kwargs={"uneven": True})
    assert found.observation["late"].shape == (4,)
    assert found.action["late"] == spaces.Discrete(3, start=1)
