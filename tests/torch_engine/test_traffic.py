"""What a worker asks of its device, and when. The device here is in the test's own process."""

from collections import deque
from unittest import mock

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.actors.torch.processor import TorchProcessor
from evalfleet.devices.device import OutOfMemory, begin
from evalfleet.rollout.runner import Runner
from evalfleet.spec.job import Batch
from evalfleet.spec.options import Setup
from tests.support.populations import constant
from tests.torch_engine.modules import passes

BIASES = np.linspace(0, 8, 65)


class Watched:
    """A device that notes its traffic. `refuse(rows)` may raise before weights are taken."""

    name, depth = "simulated", 2

    def __init__(self, refuse=lambda rows: None):
        self.processor, self.refuse = TorchProcessor("simulated"), refuse
        self.uploads, self.under_way, self.left_under_way = [], deque(), []

    def open(self, plan, arrays, waiting):
        if arrays:
            self.refuse(len(arrays["cells"]))
            self.uploads.append(len(arrays["cells"]))
        with self.processor.working():
            self.work = begin(self.processor, plan, arrays)
        self.arrays, self.info = arrays, self.work.info
        return self

    def send(self, *arguments):
        self.under_way.append(arguments)

    def receive(self):
        with self.processor.working():
            reply = self.work(*self.under_way.popleft())
        self.left_under_way.append(len(self.under_way))
        return reply

    def close(self):
        self.under_way.clear()


def run(device, policy=None, env="test/ActionEcho-v0"):
    order, setup = np.arange(len(BIASES)), Setup(env=env, policy=policy or ef.MLP(), max_batch=128)
    batch = Batch(setup, np.float32(constant(*BIASES)), order, order, len(order))
    return Runner(device).run(batch, mock.Mock()).outcomes


def test_weights_go_once_and_environments_step_while_a_request_is_under_way():
    run(device := Watched(), env="test/ShortOrLong-v0")
    assert device.uploads == [len(BIASES)]
    assert device.left_under_way.count(1) >= 100


def test_a_pass_is_sized_to_free_memory(tmp_path):
    device, log = Watched(), tmp_path / "log"
    device.processor.memory = lambda: (10**6 - 2000, 10**6)
    outcomes = run(device, ef.TorchModule("hazard", {"log": str(log)}))
    assert outcomes.returns.tolist() == BIASES.tolist()
    assert 2 < max(rows for _, rows, _ in passes(log)) < 10


def test_a_task_whose_weights_do_not_fit_is_halved():
    def refuse(rows):
        if rows > 20:
            raise OutOfMemory("injected")

    assert run(device := Watched(refuse)).returns.tolist() == BIASES.tolist()
    assert device.uploads == [17, 16, 16, 16]


@pytest.mark.parametrize(("crowded", "failed"), [(True, 0), (False, 2)])
def test_an_episode_waits_only_for_memory_that_other_workers_hold(crowded, failed):
    refusals = iter(range(9))  # Seven halvings lead down to one episode.

    def refuse(rows):
        if next(refusals, None) is not None:
            error = OutOfMemory("injected")
            error.crowded = crowded
            raise error

    assert run(Watched(refuse)).failed == failed
