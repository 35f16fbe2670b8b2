"""An operator's own compiled form is used only where it compiles and agrees with Gymnasium."""

import re
import sys
from unittest import mock

import gymnasium
import numpy as np
import pytest
from click.testing import CliRunner
from gymnasium import spaces

import evalfleet as ef
from evalfleet.cli import main
from tests.support.cluster import ROOT
from tests.support.populations import population
from tests.support.scripts import run, script

ENV, POLICY = "test/Rover-v0", ef.MLP((4,))
STATE = {"place": (-3, 3), "turn": range(30)}


def advance(env, action):
    env.place[env.turn % 2] += env.stride * (action - 2)
    env.turn += 1
    return -np.abs(env.place - env.goal).sum(), env.turn == 30 or env.place[0] > 2.5


def observe(env):
    return env.place[0] - env.goal[0], env.place[1] - env.goal[1], env.turn


class Rover(gymnasium.Env):
    observation_space = spaces.Box(-np.inf, np.inf, (3,))
    action_space = spaces.Discrete(3, start=1)

    def __init__(self, stride=0.25, colour="red"):
        self.stride, self.colour = stride, colour

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.turn, self.goal = np.zeros(2), 0, self.np_random.uniform(-2, 2, 2)
        return np.float32(observe(self)), {}

    def step(self, action):
        reward, terminated = advance(self, action)
        return np.float32(observe(self)), reward, terminated, False, {}


@pytest.fixture(autouse=True)
def registry():
    with mock.patch.dict(gymnasium.registry):
        gymnasium.register(ENV, Rover)
        yield


def register(**changes):
    form = {"advance": advance, "observe": observe, "state": STATE, "constants": ["stride", "goal"]}
    ef.register_compiled(changes.pop("env_id", ENV), **form | changes)


def evaluate(fleet, **options):
    return fleet.evaluate(ENV, POLICY, population(fleet, ENV, POLICY, 6), episodes=3, **options)


def test_it_gives_gymnasiums_episodes_with_options_and_normalisation(inline_fleet):
    register()
    weights = population(inline_fleet, ENV, POLICY, 20)
    normalized = ef.Normalized(POLICY, [0.1, -0.2, 15], [2, 3, 50])
    for policy, env_kwargs in [(POLICY, {}), (POLICY, {"stride": 1}), (normalized, {})]:
        ours, truth = (
            inline_fleet.evaluate(ENV, policy, weights, episodes=3, env_kwargs=env_kwargs, engine=e)
            for e in ("auto", "gymnasium")
        )
        assert ours.engine == "compiled"
        assert ours.returns.tolist() == truth.returns.tolist()
        assert ours.lengths.min() < ours.lengths.max() == 30


def test_an_option_that_is_no_constant_runs_on_gymnasium(inline_fleet):
    register()
    with pytest.warns(RuntimeWarning, match=r"does not model env_kwargs \['colour'\]"):
        assert evaluate(inline_fleet, env_kwargs={"colour": "blue"}).engine == "gymnasium"


def never_ends_early(env, action):
    env.place[env.turn % 2] += env.stride * (action - 2)
    env.turn += 1
    return -np.abs(env.place - env.goal).sum(), env.turn == 30


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"advance": never_ends_early}, r"its end \(terminated\) was True, not False, on action"),
        ({"observe": lambda env: (env.place[0], 0, 0)}, r"first observation\[0\] was .* seed 0"),
        ({"observe": lambda env: env.place}, "observe gives 2 values, and the space has 3"),
        ({"observe": lambda env: "north"}, "observe gives .*, not numbers"),
        ({"observe": lambda env: env.speed}, "attribute 'speed', which is not in state"),
        (
            {"observe": lambda env: observe(env)},
            r"not compile: .*'observe'.*test_custom_dynamics.py., line",
        ),
        ({"advance": lambda env, action: 1.0}, "advance does not compile: .*No conversion"),
        ({"advance": lambda env, action: (env.place[2], False)}, "advance raised IndexError"),
        ({"constants": ["colour"]}, "attribute 'colour' is no number or array: 'red'"),
        ({"constants": ["speed"]}, "no attribute 'speed'"),
    ],
)
def test_a_form_that_is_wrong_says_how_and_gymnasium_runs(inline_fleet, changes, why):
    register(**changes)
    with pytest.raises(ef.InvalidJobError, match=why):
        evaluate(inline_fleet, engine="compiled")
    with pytest.warns(RuntimeWarning, match=why):
        assert evaluate(inline_fleet).engine == "gymnasium"


class Forgetful(Rover):
    def reset(self, *, seed=None, options=None):
        self.stride += 0.1
        return super().reset(seed=seed)


class Blind(Rover):
    observation_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return 0, super().reset(seed=seed)[1]


@pytest.mark.parametrize(
    ("entry_point", "why"),
    [
        (Forgetful, "its reset depends on more than the seed"),
        (Blind, "observes a Box, not Discrete"),
        (lambda: gymnasium.wrappers.ClipReward(Rover(), -99, 0), "the wrapper ClipReward"),
    ],
)
def test_an_environment_that_no_form_can_follow_is_refused(inline_fleet, entry_point, why):
    del gymnasium.registry[ENV]
    gymnasium.register(ENV, entry_point)
    register()
    with pytest.raises(ef.InvalidJobError, match=why):
        evaluate(inline_fleet, engine="compiled")


def test_an_error_that_the_check_did_not_meet_fails_its_episode(inline_fleet):
    def observe_or_raise(env):
        if env.goal[0] == UNLUCKY:
            raise ValueError("lost")
        return env.place[0] - env.goal[0], env.place[1] - env.goal[1], env.turn

    UNLUCKY = np.random.default_rng(1234).uniform(-2, 2)
    register(observe=observe_or_raise)
    (row,) = population(inline_fleet, ENV, POLICY, 1)
    with pytest.raises(ef.EvaluationError, match="seed 1234") as caught:
        inline_fleet.evaluate(ENV, POLICY, row, seeds=[1234, 5], engine="compiled")
    assert np.isfinite(caught.value.result.returns[0]).tolist() == [False, True]


def test_a_form_is_replaced_by_a_later_one_and_dropped_with_its_environment(inline_fleet):
    register()
    assert evaluate(inline_fleet).engine == "compiled"
    register(advance=never_ends_early)
    with pytest.warns(RuntimeWarning, match="its end"):
        evaluate(inline_fleet)
    del gymnasium.registry[ENV]
    gymnasium.register(ENV, Rover)
    with pytest.raises(ef.InvalidJobError, match="it has no compiled form"):
        evaluate(inline_fleet, engine="compiled")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env_id": "Nowhere-v0"}, "env_id: expected an id that gymnasium.register"),
        ({"advance": observe}, r"advance: expected a plain function of \(env, action\)"),
        ({"observe": None}, "observe: expected a plain function"),
        ({"state": ["place"]}, "state: expected a dict"),
        ({"state": {"place": (3, -3)}}, r"state\['place'\]: expected a number from 3"),
        ({"state": {"turn": range(0)}}, r"state\['turn'\]: expected \(low, high\)"),
        ({"constants": "stride"}, "constants: expected a list"),
        ({"constants": ["turn"]}, "each once, got 'turn'"),
    ],
)
def test_a_malformed_registration_is_refused_at_once(changes, message):
    with pytest.raises(ef.ConfigurationError, match=message):
        register(**changes)


def test_the_example_finds_the_same_best_on_both_engines(tmp_path):
    shown = run([sys.executable, str(ROOT / "examples/lander.py")], tmp_path).stdout
    best = dict(re.findall(r"(\w+): best (\S+),", shown))
    assert best["compiled"] == best["gymnasium"]


def test_an_edit_to_anything_that_a_form_reads_is_followed(tmp_path):
    source = (ROOT / "examples/lander.py").read_text()
    (tmp_path / "lander.py").write_text(
        source.replace("\nDT, ENGINE", "\nfrom power import *\nDT, _")
    )
    command = [
        sys.executable,
        "-BP",
        "-m",
        "evalfleet",
        "compile",
        "Lander-v0",
        "--env-module=lander",
    ]
    for engine in (12, 13):
        (tmp_path / "power.py").write_text(f"ENGINE = {engine}")
        assert run(command, tmp_path).stdout == "Lander-v0: compiled\n"


def test_registering_a_form_loads_no_numba(tmp_path):
    source = f"""
        import sys
        sys.path.append({str(ROOT)!r})
        import examples.lander
        assert "numba" not in sys.modules
    """
    run(script(tmp_path, source), tmp_path)


def test_compile_fails_on_a_form_that_disagrees():
    register(advance=never_ends_early)
    shown = CliRunner().invoke(main, ["compile"])
    assert shown.exit_code == 1
    assert f"cannot run {ENV}: the installed Gymnasium differs" in shown.output


def test_check_asks_a_service_about_a_form(cluster):
    cluster.add_scheduler()
    cluster.add_evaluator("--env-module", "examples.lander", workers=1)
    check = ["check", "--connect", cluster.address, "--compiled"]
    good, bad = (CliRunner().invoke(main, [*check, env]) for env in ("Lander-v0", "FrozenLake-v1"))
    assert (good.exit_code, bad.exit_code) == (0, 1)
    assert "Lander-v0 agrees with Gymnasium" in good.output
    assert "FrozenLake-v1: it has no compiled form. These have: Lander-v0, " in bad.output
