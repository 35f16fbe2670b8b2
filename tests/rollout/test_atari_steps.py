"""The quick ways to an Atari game's resets and pixels give what ale-py and Gymnasium give."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

import evalfleet as ef
from evalfleet.envs import atari
from evalfleet.envs.atari_screen import Shrinker
from evalfleet.envs.wrapper_registry import REGISTERED

ale_py = pytest.importorskip("ale_py", reason="needs the atari extra")
cv2 = pytest.importorskip("cv2", reason="needs the atari extra")


def assert_same_episodes(ours, plain, steps):
    """Ours is used again, after it has played on. Gives how many of the episodes ended."""
    random, ended = np.random.default_rng(0), 0
    for seed in (1, 2**40):
        assert data_equivalence(ours.reset(seed=seed), plain.reset(seed=seed), exact=True)
        for action in random.integers(ours.action_space.n, size=steps).tolist():
            step = ours.step(action)
            assert data_equivalence(step, plain.step(action), exact=True)
            if step[2] or step[3]:
                ended += 1
                break
        for _ in range(41):
            ours.unwrapped.step(1)
    return ended


@pytest.mark.parametrize(
    ("game", "kwargs"),
    [
        ("Pong-v4", {}),  # It draws how many frames to skip.
        ("ALE/SpaceInvaders-v5", {"mode": 3, "difficulty": 1}),
        ("ALE/Berzerk-v5", {"obs_type": "ram"}),  # It draws sticky actions while it loads.
    ],
)
def test_a_game_steps_as_ale_pys_own(game, kwargs):
    ours = atari.make(gymnasium.spec(game), kwargs, reloads=False)
    assert_same_episodes(ours, gymnasium.make(game, **kwargs), 60)


@pytest.mark.parametrize(
    ("settings", "kwargs"),
    [
        ({"terminal_on_life_loss": True}, {}),
        ({"frame_skip": 1, "screen_size": 50, "noop_max": 0}, {"max_episode_steps": 30}),
        ({"frame_skip": 2, "screen_size": 105}, {"max_num_frames_per_episode": 90}),
    ],
)
def test_preprocessing_gives_gymnasiums_frames_to_the_last(settings, kwargs):
    game = "ALE/Breakout-v5"
    unchecked = kwargs | {"disable_env_checker": True}
    ours = atari.preprocessed(gymnasium.spec(game), unchecked, ef.Atari(**settings), reloads=False)
    plain = AtariPreprocessing(gymnasium.make(game, frameskip=1, **kwargs), **settings)
    assert assert_same_episodes(ours, FrameStackObservation(plain, 4), 300) == 2


@pytest.mark.skipif(ale_py.__version__ == "0.10.1", reason="it cannot give a state as bytes")
def test_a_seeded_reset_does_not_load_the_game_again(monkeypatch):
    env = atari.make(gymnasium.spec("ALE/Pong-v5"), {}, reloads=False)
    monkeypatch.delattr(ale_py.roms, "get_rom_path")
    assert env.reset(seed=3)[1]["frame_number"] == 0


@pytest.mark.parametrize("settings", [None, ef.Atari(noop_max=0)])
def test_a_registered_wrapper_can_change_what_the_next_load_reads(
    inline_fleet, monkeypatch, settings
):
    def shorten(env):
        env.unwrapped.ale.setInt("max_num_frames_per_episode", 20)
        return env

    monkeypatch.setitem(REGISTERED, "Shorten", shorten)
    options = {"atari": settings, "wrappers": ["Shorten"], "episodes": 2, "max_steps": 9}
    result = inline_fleet.evaluate("ALE/Pong-v5", lambda _: 0, **options)
    assert result.lengths.tolist() == [[5, 5]]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("frame_skip", 0),  # No frame would ever be played.
        ("frame_skip", 2.5),
        ("screen_size", 0),
        ("noop_max", -1),
        ("terminal_on_life_loss", "false"),
        ("action_repeat_probability", 25),
    ],
)
def test_the_atari_wrapper_names_a_bad_argument(inline_fleet, name, value):
    wrappers = [("AtariWrapper", {name: value})]
    with pytest.raises(ef.InvalidJobError, match=f"{name}: expected"):
        inline_fleet.evaluate("ALE/Pong-v5", lambda _: 0, wrappers=wrappers, max_steps=1)


def test_the_atari_wrapper_refuses_frames_that_are_grey_already(inline_fleet):
    wrappers = [("GrayscaleObservation", {"keep_dim": True}), "AtariWrapper"]
    with pytest.raises(ef.InvalidJobError, match="expected colour frames"):
        inline_fleet.evaluate("ALE/Pong-v5", lambda _: 0, wrappers=wrappers, max_steps=1)


@pytest.mark.parametrize("height", [210, 214, 230, 250])
def test_bands_shrink_as_the_whole_screen_does_at_every_size(height):
    random = np.random.default_rng(0)
    for size in range(1, 257):
        shrink, screen = Shrinker((height, 160), size), np.zeros((height, 160), np.uint8)
        for lines in (height, 20, 1, 0):
            screen[random.integers(height, size=lines)] = random.integers(256, size=(lines, 160))
            whole = cv2.resize(screen, (size, size), interpolation=cv2.INTER_AREA)
            assert np.array_equal(shrink(screen), whole)
