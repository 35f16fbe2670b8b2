"""These tests run on the simulated device, and under `make test-gpu` on a real GPU."""

import os

import psutil

from evalfleet.envs.compiled.catalogue import BUILT_IN

REAL = bool(os.environ.get("EVALFLEET_TEST_GPU"))
FROM_WHEELS = "EVALFLEET_TEST_GPU" in os.environ  # It is empty in a rehearsal.
DEVICE = "cuda" if REAL else "simulated"
CLASSIC = ["Acrobot-v1", "CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"]
MUJOCO = [env for env, module in BUILT_IN.items() if module.startswith("mujoco.")]


def owners(parent=None):
    """The live processes that own a device for this process, or for `parent`."""
    found = set()
    for child in psutil.Process(parent).children():
        try:
            if "evalfleet.workers.device_child" in child.cmdline():
                found.add(child.pid)
        except psutil.NoSuchProcess:
            continue
    return found
