"""No option takes a job off the compiled engine, and a result says why when something does."""

import dataclasses
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
import pytest

import evalfleet as ef
from evalfleet.devices.local import LocalDevice
from evalfleet.envs.compiled import catalogue
from evalfleet.rollout.runner import Runner
from evalfleet.spec.job import AcceptedJob, Batch
from evalfleet.spec.options import JobSpec, Options
from evalfleet.spec.weights import WeightsRef
from evalfleet.v1 import job_pb2
from evalfleet.wire import records
from tests.support.populations import LINEAR, assert_same_bits, population
from tests.support.training_envs import Stand

pytest.importorskip("mujoco", reason="needs the mujoco extra")

ASSETS = Path(gymnasium.__file__).parent / "envs/mujoco/assets"
TASKS = [env for env in catalogue.BUILT_IN if env.endswith(("-v4", "-v5"))]
EVERYTHING = {"moments": True, "final_observations": True, "squared_actions": True}


def on_both_engines(fleet, env, policy, weights, **options):
    ours, truth = (
        fleet.evaluate(env, policy, weights, engine=engine, **options)
        for engine in ("auto", "gymnasium")
    )
    assert (ours.engine, ours.fallback, truth.fallback) == ("compiled", None, None)
    np.testing.assert_allclose(ours.returns, truth.returns, rtol=1e-9, atol=1e-9)
    return ours, truth


@pytest.mark.parametrize("env", TASKS)
def test_every_value_of_a_mujoco_tasks_info_is_gymnasiums(inline_fleet, env):
    with gymnasium.make(env) as real:
        real.reset()
        names = list(real.step(real.action_space.sample())[4])
    options = {"info": dict.fromkeys(names, ("sum", "last")), "episodes": 2, "max_steps": 30}
    weights = population(inline_fleet, env, LINEAR, 2) / 4
    ours, truth = on_both_engines(inline_fleet, env, LINEAR, weights, **options)
    assert len(ours.info) == 2 * len(names)
    for key, values in ours.info.items():
        np.testing.assert_allclose(
            values, truth.info[key], 1e-6, 1e-9, equal_nan=False, strict=True
        )


def test_an_info_that_differs_moves_only_the_jobs_that_want_info(monkeypatch):
    from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

    step = HopperEnv.step
    monkeypatch.setattr(HopperEnv, "step", lambda *given: (*step(*given)[:4], {"mine": 7}))
    job = "Hopper-v5", LINEAR, np.zeros(36)
    with ef.local(workers=0) as fleet:
        assert fleet.evaluate(*job).engine == "compiled"
        with pytest.warns(RuntimeWarning, match="does not model the info"):
            result = fleet.evaluate(*job, info={"mine": "last"})
    assert result.info["mine"].tolist() == [[7]]
    assert "'mine'" in result.fallback


@pytest.mark.parametrize(
    ("env", "kwargs"),
    [
        ("Ant-v5", {"main_body": 2}),
        ("Ant-v5", {"main_body": "front_left_leg"}),
        ("Hopper-v5", {"render_mode": "rgb_array", "width": 64, "camera_name": "track"}),
        ("Hopper-v5", {"xml_file": "walker2d_v5.xml"}),
        ("Ant-v5", {"xml_file": str(ASSETS / "humanoid.xml")}),  # 17 motors, and other bodies
    ],
)
def test_a_mujoco_task_takes_any_keyword(inline_fleet, env, kwargs):
    weights = population(inline_fleet, env, LINEAR, 2, env_kwargs=kwargs) / 20
    on_both_engines(inline_fleet, env, LINEAR, weights, env_kwargs=kwargs, max_steps=40)


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "Hopper-v5"])
def test_a_stints_noise_and_memory_are_the_same_in_both_loops(inline_fleet, env):
    policy = ef.CTRNN(4, delta_t=0.5, noise=0.3, initial_state=True)
    weights, options = population(inline_fleet, env, policy, 5), {"stint": 70, "max_steps": 25}
    on_both_engines(inline_fleet, env, policy, weights, episodes=8, epsilon=0.2, **options)


def test_steps_beyond_one_buffer_are_recorded_in_order(inline_fleet):
    job = "CartPole-v1", LINEAR, [0, 0, 0, 0, 0.5, 1, 10, 2, 0, 0]
    ours, truth = (
        inline_fleet.collect(*job, episodes=150, epsilon=0.5, engine=engine)
        for engine in ("compiled", "gymnasium")
    )
    assert len(ours) > 15_000
    for name, values in truth.columns().items():
        np.testing.assert_allclose(ours.columns()[name], values, atol=1e-3, strict=True)


@pytest.mark.parametrize("engine", ["compiled", "gymnasium"])
def test_what_is_recorded_comes_through_the_service_unchanged(local_fleet, service_fleet, engine):
    options = EVERYTHING | {"info": {"tendon_length": ["max", "min"], "x_position": "last"}}
    job = "Humanoid-v5", LINEAR, population(local_fleet, "Humanoid-v5", LINEAR, 3) / 50
    here, there = (
        fleet.evaluate(*job, episodes=2, max_steps=5, engine=engine, **options)
        for fleet in (local_fleet, service_fleet)
    )
    assert_same_bits(here, there)
    assert there.info["tendon_length:max"].shape == (3, 2, 2)
    assert there.squared_actions.shape == (3, 2)
    for name in ("info", "squared_actions", "final_observations"):
        np.testing.assert_equal(getattr(there, name), getattr(here, name))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("env", "options", "reason"),
    [
        ("Pendulum-v1", {}, None),
        ("Pendulum-v1", {"engine": "gymnasium"}, None),
        ("test/Drift-v0", {}, "no compiled form"),
        ("training/Duel-v0", {}, "it is a team's environment"),
        ("test/Drift-v0", {"engine": "torch"}, "one episode at a time"),
        ("test/Drift-v0", {"engine": "torch", "max_batch": 8}, None),
    ],
)
def test_a_result_says_why_a_faster_path_did_not_apply(fleet, env, options, reason):
    job = fleet.submit(env, LINEAR, population(fleet, env, LINEAR, 1), max_steps=2, **options)
    fallback = job.result().fallback
    assert reason in fallback if reason else fallback is None
    assert job.status().fallback == (fallback or "")


def test_new_statistics_keep_all_that_was_learnt_about_a_job():
    def job(mean):
        policy = ef.Gaussian(ef.Normalized(LINEAR, [mean], [1]), [mean])
        spec = JobSpec.from_options("training/Stand-v0", policy, {"max_batch": 2})
        return AcceptedJob("id", spec, WeightsRef("digest", 1, 2))

    runner, eight = Runner(LocalDevice(pytest.fail)), np.arange(8)
    with mock.patch.object(Stand, "reset", autospec=True, side_effect=Stand.reset) as reset:
        for mean in range(4):
            reset.reset_mock()
            batch = Batch(job(mean).spec.setup, np.float32([[1, 0]]), 0 * eight, eight, 1)
            assert runner.run(batch, mock.Mock()).outcomes.returns == pytest.approx(3 - mean)
            assert reset.call_count == (8 if mean else 11)  # Only the first has three probes.
    assert job(0).cost_key == job(1).cost_key


def test_each_option_has_a_field_and_travels():
    fields = {field.name for field in dataclasses.fields(JobSpec)}
    options = {name if name in fields else f"{name}_json" for name in Options.__annotations__}
    from_arguments = {"env", "env_factory", "env_modules", "policy", "lineages", "sweep"}
    assert fields - options == {*from_arguments, "collect", "bookmarks", "spaces_only", "in_sweep"}
    assert options <= fields
    for name in options - {*job_pb2.JobSpec.DESCRIPTOR.fields_by_name}:
        message = records.encode(JobSpec(env="E", policy=LINEAR, **{name: True}), job_pb2.JobSpec())
        assert getattr(records.decode(message), name) is True


@pytest.mark.parametrize("name", ["squared_action", "bookmarks", "os.path"])
def test_a_recorder_that_is_not_offered_is_refused_by_name(name):
    message = records.encode(JobSpec(env="E", policy=LINEAR), job_pb2.JobSpec(recorders=[name]))
    with pytest.raises(ef.InvalidJobError, match=f"unknown recorder '{name}'"):
        records.decode(message)
