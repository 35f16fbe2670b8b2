"""The measurements of `benchmarks.kernels`, for the target that Numba was started with."""

import hashlib
import json
import re
import sys
import time
from collections.abc import Callable
from functools import partial

import numba
import numpy as np

import evalfleet as ef
from evalfleet.actors.kernels.lanes import allocate
from evalfleet.actors.kernels.mlp import forward
from evalfleet.envs.environment import Environment
from evalfleet.jit.maths import fma
from evalfleet.jit.vectors import WIDTH, load, store
from evalfleet.rollout.compiled.lane_runner import Layout
from evalfleet.spec.options import Setup

ENV, STEPS = "Pendulum-v1", 200
# Hidden units, policies and episodes of each. A case takes some tens of milliseconds.
CASES = [(64, 1, 1024), (64, 128, 4), (64, 256, 1), (256, 1, 128), (256, 16, 4), (256, 32, 1)]
TIMES = "\N{MULTIPLICATION SIGN}"


def peak_loop(register: str) -> tuple[Callable, int]:
    """Twelve registers of sums that wait for nothing else, and how many floats those are."""
    more = register == "zmm"  # `WIDTH` floats are two of these, and four of the narrower ones.

    @numba.njit
    def loop(values, count):
        zero, a, b, c = load(values, 0), load(values, 1), load(values, 2), load(values, 3)
        d, e, f = load(values, 4), load(values, 5), load(values, 6)
        for _ in range(count):
            a, b, c = fma(a, zero, zero), fma(b, zero, zero), fma(c, zero, zero)
            if more:
                d, e, f = fma(d, zero, zero), fma(e, zero, zero), fma(f, zero, zero)
        store(values, 0, a * b * c * d * e * f)

    return loop, WIDTH * (6 if more else 3)


@numba.njit(error_model="numpy", _nrt=False)
def act(program, lanes, count):
    for _ in range(count):
        forward(program, lanes)


def check_width(function, register: str) -> None:
    code = function.inspect_asm(function.signatures[0])
    if (widest := max(re.findall(r"vfmadd\w+ps\s.*%([xyz]mm)", code))) != register:
        sys.exit(f"{function.__name__}: expected multiply-adds in {register}, got {widest}")


def turns(fleet: ef.Fleet, units: int, policies: int, episodes: int) -> list[tuple[Callable, int]]:
    """The actor alone, in the layout that the loop picks, and then the job. Each has its work."""
    policy = ef.MLP((units, units))
    network = policy.network(Environment(Setup(env=ENV, policy=policy).recipe).interface)
    shape, count = (policies, network.num_params), policies * episodes
    weights = np.random.default_rng(0).standard_normal(shape, np.float32) / np.float32(units**0.5)
    layout = Layout.best(network, count, policies, count)
    lanes = allocate(network, layout.width, shared=layout.shared)
    lanes.cells[: network.cells * lanes.copies] = network.unpack(weights[:1]).repeat(lanes.copies)
    lanes.signals[:] = 0.5
    work = 2 * (network.cells - 2 * units - 1) * count * STEPS  # Biases do not count.
    return [
        (partial(act, network.program, lanes, count * STEPS // layout.used), work),
        (
            partial(
                fleet.evaluate, ENV, policy, weights, episodes=episodes, seed=0, engine="compiled"
            ),
            work,
        ),
    ]


def main(register: str, rounds: int) -> None:
    loop, floats = peak_loop(register)
    count = 5_000_000
    with ef.local(workers=0) as fleet:
        each = [(partial(loop, np.zeros(2 * WIDTH, np.float32), count), 2 * floats * count)]
        each += [turn for case in CASES for turn in turns(fleet, *case)]
        results = [run() for run, _ in each]
        check_width(loop, register)
        check_width(act, register)
        best = [0.0] * len(each)
        for _ in range(rounds):
            for k, (run, work) in enumerate(each):
                began = time.process_time()
                run()
                best[k] = max(best[k], work / (time.process_time() - began) / 1e9)
    cases = [
        (f"{units} {TIMES} {units}", f"{policies} {TIMES} {episodes:,}", actor, whole)
        for (units, policies, episodes), actor, whole in zip(
            CASES, best[1::2], best[2::2], strict=True
        )
    ]
    scores = hashlib.sha256(b"".join(result.returns.tobytes() for result in results[2::2]))
    print(json.dumps({"peak": best[0], "cases": cases, "scores": scores.hexdigest()}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
