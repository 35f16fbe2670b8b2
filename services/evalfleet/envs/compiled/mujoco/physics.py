"""The two simulators that a task's kernel can read.

MuJoCo's own C library is called from the kernel, on the Gymnasium environment's model and data.
MuJoCo Warp has already made its step when the kernel begins. There the task reads a *mirror* of
the arrays, which shows the world before the step until `simulate` copies the new values into it.
"""

import ctypes
import functools
from operator import attrgetter
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.foreign import array, call_c
from evalfleet.jit import inline, on_cpu
from evalfleet.jit.maths import f32
from evalfleet.spec.errors import Unsupported

# Places in `World.addresses`. An array takes two: where it is, and its length when flattened.
_FUNCTIONS = ("mj_step", "mj_resetData", "mj_forward", "mj_rnePostConstraint")
_STEP, _RESET, _FORWARD, _CONTACT_FORCES, _MODEL, _DATA, _FRAME_SKIP, _CLOCK = range(8)
_MIRROR = _CLOCK + 2
_ARRAYS: list[str] = []


def _place(name: str) -> int:
    _ARRAYS.append(name)
    return _MIRROR + 2 * len(_ARRAYS)


QPOS = _place("data.qpos")
QVEL = _place("data.qvel")
CTRL = _place("data.ctrl")
XPOS = _place("data.xpos")
XIPOS = _place("data.xipos")
SITE_XPOS = _place("data.site_xpos")
CINERT = _place("data.cinert")
CVEL = _place("data.cvel")
CFRC_EXT = _place("data.cfrc_ext")
QFRC_ACTUATOR = _place("data.qfrc_actuator")
QFRC_CONSTRAINT = _place("data.qfrc_constraint")
TEN_LENGTH = _place("data.ten_length")
TEN_VELOCITY = _place("data.ten_velocity")
BODY_MASS = _place("model.body_mass")


def arrays(simulator: Any) -> tuple[Any, ...]:
    """All that a task may read, of something that has a `model` and `data`."""
    return attrgetter(*_ARRAYS)(simulator)


def mirror_addresses(first: int, sizes: list[int], lanes: int) -> NDArray[np.int64]:
    """A row for each lane, whose mirrors follow one another from the address `first` on."""
    starts = np.cumsum([0, *sizes])
    table = np.zeros((lanes, _MIRROR + 2 * len(starts)), np.int64)
    mirrors = first + 8 * starts[-1] * np.arange(lanes)
    table[:, _MIRROR::2] = mirrors[:, None] + 8 * np.array([0, *starts[:-1]])
    table[:, _MIRROR + 1 :: 2] = starts[-1], *sizes
    return table


def addresses(env: Any) -> list[int]:
    if env.render_mode == "human":
        raise Unsupported("render_mode='human' draws each step from Python")
    library = _library()
    functions = [getattr(library, name) for name in _FUNCTIONS]
    return [
        *(ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions),
        env.model._address,
        env.data._address,
        env.frame_skip,
        *(ctypes.addressof(ctypes.c_void_p.in_dll(library, "mjcb_time")), 1),
        *(0, 0),  # It has no mirror.
        *(n for values in arrays(env) for n in (values.ctypes.data, values.size)),
    ]


@inline
def reset(world: World) -> None:
    """Clear all that the last episode left, and take up `world.state`."""
    _call(world, _RESET)
    qpos, qvel = array(world, QPOS), array(world, QVEL)
    for k in range(len(qpos)):
        qpos[k] = world.state[k, 0]
    for k in range(len(qvel)):
        qvel[k] = world.state[len(qpos) + k, 0]
    _call(world, _FORWARD)


@inline
def fill_mirror(world: World) -> None:
    """On MuJoCo Warp, `world.state` has the values of all the arrays."""
    mirror = array(world, _MIRROR)
    for k in range(len(mirror)):
        mirror[k] = world.state[k, 0]


@inline
def simulate(world: World) -> None:
    fill_mirror(world)


@on_cpu(simulate)
def _simulate_on_either(world: World) -> None:
    if not world.addresses[_STEP]:
        fill_mirror(world)
        return
    ctrl = array(world, CTRL)
    for k in range(len(ctrl)):
        ctrl[k] = f32(world.actions[k, 0])
    # MuJoCo's Python package has it time each stage, which is a quarter of a small model's step.
    clock = array(world, _CLOCK)
    installed, clock[0] = clock[0], 0.0
    for _ in range(world.addresses[_FRAME_SKIP]):
        _call(world, _STEP)
    clock[0] = installed


@inline
def find_contact_forces(world: World) -> None:
    """Fill CFRC_EXT, which a step leaves as it was. The mirror has it already."""


@on_cpu(find_contact_forces)
def _find_contact_forces_on_either(world: World) -> None:
    if world.addresses[_CONTACT_FORCES]:
        _call(world, _CONTACT_FORCES)


@inline
def _call(world: World, function: int) -> None:
    call_c(world.addresses[function], (world.addresses[_MODEL], world.addresses[_DATA]))


@functools.cache
def _library() -> ctypes.CDLL:
    folder = Path(mujoco.__file__).parent
    for path in (*folder.glob("libmujoco.so*"), *folder.glob("libmujoco.*dylib")):
        return ctypes.CDLL(str(path))
    raise Unsupported("MuJoCo's C library is not beside its Python package")
