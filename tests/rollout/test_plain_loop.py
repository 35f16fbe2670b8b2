"""Whatever an environment does behind its interface, an episode is that of the plain loop."""

import inspect
import random
import shutil
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import evalfleet as ef
from tests.support import plain_loop, quirks
from tests.support.populations import LINEAR, population
from tests.support.registry import actions_for

ZEROS = [0, 0]
ASSETS = Path(gymnasium.__file__).parent / "envs/mujoco/assets"


@pytest.fixture(scope="module")
def fleet():
    """The module parses the command line as a worker imports it."""
    with ef.local(workers=2, env_modules=[quirks.__name__]) as fleet:
        yield fleet


GLOBAL_GENERATORS = ["SeedsRandom", "NeverSeedsNumpy", "DrawsWhenBuilt", "SeedsWhenBuilt"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in [*GLOBAL_GENERATORS, "SharesAGenerator", "SharesAnAttribute"]),
        *((name, {"max_batch": 8}) for name in GLOBAL_GENERATORS),
        ("CachesADraw", {}),
        ("SharesAnAttribute", {"reuse_envs": False}),
        ("SharesAnAttribute", {"engine": "torch"}),
    ],
)
def test_whatever_instances_share(fleet, name, options):
    env, seeds = f"quirk/{name}-v0", [*range(40), 2**63 - 1]
    expected = [plain_loop.total(env, seed) for seed in seeds]
    for _ in range(2):  # The second time, tasks are long and the probes are over.
        assert (
            fleet.evaluate(env, LINEAR, ZEROS, seeds=seeds, **options).returns[0].tolist()
            == expected
        )


def test_a_batch_that_is_played_again_records_each_step_once(inline_fleet):
    job = "quirk/SeedsRandom-v0", LINEAR, ZEROS
    inline_fleet.collect(*job, seeds=range(10), max_batch=8)
    samples = inline_fleet.collect(*job, seeds=range(40), max_batch=8)
    expected = [plain_loop.total(job[0], seed) for seed in range(40)]
    assert samples.rewards.reshape(40, 20).sum(axis=1) == pytest.approx(expected)


def test_torchs_generator_is_seeded(inline_fleet):
    torch = pytest.importorskip("torch", reason="needs the torch extra")
    result = inline_fleet.evaluate("quirk/UsesTorch-v0", LINEAR, ZEROS, seeds=range(8))
    draws = [torch.rand(1, generator=torch.manual_seed(seed)).item() for seed in range(8)]
    assert result.returns[0].tolist() == draws


def test_the_callers_own_generators_are_left_as_they_were(inline_fleet):
    def draws(between):
        plain_loop.seed_globals(123)
        between()
        return random.random(), np.random.random()

    for name in GLOBAL_GENERATORS:
        job = f"quirk/{name}-v0", LINEAR, ZEROS
        assert draws(lambda job=job: inline_fleet.evaluate(*job, seeds=[20])) == draws(tuple)


def test_another_jobs_instance_does_not_disturb_this_ones(inline_fleet, monkeypatch):
    monkeypatch.setattr("evalfleet.envs.pool.CHEAP_SECONDS", 0)
    for gravity in (1, 2, 1, 2):
        options = {"env_kwargs": {"gravity": gravity}, "episodes": 8}
        result = inline_fleet.evaluate("quirk/Singleton-v0", LINEAR, ZEROS, **options)
        assert result.fitness[0] == gravity


@pytest.mark.parametrize(
    ("name", "options", "length", "truncated"),
    [
        ("ThreeLives", {}, 600, False),
        ("ThreeLives", {"max_steps": 250}, 250, True),
        ("ThreeLivesLimited", {}, 450, True),
        ("MadeByAFactory", {}, 200, True),
        ("MadeByAFactory", {"env_kwargs": {"max_episode_steps": 300}}, 200, True),
    ],
)
def test_a_time_limit_inside_a_wrapper_stays_there(fleet, name, options, length, truncated):
    result = fleet.evaluate(f"quirk/{name}-v0", LINEAR, np.zeros(9), **options)
    assert (result.fitness[0], result.truncated[0, 0]) == (-length, truncated)


# An older Gymnasium's Discrete is always int64.
INT32 = {"dtype": np.int32} if "dtype" in inspect.signature(spaces.Discrete).parameters else {}


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(2),
        spaces.Discrete(3, start=-1, **INT32),
        spaces.MultiDiscrete([2, 3], dtype=np.int16),
        spaces.MultiBinary([2, 2]),
        spaces.Box(-1, 1, (), np.float64),
        spaces.Box(0, 5, (2,), np.uint8),
        spaces.Dict(a=spaces.Tuple([spaces.Discrete(2), spaces.Box(-1, 1, (1,))])),
    ],
    ids=str,
)
def test_an_action_has_the_type_of_a_sample(inline_fleet, space):
    def kinds(value):
        if isinstance(value, dict | tuple):
            return type(value), *map(kinds, value.values() if isinstance(value, dict) else value)
        return type(value), value.dtype, value.shape

    row = np.zeros(2 * spaces.flatdim(space))
    (action,) = actions_for(inline_fleet, LINEAR, row, spaces.Box(-1, 1, (1,)), space)
    assert kinds(action) == kinds(space.sample())


def test_a_simulator_sees_no_arguments_of_ours(fleet):
    assert fleet.evaluate("quirk/ParsesWhenBuilt-v0", LINEAR, ZEROS).fitness[0] == 1


@pytest.mark.parametrize("left_ends", [10, 4])
@pytest.mark.parametrize("flag", ["terminated", "truncated"])
def test_a_teams_episode_ends_when_all_listed_agents_have_finished(fleet, flag, left_ends):
    options = {"env_kwargs": {"flag": flag, "left_ends": left_ends}, "max_steps": 200}
    result = fleet.evaluate("quirk/Lingering-v0", LINEAR, ZEROS, **options)
    assert (result.lengths[0, 0], result.truncated[0, 0]) == (10, flag == "truncated")


def test_an_atari_id_with_no_namespace_runs(fleet):
    pytest.importorskip("ale_py", reason="needs the atari extra")
    options = {"env_kwargs": {"obs_type": "ram"}, "max_steps": 5}
    assert fleet.evaluate("Pong-v4", LINEAR, np.zeros(6 * 129), **options).lengths[0, 0] == 5


@pytest.mark.parametrize("model", ["xml_file", "included"])
def test_a_model_that_changes_under_its_name_is_read_again(fleet, tmp_path, model):
    pytest.importorskip("mujoco", reason="needs the mujoco extra")
    body, whole = tmp_path / "body.xml", tmp_path / "whole.xml"
    shutil.copy(ASSETS / "hopper.xml", body)
    whole.write_text('<mujoco><include file="body.xml"/></mujoco>')
    kwargs, rows = {"xml_file": str(body if model == "xml_file" else whole)}, np.zeros((128, 36))
    scores = []
    for _ in range(2):
        result = fleet.evaluate("Hopper-v5", LINEAR, rows, seeds=[1], env_kwargs=kwargs)
        assert result.engine == "compiled"
        assert result.fitness == pytest.approx(plain_loop.total("Hopper-v5", 1, **kwargs))
        scores.append(result.fitness[0])
        body.write_text(body.read_text().replace('name="torso_geom"', 'name="torso_geom" mass="9"'))
    assert scores[0] != pytest.approx(scores[1])


@pytest.mark.parametrize("named", ["pay", "."])
def test_a_file_counts_by_content_however_deep_its_name_lies(fleet, tmp_path, named):
    options = {"env_kwargs": {"settings": {"level": [str(tmp_path / named)]}}, "episodes": 32}
    (tmp_path / ".#lock").symlink_to("nowhere")
    options["max_batch"] = 2  # Or instances so cheap would not be reused.
    for pay in (1, 2, 3):
        (tmp_path / "pay").write_text(str(pay))
        assert fleet.evaluate("quirk/ReadsAFile-v0", LINEAR, ZEROS, **options).fitness[0] == pay


@pytest.mark.parametrize("wrapper", ["NormalizeObservation", "NormalizeReward"])
def test_a_wrapper_that_learns_is_pointed_out_and_starts_afresh(fleet, wrapper):
    env = f"quirk/{wrapper}-v0"
    weights = population(fleet, env, LINEAR, 1)
    with pytest.warns(RuntimeWarning, match=f"{wrapper}.* not those of training"):
        result = fleet.evaluate(env, LINEAR, weights, seeds=[5] * 8)
    assert len(result.warnings) == len(set(result.returns[0])) == 1


def test_a_mistyped_info_name_lists_those_that_were_seen(fleet):
    expected = "no episode gave 'is_sucess'.* 'is_success', 'score.home'"
    with pytest.warns(RuntimeWarning, match=expected):
        fleet.evaluate(
            "quirk/WinsOnOddSeeds-v0", LINEAR, ZEROS, seeds=range(4), info={"is_sucess": "last"}
        )


@pytest.mark.filterwarnings("error")
def test_a_name_that_only_some_episodes_give_is_no_cause_for_a_warning(fleet):
    options = {"seeds": range(4), "info": {"is_success": "last"}}
    result = fleet.evaluate("quirk/WinsOnOddSeeds-v0", LINEAR, ZEROS, **options)
    np.testing.assert_array_equal(result.info["is_success"], [[np.nan, 1, np.nan, 1]])


@pytest.mark.parametrize("repeats", [1, 200])
def test_vectors_of_different_lengths_are_padded_however_the_job_is_split(fleet, repeats):
    job, options = ("quirk/Ragged-v0", LINEAR, ZEROS), {"seeds": [1, 0, 3, 2] * repeats}
    nan = np.nan
    expected = [[1, nan, nan], [nan] * 3, [1, 2, 3], [1, 2, nan]] * repeats
    options["info"] = {"hits": "max"}
    np.testing.assert_array_equal(fleet.evaluate(*job, **options).info["hits"], [expected])
    np.testing.assert_array_equal(fleet.collect(*job, **options).info["hits"], expected)
    race = fleet.race(*job, best=1, **options)
    np.testing.assert_array_equal(race.info["hits"], [expected])


def test_an_episode_that_failed_does_not_widen_a_vector(fleet):
    options = {"seeds": [13, 2] * 100, "info": {"hits": "max"}, "failure_fitness": 0}
    result = fleet.evaluate("quirk/Ragged-v0", LINEAR, ZEROS, **options)
    assert result.info["hits"].shape == (1, 200, 2)


def test_state_that_shows_only_in_info_stops_reuse(fleet):
    options = {"episodes": 40, "info": {"hits": "last"}, "max_batch": 2}
    assert (fleet.evaluate("quirk/CountsHits-v0", LINEAR, ZEROS, **options).info["hits"] == 1).all()


def test_a_race_warns_of_a_name_only_if_no_round_had_it(fleet):
    job, seeds = ("quirk/WinsOnOddSeeds-v0", LINEAR, [ZEROS] * 2), [0, 2, 4, 6, 8, 9]
    with warnings.catch_warnings(action="error"):
        assert not fleet.race(*job, best=1, seeds=seeds, info={"is_success": "last"}).warnings
    with pytest.warns(RuntimeWarning, match="no episode gave 'won'"):
        fleet.race(*job, best=1, seeds=seeds, info={"won": "last"})
