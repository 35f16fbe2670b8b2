"""The simulator runs plain Python. Only NVIDIA's compiler shows that a GPU could run a kernel.

Nothing here skips, so without the `cuda` extra these tests fail.
"""

import re
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import evalfleet as ef
from evalfleet.actors.torch.processor import TorchProcessor
from evalfleet.envs.compiled import catalogue
from evalfleet.policies.network import Kind
from evalfleet.rollout import select
from evalfleet.rollout.cuda import kernel, launches
from evalfleet.workers import inline
from tests.gpu.device import CLASSIC, REAL
from tests.gpu.stand_in import CompilingDevice

pytestmark = pytest.mark.skipif(REAL, reason="a real GPU compiles them in the other tests")

POLICIES = {
    Kind.MLP: ef.MLP((3,)),
    Kind.CTRNN: ef.CTRNN(2),
    Kind.ELMAN: ef.Elman(2),
    Kind.GRU: ef.GRU(2),
    Kind.LSTM: ef.LSTM(2),
}
RECORDERS = {"moments": True, "final_observations": True, "squared_actions": True}


class Launched(BaseException):
    """Ends a job at its first step, which the stand-in cannot make."""


@pytest.fixture
def launch(monkeypatch):
    """Gives the PTX of the kernels that a job begins with."""

    def stop(*_):
        raise Launched

    device = CompilingDevice(monkeypatch)
    monkeypatch.setattr(inline, "device_of", lambda config: device)
    monkeypatch.setattr(select, "check_against_cpu", lambda *_: None)
    monkeypatch.setattr(launches.Launches, "__call__", stop)
    monkeypatch.setattr(TorchProcessor, "wait", lambda self: None)

    def first_launches(env, policy, candidates=2, **options):
        device.launched.clear()
        weights = np.zeros((candidates, fleet.num_params(env, policy)))
        with suppress(Launched):
            fleet.evaluate(env, policy, weights, **{"engine": "compiled"} | options)
        return device.launched.copy()

    with ef.local(workers=0) as fleet:
        yield first_launches


@pytest.mark.parametrize(("env", "kind"), list(zip(CLASSIC, POLICIES, strict=True)))
def test_each_environment_and_each_policy_compiles(launch, env, kind):
    assert ".target sm_90" in launch(env, POLICIES[kind])[0]
