"""What happens when the process that owns a device dies, hangs or is left alone."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.workers import WorkerConfig, WorkerPool
from tests.gpu.device import DEVICE, owners
from tests.support import scripts
from tests.support.cluster import ENVS, clean_environment
from tests.support.populations import constant
from tests.support.waiting import eventually, is_gone
from tests.torch_engine.modules import MODULES, passes

ECHO = "test/ActionEcho-v0"


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=lambda blow: blow.name)
def test_an_owner_that_is_struck_in_mid_job_is_replaced_and_nothing_is_lost(
    gpu_fleet, blow, tmp_path
):
    (owner,) = eventually(owners)
    seeds, gate = list(range(60)), {"folder": str(tmp_path)}
    job = gpu_fleet.submit("test/Gated-v0", ef.MLP(), [0, 0], seeds=seeds, env_kwargs=gate)
    eventually((tmp_path / "reached").exists)
    os.kill(owner, blow)
    (tmp_path / "open").touch()
    assert job.result(timeout=200).returns[0].tolist() == [5.0 * seed for seed in seeds]
    assert is_gone(owner)


def test_a_candidate_that_hangs_the_owner_fails_and_the_next_job_runs():
    with ef.local(0, [MODULES], device=f"{DEVICE}:0", stall_timeout=3) as fleet:
        policy = ef.TorchModule("hazard", {"what": "hang"})
        result = fleet.evaluate(ECHO, policy, constant(1, 13, 2), failure_fitness=-1)
        assert result.fitness.tolist() == [1, -1, 2]
        assert "crashed or hung on this policy" in result.failures[0].cause


def test_workers_are_spread_over_the_devices(tmp_path):
    policy = ef.TorchModule("hazard", {"log": str(log := tmp_path / "log")})
    others = owners()
    with ef.local(2, [MODULES], device="simulated:0,1") as fleet:
        ours = owners() - others

        def both_have_worked():
            fleet.evaluate(ECHO, policy, constant(*range(10)))
            return {process for process, _, _ in passes(log)} == ours

        assert len(ours) == 2
        eventually(both_have_worked)
    assert all(map(is_gone, ours))


def test_the_pool_reports_each_devices_memory():
    pool = WorkerPool(WorkerConfig.of(0, device=DEVICE))
    try:
        ((name, (used, total)),) = pool.gpu_memory().items()
    finally:
        pool.close()
    assert name == f"{DEVICE}:0"
    assert 0 < used < total


def test_an_owner_that_cannot_be_replaced_ends_the_job_with_the_cause(tmp_path, monkeypatch):
    (module := tmp_path / "fickle.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    others = owners()
    with ef.local(0, [ENVS, "fickle"], device=f"{DEVICE}:0") as fleet:
        module.write_text("raise OSError('the GPU fell off the bus')")
        os.kill(*(owners() - others), signal.SIGKILL)
        with pytest.raises(ef.EvalfleetError, match="fell off the bus"):
            fleet.evaluate(ECHO, ef.MLP(), np.zeros(2))


def test_an_owner_does_not_outlive_its_parent(tmp_path):
    source = f"""
        import evalfleet as ef
        fleet = ef.local(workers=0, device="{DEVICE}:0")
        print("ready", flush=True)
        input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    variables = clean_environment(PYTHONPATH=os.pathsep.join(sys.path))  # The wheels may be there.
    with subprocess.Popen(scripts.script(tmp_path, source), env=variables, **pipes) as parent:
        try:
            assert parent.stdout.readline() == b"ready\n"
            (owner,) = owners(parent.pid)
            os.kill(owner, signal.SIGSTOP)  # So that it cannot notice for itself.
        finally:
            parent.kill()
    eventually(lambda: is_gone(owner))
