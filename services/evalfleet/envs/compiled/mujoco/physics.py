"""Calls MuJoCo's own C library from a kernel, on the Gymnasium environment's model and data."""

import ctypes
import functools
from operator import attrgetter
from pathlib import Path
from typing import Any

import mujoco

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.foreign import array, call_c
from evalfleet.jit import inline
from evalfleet.jit.maths import f32
from evalfleet.spec.errors import Unsupported

# Places in `World.addresses`. An array takes two: where it is, and its length when flattened.
_FUNCTIONS = ("mj_step", "mj_resetData", "mj_forward", "mj_rnePostConstraint")
_STEP, _RESET, _FORWARD, _CONTACT_FORCES, _MODEL, _DATA, _FRAME_SKIP, _CLOCK = range(8)
_ARRAYS: list[str] = []


def _place(name: str) -> int:
    _ARRAYS.append(name)
    return _CLOCK + 2 * len(_ARRAYS)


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
        *(n for values in attrgetter(*_ARRAYS)(env) for n in (values.ctypes.data, values.size)),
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
def simulate(world: World) -> None:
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
    """Fill CFRC_EXT, which a step leaves as it was."""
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
