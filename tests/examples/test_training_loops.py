import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import torch
from torch import nn

from tests.support.cluster import ROOT
from tests.support.scripts import run, script

# A network with only loopback, since Ray listens on every address and looks for the cloud it is in.
OFFLINE = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def scores(printed):
    return [float(mean) for mean in re.findall(r"weights \w{8}: ([\d.]+) \[", printed)]


def test_the_torch_loop_learns_and_saves_its_best_weights(tmp_path, inline_fleet):
    command = [sys.executable, ROOT / "examples/torch_loop.py", "--updates", "5", "--best", "best"]
    untrained, *later, final = scores(run(command, tmp_path).stdout)
    assert len(later) == 2
    assert final > 2 * untrained
    module = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 2))
    module.load_state_dict(torch.load(tmp_path / "best"))
    again = inline_fleet.evaluate("CartPole-v1", module, episodes=20)
    assert again.fitness[0] == pytest.approx(max(later), abs=0.051)


@pytest.fixture
def with_rllib(tmp_path):
    """Runs Python with these arguments, and gives what it printed."""
    if not (python := os.environ.get("EVALFLEET_TEST_RLLIB_PYTHON")):
        pytest.skip("RLlib pins another Gymnasium, so `make test-rllib` installs it apart")
    if not shutil.which("unshare") or subprocess.run([*OFFLINE, "true"], check=False).returncode:
        pytest.skip("Ray runs only in a network namespace, which needs root, unshare and ip")
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "HOME": str(tmp_path)}
    return lambda *arguments: run([*OFFLINE, python, *arguments], tmp_path, **quiet).stdout


def test_the_rllib_example_learns(with_rllib):
    first, *later, final = scores(with_rllib(ROOT / "examples/with_rllib.py", "--iterations", "4"))
    assert len(later) == 3
    assert final > first


def test_each_rllib_score_is_that_of_a_plain_loop_over_the_same_module(with_rllib, tmp_path):
    source = """
        import json

        import gymnasium
        import ray
        import torch

        import evalfleet as ef
        from examples.with_rllib import ENV, build, train

        def play(module, seed):
            env, total, done = gymnasium.make(ENV), 0.0, False
            observation, _ = env.reset(seed=seed)
            while not done:
                outputs = module.forward_inference({"obs": torch.tensor(observation)[None]})
                kind = module.get_inference_action_dist_cls()
                action = kind.from_logits(outputs["action_dist_inputs"]).to_deterministic().sample()
                observation, reward, terminated, truncated, _ = env.step(action.item())
                total, done = total + reward, terminated or truncated
            return total

        algorithm, plain = build(), []
        with ef.local(workers=1) as fleet:
            seeds = fleet.evaluate(ENV, lambda _: 0, episodes=10).seeds[0].tolist()
            with ef.BackgroundScorer(fleet, ENV, episodes=10, final_episodes=0) as scorer:
                for _ in range(3):
                    train(algorithm, scorer)
                    plain.append([play(algorithm.get_module(), seed) for seed in seeds])
        algorithm.stop()
        ray.shutdown()
        ours = {each.step: each.result.returns[0].tolist() for each in scorer.evaluations}
        print("RETURNS", json.dumps([ours, plain]))
    """
    printed = with_rllib(script(tmp_path, source)[1])
    ours, plain = json.loads(re.search("RETURNS (.*)", printed)[1])
    assert ours == dict(zip(["2000", "4000", "6000"], plain, strict=True))
    assert len({tuple(returns) for returns in plain}) == 3
