"""Environments that crash, hang, leak or wait for the test. Each pays its seed plus its action."""

import ctypes
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

MB = 10**6


def registered(kind):
    """Registers a class as `hazard/ItsName-v0`."""
    gymnasium.register(f"hazard/{kind.__name__}-v0", kind)
    return kind


@registered
class Paced(gymnasium.Env):
    """One step that takes `seconds`. A linear MLP for it has two parameters.

    With a `stage`, each reset is noted in that folder. `note` is for whatever a test wants to send.
    """

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, seconds=0.0, stage=None, note=None):
        self.seconds, self.stage = seconds, stage and Path(stage)

    def reset(self, *, seed=None, options=None):
        self.seed = seed
        if self.stage:
            with (self.stage / "starts").open("a") as starts:
                starts.write(f"{seed} {os.getpid()}\n")
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if self.seconds:
            time.sleep(self.seconds)
        return np.zeros(1, np.float32), self.seed + float(action[0]), True, False, {}


@registered
class Gated(Paced):
    """Takes healthy steps that pay nothing, until the stage's gate opens."""

    def step(self, action):
        if (self.stage / "open").exists():
            return super().step(action)
        time.sleep(0.01)
        return np.zeros(1, np.float32), 0.0, False, False, {}


@registered
class HungOnce(Paced):
    """Hangs in the first episode that has seed 13."""

    def step(self, action):
        if self.seed == 13 and not (self.stage / "hung").exists():
            (self.stage / "hung").touch()
            time.sleep(3600)
        return super().step(action)


@registered
class Cursed(Paced):
    """Does `harm` on seed 13."""

    def __init__(self, harm, **kwargs):
        super().__init__(**kwargs)
        self.harm = HARMS[harm]

    def step(self, action):
        if self.seed == 13:
            self.harm()
        return super().step(action)


@registered
class Uneven(Paced):
    """Takes 0.2 s from seed 1,000 on."""

    def step(self, action):
        self.seconds = 0.2 * (self.seed >= 1000)
        return super().step(action)


@registered
class Parental(Paced):
    """Starts processes as simulators do, and notes their ids in the stage."""

    def step(self, action):
        sleep = [shutil.which("sleep"), "3600"]
        _hoard.append(subprocess.Popen(sleep, env={}))
        _hoard.append(subprocess.Popen(sleep, start_new_session=True))
        if not (forked := os.fork()):
            time.sleep(3600)
        (self.stage / "helpers").write_text(f"{_hoard[-2].pid} {_hoard[-1].pid} {forked}")
        os.system("true &")  # An orphan, which ends by itself
        return super().step(action)


@registered
class Stillborn(Paced):
    def __init__(self):
        _segfault()


@registered
class Leaky(Paced):
    """Keeps 5 MB at each reset, and notes how much its process then holds."""

    def reset(self, *, seed=None, options=None):
        _hoard.append(b"x" * (5 * MB))
        with (self.stage / "hoards").open("a") as hoards:
            hoards.write(f"{sum(map(len, _hoard))}\n")
        return super().reset(seed=seed)


@registered
class Threads(Paced):
    """Pays the number of threads that its process has, once it has used BLAS."""

    def step(self, action):
        np.ones((256, 256)) @ np.ones((256, 256))
        return np.zeros(1, np.float32), len(os.listdir("/proc/self/task")), True, False, {}


@registered
class Wide(Paced):
    """Sees `inputs` ones, so a linear policy's action depends on each of its weights."""

    action_space = spaces.Box(-1e9, 1e9, (1,))

    def __init__(self, inputs):
        super().__init__()
        self.observation_space = spaces.Box(0, 1, (inputs,))
        self.ones = np.ones(inputs, np.float32)

    def reset(self, *, seed=None, options=None):
        return self.ones, {}

    def step(self, action):
        return self.ones, float(action[0]), True, False, {}


_hoard = []


def _segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def _bloat():
    for _ in range(200):
        _hoard.append(b"x" * (10 * MB))
        time.sleep(0.01)


def _kill_evaluator():
    os.kill(os.getppid(), signal.SIGKILL)
    time.sleep(3600)


HARMS = {
    "segfault": _segfault,
    "exit": lambda: os._exit(7),
    "hang": lambda: time.sleep(3600),
    "raise": lambda: 1 / 0,
    "bloat": _bloat,
    "evaluator": _kill_evaluator,
}
