import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation
from torch import nn

import evalfleet as ef

pytest.importorskip("ale_py", reason="needs the atari extra")

GAME = "ALE/SpaceInvaders-v5"


@torch.no_grad()
def play(module, seed, steps):
    env = FrameStackObservation(AtariPreprocessing(gymnasium.make(GAME, frameskip=1)), 4)
    frames, total = env.reset(seed=seed)[0], 0.0
    for _ in range(steps):
        frames, reward, *_ = env.step(int(module(torch.tensor(frames)[None] / 255).argmax()))
        total += reward
    return total


def test_a_cnn_plays_a_preprocessed_game_as_in_a_plain_loop(inline_fleet):
    policy = ef.CNN((4,), (8,), (4,), hidden=())
    module = nn.Sequential(nn.Conv2d(4, 4, 8, 4), nn.ReLU(), nn.Flatten(), nn.Linear(1600, 6))
    size = inline_fleet.num_params(GAME, policy, atari=ef.Atari())
    weights = np.random.default_rng(0).standard_normal((3, size))
    result = inline_fleet.evaluate(
        GAME, policy, weights, seeds=[7], max_steps=200, atari=ef.Atari()
    )
    expected = [play(ef.load_row(module, row), 7, 200) for row in weights]
    assert len(set(expected)) > 1
    assert result.fitness.tolist() == expected


def test_the_settings_shape_the_observation(inline_fleet):
    atari = ef.Atari(screen_size=10, frame_stack=2)
    assert inline_fleet.num_params(GAME, ef.MLP(), atari=atari) == (2 * 10 * 10 + 1) * 6


def test_only_a_game_can_be_preprocessed(inline_fleet):
    with pytest.raises(ef.InvalidJobError, match="env: expected an Atari game"):
        inline_fleet.num_params("CartPole-v1", ef.MLP(), atari=ef.Atari())
    with pytest.raises(ef.InvalidJobError, match=r"atari: expected an evalfleet\.Atari"):
        inline_fleet.num_params(GAME, ef.MLP(), atari=True)
