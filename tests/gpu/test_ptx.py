"""The simulator runs plain Python. Only NVIDIA's compiler shows that a GPU could run a kernel.

Without the `cuda` and `warp` extras these tests fail, and do not skip.
"""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import evalfleet as ef
from evalfleet import jit
from evalfleet.actors.kernels import mlp
from evalfleet.envs.compiled import catalogue
from evalfleet.rollout import select
from evalfleet.rollout.cuda import kernel
from evalfleet.rollout.cuda.launches import Launches
from evalfleet.spec.options import RECORDERS
from evalfleet.workers import inline
from tests.gpu.device import CLASSIC, MUJOCO
from tests.gpu.stand_in import CompilingDevice

pytestmark = pytest.mark.filterwarnings("ignore:.*Grid size")

POLICIES = [ef.MLP((3,)), ef.CTRNN(2), ef.Elman(2), ef.GRU(2), ef.LSTM(2)]
RECORDED = {
    "behaviour": {"behaviour": ef.Behaviour()},
    "info": {"info": {"x": "sum"}},
    "moments": {"moments": True},
    "final_observations": {"final_observations": True},
    "squared_actions": {"squared_actions": True},
    "bookmarks": {"stint": 5, "resume": [ef.Bookmark()] * 2},
}


@pytest.fixture
def device(monkeypatch):
    """A job on it ends at its first step, and leaves its `work` there."""

    def stop(work, rounds):
        device.work = work
        raise ef.InvalidJobError("launched")

    device = CompilingDevice(monkeypatch)
    monkeypatch.setattr(inline, "device_of", lambda config: device)
    monkeypatch.setattr(select, "check_against_cpu", lambda *_: None)
    monkeypatch.setattr(Launches, "__call__", stop)
    return device


@pytest.fixture
def begin(device):
    """Gives the PTX of the kernels that a job begins with."""

    def first_launches(env, policy, call="evaluate", **options):
        weights = np.zeros((2 if call == "evaluate" else 1, fleet.num_params(env, policy)))
        device.launched.clear()
        with pytest.raises(ef.InvalidJobError, match=r"^launched$"):
            getattr(fleet, call)(env, policy, weights, **{"engine": "compiled"} | options)
        assert device.launched
        assert all(".target sm_90" in ptx for ptx in device.launched)
        return device.launched.copy()

    with ef.local(workers=0) as fleet:
        yield first_launches


@pytest.mark.parametrize(("env", "policy"), list(zip(CLASSIC[::-1], POLICIES, strict=True)))
def test_each_environment_and_each_policy_compiles(begin, env, policy):
    begin(env, policy)


def test_one_kernel_serves_every_recorder_size_and_way_of_acting(begin):
    assert {*RECORDED, "collect"} == {*RECORDERS}
    wrapped = ef.Contextual(ef.Normalized(ef.Gaussian(ef.MLP()), [0] * 3, [1] * 3), 2)
    kernels = {
        *(begin("Pendulum-v1", POLICIES[0], **options)[0] for options in RECORDED.values()),
        *begin("Pendulum-v1", POLICIES[0], "collect", episodes=1),
        *begin("Pendulum-v1", ef.MLP((70, 9), activation="gelu"), episodes=40),
        *begin("Pendulum-v1", wrapped, actions="sampled", epsilon=0.1),
    }
    assert len(kernels) == 1


def test_a_kernel_is_loaded_from_disk_by_a_later_process(begin, monkeypatch):
    from numba.cuda import dispatcher

    compiled = begin("Pendulum-v1", POLICIES[0])
    kernel.rollout_kernel.cache_clear()
    monkeypatch.delattr(dispatcher, "compile_cuda")
    assert begin("Pendulum-v1", POLICIES[0])[0] == compiled[0]


def test_a_network_is_computed_in_float32(begin, device):
    """Most GPUs are far slower in float64, which only the dynamics and the actions need."""

    def network_alone(forward, _, wave, shared, lane, round_number):
        actors, own = wave.actors, slice(lane, lane + 1)
        actions = wave.world.actions[:, own]
        lanes = mlp.Lanes(actors.cells[lane], actors.signals[lane], actors.noise[own], actions, 1)
        forward(wave.program, lanes)

    begin("Pendulum-v1", POLICIES[0])
    launch = kernel.thread_each(jit.inline(network_alone), mlp.forward, None)
    launch(1, device.work._memory.wave, 0, 0)
    kinds = set(re.findall(r"\b(?:add|sub|mul|fma|div)\.(?:\w+\.)*(f\d\d)", device.launched[-1]))
    assert kinds == {"f32"}


@pytest.mark.timeout(1200)
def test_every_task_and_policy_compiles_beside_warp(begin, device):
    from evalfleet.actors.kernels import ctrnn, recurrent
    from evalfleet.rollout.warp.kernels import after, before, each_lane

    assert len(begin("Hopper-v5", POLICIES[0], engine="warp")) == 2
    tasks = {catalogue.dynamics_of(env).task for env in MUJOCO}
    kernels = [each_lane(True, after, *task) for task in tasks]
    kernels += [each_lane(True, before, family.forward) for family in (ctrnn, recurrent)]
    device.launched.clear()
    for launch in kernels:
        launch(2, *device.work._arguments, 0)
    assert len(set(device.launched)) == len(kernels)


def test_the_cuda_extra_admits_no_release_that_is_untested_or_known_to_fail():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    needs = map(Requirement, project["optional-dependencies"]["cuda"])
    admitted = {need.name: need.specifier for need in needs}
    assert "2.5.0" not in admitted["numpy"]
    assert "2.14.0" not in admitted["torch"]
