"""Plays an episode's actions in an environment that draws, and saves the frames."""

import importlib
import math
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from tqdm import tqdm

from evalfleet.cli.output import missing_extra
from evalfleet.envs import generators, registry
from evalfleet.envs.atari import preprocessed
from evalfleet.envs.wrappers import wrap
from evalfleet.importers.files import replacing
from evalfleet.spec.atari import Atari
from evalfleet.spec.environment import checked_wrappers
from evalfleet.spec.errors import describe

try:
    import imageio.v2 as imageio
    import imageio_ffmpeg  # type: ignore[import-untyped]  # noqa: F401
    from PIL import Image
except ModuleNotFoundError:
    raise missing_extra("video", "--out") from None

Frame = NDArray[np.uint8]

# Browsers slow down a GIF that asks for more.
GIF_FRAMES_A_SECOND = 50


def write_video(
    path: Path,
    env_id: str,
    options: Mapping[str, Any],
    env_modules: Sequence[str],
    seed: int,
    actions: NDArray[Any],
) -> float:
    """Write a GIF or a video, and give the return of the episode that it shows."""
    rewards: list[float] = []

    def frames(env: gymnasium.Env[Any, Any], stride: int) -> Iterator[Any]:
        env.reset(seed=seed, options=options.get("reset_options"))
        yield env.render()
        # With no GPU, a frame of MuJoCo can take a third of a second.
        for action in tqdm(actions, "Filming", leave=False, disable=None, unit=" steps"):
            _, reward, terminated, truncated, _ = env.step(_as_sent(env.action_space, action))
            rewards.append(float(reward))
            if len(rewards) % stride == 0:
                yield env.render()
            if terminated or truncated:
                return

    is_gif = path.suffix.lower() == ".gif"
    save = _save_gif if is_gif else _save_video
    with replacing(path) as draft:
        try:
            with _make(env_id, options, env_modules, seed) as env:
                rate = env.metadata.get("render_fps") or 30
                stride = math.ceil(rate / GIF_FRAMES_A_SECOND) if is_gif else 1
                save(draft, frames(env, stride), rate / stride)
        except Exception as error:
            raise click.ClickException(
                f"{env_id} could not be filmed: {describe(error)}"
            ) from error
    return sum(rewards)


def _make(
    env_id: str, options: Mapping[str, Any], modules: Sequence[str], seed: int
) -> gymnasium.Env[Any, Any]:
    for module in modules:
        importlib.import_module(module)
    spec = registry.find(env_id)
    # No window is opened, so a machine with no display must do too.
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if (
        "mujoco" in str(spec.entry_point)
        and sys.platform == "linux"
        and "DISPLAY" not in os.environ
    ):
        os.environ.setdefault("MUJOCO_GL", "egl")
    kwargs = {**(options.get("env_kwargs") or {}), "render_mode": "rgb_array"}
    has_camera = {"camera_id", "camera_name", "default_camera_config"} & {*spec.kwargs, *kwargs}
    if str(spec.entry_point).startswith("gymnasium.envs.mujoco.") and not has_camera:
        kwargs["camera_name"] = "track"  # Gymnasium's default stands still, and runners leave it.
    generators.seed_all(seed)
    if (atari := options.get("atari")) is None:
        env = gymnasium.make(spec, **kwargs)
    else:
        env = preprocessed(spec, kwargs, Atari.of(atari))
    if "rgb_array" not in env.metadata.get("render_modes", ()):
        raise ValueError("it has no render mode 'rgb_array'")
    return wrap(env, checked_wrappers("wrappers", options.get("wrappers") or []))  # type: ignore[no-any-return]


def _as_sent(space: spaces.Space[Any], action: Any) -> Any:
    is_flattened = isinstance(space, spaces.Tuple | spaces.Dict)
    return spaces.unflatten(space, action) if is_flattened else action


def _save_gif(path: Path, frames: Iterator[Frame], rate: float) -> None:
    images = (Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE) for frame in frames)
    milliseconds = round(1000 / rate, -1)
    next(images).save(
        path, "GIF", save_all=True, append_images=images, duration=milliseconds, loop=0
    )


def _save_video(path: Path, frames: Iterator[Frame], rate: float) -> None:
    with imageio.get_writer(path, fps=rate, macro_block_size=2) as writer:
        for frame in frames:
            writer.append_data(frame)
