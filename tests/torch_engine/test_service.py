"""The torch engine behind the real service, with a simulated GPU in the pool `gpu`."""

import os
import re
import signal
import sys

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.spec.options import JobSpec
from evalfleet.v1 import job_pb2
from evalfleet.wire import records
from tests.gpu.device import owners
from tests.support import scripts
from tests.support.cluster import ROOT, Cluster, evalfleet_command
from tests.support.populations import assert_same_bits, population
from tests.torch_engine.modules import MODULES
from tests.torch_engine.oracle import BUILT_IN, DRIFT, name_of


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("mixed")) as cluster:
        cluster.add_scheduler()
        flags = "--env-module", MODULES, "--env-module", "examples.pixel_module"
        evaluators = [
            cluster.add_evaluator(*flags, wait=False),
            cluster.add_evaluator(*flags, "--device", "simulated", wait=False),
        ]
        for evaluator in evaluators:
            evaluator.wait_until_ready()
        yield cluster


@pytest.mark.parametrize(
    "policy",
    [
        *BUILT_IN[4:],
        ef.CNN(),
        ef.CNN((8,), (3,), (1,), hidden=(), activation="tanh", output="tanh"),
        ef.TorchModule("mine", {"sizes": [4, 4.0], "bias": False}, output="tanh"),
    ],
    ids=name_of,
)
def test_a_job_crosses_the_wire_unchanged(policy):
    spec = JobSpec(env="A-v0", policy=policy, atari=ef.Atari(noop_max=0), engine="torch")
    assert records.decode(records.encode(spec, job_pb2.JobSpec())) == spec


def test_the_pool_chooses_the_device_and_the_result_names_it(mixed, inline_fleet):
    fleet, policy = mixed.connect(), ef.TorchModule("sequence", {"kind": "GRU"})
    weights = population(fleet, DRIFT, policy, 12) / 3
    on_cpu = fleet.evaluate(DRIFT, policy, weights, episodes=2)
    on_gpu = fleet.evaluate(DRIFT, policy, weights, episodes=2, pool="gpu")
    assert (on_cpu.engine, on_cpu.device) == ("torch", "cpu")
    assert (on_gpu.engine, on_gpu.device) == ("torch", "simulated")
    assert_same_bits(on_cpu, inline_fleet.evaluate(DRIFT, policy, weights, episodes=2))
    np.testing.assert_allclose(on_gpu.returns, on_cpu.returns, rtol=1e-3, atol=1e-3)


def test_the_example_scores_its_own_module_on_an_atari_game(mixed, tmp_path):
    pytest.importorskip("ale_py", reason="needs the atari extra")
    example = [sys.executable, ROOT / "examples/pixel_module.py", "--connect", mixed.address]
    brief = ["--pool", "gpu", "--candidates", "3", "--max-steps", "20"]
    shown = scripts.run([*example, *brief], tmp_path).stdout
    assert re.search(r"3 candidates, 60 steps, on the torch engine and device simulated", shown)


def test_an_evaluator_with_no_gpu_exits_at_start_with_the_cause(cluster, tmp_path):
    place = "--redis", cluster.redis_url, "--scheduler", cluster.add_scheduler().address
    command = evalfleet_command("evaluator", *place, "--workers", 1, "--device", "cuda")
    done = scripts.run(command, tmp_path, status=1, CUDA_VISIBLE_DEVICES="")
    assert re.search(r"device: cuda:0 cannot be used: \w+", done.stderr)


def test_an_idle_evaluator_that_loses_its_gpu_exits_with_the_cause(cluster, tmp_path):
    (module := tmp_path / "fickle.py").write_text("")
    cluster.add_scheduler()
    flags = "--device", "simulated", "--env-module", "fickle"
    evaluator = cluster.add_evaluator(*flags, variables={"PYTHONPATH": f"{tmp_path}:{ROOT}"})
    module.write_text("raise OSError('the GPU fell off the bus')")
    os.kill(*owners(evaluator.popen.pid), signal.SIGKILL)
    assert evaluator.popen.wait(120) > 0
    assert "fell off the bus" in evaluator.log.read_text()


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:0,cpu", 0, None])
def test_a_senseless_device_is_refused(device):
    with pytest.raises(ef.ConfigurationError, match="device: expected 'cpu', 'cuda'"):
        ef.local(workers=1, device=device)


def test_without_torch_the_job_says_what_to_install(tmp_path):
    source = """
        import sys
        sys.modules["torch"] = None
        import evalfleet as ef
        with ef.local(workers=0) as fleet:
            fleet.evaluate("CartPole-v1", ef.MLP(), [0] * 10, engine="torch")
    """
    done = scripts.run(scripts.script(tmp_path, source), tmp_path, status=1)
    assert 'pip install ".[torch]"' in done.stderr
