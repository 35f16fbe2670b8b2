"""The Python loop's kernels do without AVX-512, and lose no bit by it."""

import numba
import pytest

import evalfleet as ef
from evalfleet.actors.kernels.act import addresses
from evalfleet.jit import inline
from evalfleet.jit.narrow import narrowed
from evalfleet.jit.routines import Routine
from evalfleet.jit.vectors import load, store
from tests.support.populations import assert_same_bits, population


@inline
def square(source, target):
    store(target, 0, load(source, 0) * load(source, 0))


def registers_of(function):
    floats = numba.float32[::1]
    routine = Routine(function, floats, floats, compiler=numba.njit)
    assembly = routine._compiled.library.get_asm_str().split(".Lfunc_end0")[0]
    return {kind for kind in ("ymm", "zmm") if kind in assembly}


def test_a_narrowed_routine_has_no_512_bit_register():
    if "zmm" not in registers_of(square):
        pytest.skip("needs a processor with AVX-512")
    assert registers_of(narrowed(square)) == {"ymm"}


@pytest.mark.parametrize(
    "policy",
    [ef.MLP((65, 33)), ef.MLP((35, 7), activation="gelu"), ef.CTRNN(45), ef.LSTM(17), ef.GRU(33)],
    ids=lambda policy: type(policy).__name__,
)
def test_the_widest_vectors_give_the_same_bits(monkeypatch, policy):
    def played():
        with ef.local(workers=0) as fleet:
            weights = 0.3 * population(fleet, "Pendulum-v1", policy, 4)
            return fleet.evaluate("Pendulum-v1", policy, weights, seeds=[1], engine="gymnasium")

    narrow = played()
    monkeypatch.setattr("evalfleet.actors.native.addresses", lambda one, narrow: addresses(one))
    assert_same_bits(played(), narrow)
