"""The CNN's own kernels, which compute again only what a change in the image reaches."""

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

import evalfleet as ef
from evalfleet.actors.cnn import CnnActor
from evalfleet.envs import spaces

torch = pytest.importorskip("torch", reason="needs the torch extra")

HEARTBEAT = SimpleNamespace(busy=lambda: None)
NETWORKS = [
    (ef.CNN(), (4, 84, 84), np.uint8),
    (ef.CNN((33, 2), (3, 2), (1, 3), (40, 5), activation="tanh"), (17, 22, 3), np.uint8),
    (ef.CNN((3,), (2,), (5,), ()), (13, 9), np.float32),
]


def actor_of(policy, shape, dtype, slots):
    actions = gymnasium.spaces.Box(-np.inf, np.inf, (3,))
    interface = spaces.interface(gymnasium.spaces.Box(0, 255, shape, dtype), actions)
    return CnnActor(policy, interface, slots)


def begin(actor, slot, row):
    actor.begin(slot, row, np.zeros(1, np.uint64), None)


def rows_for(policy, shape, count):
    rows = np.random.default_rng(0).normal(0, 0.05, (count, policy.row_size(shape, 3)))
    return rows.astype(np.float32)


@pytest.mark.parametrize(("policy", "shape", "dtype"), NETWORKS)
def test_it_agrees_with_torch(policy, shape, dtype):
    from evalfleet.actors.torch.convolutional import Convolutional

    actor, rows = actor_of(policy, shape, dtype, 2), rows_for(policy, shape, 1)
    images = np.random.default_rng(1).integers(256, size=(2, *shape)).astype(dtype)
    with actor.load(rows, HEARTBEAT):
        begin(actor, 0, 0), begin(actor, 1, 0)
        actor.inputs[:] = images.reshape(2, -1)
        actor.act()
    module = ef.load_row(Convolutional(policy, shape, dtype == np.uint8, 3), rows[0])
    expected = module(torch.tensor(images).float()).detach()
    np.testing.assert_allclose(actor.actions, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("policy", "shape", "dtype"), NETWORKS)
def test_earlier_images_candidates_and_neighbours_change_no_bit(policy, shape, dtype):
    random, rows = np.random.default_rng(1), rows_for(policy, shape, 2)
    many, alone = actor_of(policy, shape, dtype, 7), actor_of(policy, shape, dtype, 1)
    many.inputs[:], distinct = random.integers(256, size=many.inputs.shape), set()
    with many.load(rows, HEARTBEAT), alone.load(rows, HEARTBEAT):
        for step in range(24):
            for slot in range(7) if step % 12 == 0 else ():
                begin(many, slot, step // 12)
            for image in many.inputs:  # None to two values change.
                image[random.integers(len(image), size=random.integers(3))] = random.integers(256)
            for slot in many.act():
                begin(alone, 0, step // 12)
                alone.inputs[0] = many.inputs[slot]
                alone.act()
                assert alone.actions.tobytes() == many.actions[slot].tobytes()
                distinct.add(alone.actions.tobytes())
    assert len(distinct) > 14


def test_a_nan_fails_only_while_it_is_in_the_image():
    policy, shape, dtype = NETWORKS[2]
    actor = actor_of(policy, shape, dtype, 2)
    with actor.load(rows_for(policy, shape, 1), HEARTBEAT):
        begin(actor, 0, 0), begin(actor, 1, 0)
        for value, failed in (np.nan, [1]), (0, []):
            actor.failures.clear()
            actor.inputs[1, 0] = value
            actor.act()
            assert [*actor.failures] == failed
