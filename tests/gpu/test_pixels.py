"""Networks that see images run in batches on the device, while a worker steps the environments."""

import gymnasium
import numpy as np
import pytest
import torch

import evalfleet as ef
from evalfleet.actors.torch.processor import TorchProcessor
from evalfleet.devices.device import begin
from evalfleet.workers import inline
from tests.gpu.device import DEVICE
from tests.torch_engine.modules import Screen
from tests.torch_engine.oracle import SCREEN


@pytest.mark.parametrize(
    ("algorithm", "shape", "arguments", "engine"),
    [
        ("PPO", [4, 36, 36], {}, "torch"),
        ("A2C", [36, 40, 3], {"net_arch": [9], "activation_fn": torch.nn.ReLU}, "torch"),
        ("PPO", [4, 36, 36], {"net_arch": [9]}, "gymnasium"),  # It mixes tanh with ReLU.
    ],
)
def test_a_loaded_agent_acts_as_its_own_program_does(
    gpu_fleet, tmp_path, algorithm, shape, arguments, engine
):
    sb3 = pytest.importorskip("stable_baselines3", reason="needs the sb3 extra")
    env = gymnasium.make(SCREEN, shape=shape)
    model = getattr(sb3, algorithm)(
        "CnnPolicy", env, n_steps=64, policy_kwargs=arguments, seed=0, device="cpu"
    )
    torch.nn.init.normal_(model.policy.action_net.weight)
    model.save(tmp_path / "agent.zip")

    def play(seed):
        seen, total = env.reset(seed=seed)[0], 0.0
        for _ in range(3):
            seen, reward, *_ = env.step(model.predict(seen, deterministic=True)[0])
            total += reward
        return total

    options = {"seeds": range(8), "env_kwargs": {"shape": shape}, "max_batch": 8}
    result = gpu_fleet.evaluate(SCREEN, ef.load(tmp_path / "agent.zip"), **options)
    assert (result.engine, result.device) == (engine, DEVICE if engine == "torch" else "cpu")
    np.testing.assert_allclose(result.returns[0], [*map(play, range(8))], rtol=1e-4, atol=1e-4)


class PatientDevice:
    """Answers only when it is waited for, and notes the requests that it has not answered."""

    name, depth = "simulated", 2

    def __init__(self):
        self.processor, self.waiting = TorchProcessor("simulated"), []

    def open(self, plan, arrays, waiting):
        self.arrays, self.work = arrays, begin(self.processor, plan, arrays)
        self.info = self.work.info
        return self

    def send(self, *arguments):
        self.waiting.append(arguments)

    def receive(self):
        with self.processor.working():
            return self.work(*self.waiting.pop(0))

    def close(self):
        self.waiting.clear()


def test_half_of_the_images_are_on_the_device_as_bytes_while_the_rest_are_made(monkeypatch):
    device, away, step = PatientDevice(), [], Screen.step

    def noting_step(env, action):
        away.append(sum(count for _, count in device.waiting))
        return step(env, action)

    monkeypatch.setattr(inline, "device_of", lambda config: device)
    monkeypatch.setattr(Screen, "step", noting_step)
    policy, options = ef.CNN((2,), (3,), (2,), ()), {"env_kwargs": {"shape": [1, 5, 5]}}
    with ef.local(0) as fleet:
        row = np.zeros(fleet.num_params(SCREEN, policy, **options))
        fleet.evaluate(SCREEN, policy, row, episodes=130, max_batch=32, **options)
    assert device.arrays["inputs"].dtype == np.uint8
    assert np.median(away) == 16
