"""The copy of a policy that plays an episode behaves as the user's own would."""

import functools
import importlib
import sys
import threading
from random import choice, random

import numpy as np
import pytest
import torch
from numpy.random import randint
from scipy import stats
from torch import nn

import evalfleet as ef
from evalfleet.actors.calling import copies
from evalfleet.code import packing
from tests.own.parts import Echo, module_of
from tests.support import plain_loop

COIN, LOCK = stats.bernoulli(0.5), threading.RLock()


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def locked(seen):
    with LOCK:
        return [fibonacci(30) % 7]


@pytest.mark.parametrize(
    "policy",
    [
        lambda seen: [choice(range(99))],
        lambda seen: [random()],
        lambda seen: [randint(99)],
        lambda seen: [COIN.rvs()],
        lambda seen, own=torch.default_generator: [torch.rand((), generator=own).item()],
        locked,
    ],
)
def test_it_draws_from_the_seeded_generators_and_keeps_its_locks_and_caches(code_fleet, policy):
    result = code_fleet.evaluate(Echo, policy, seeds=range(6))
    assert result.returns[0].tolist() == [
        plain_loop.play(Echo, lambda: policy, s) for s in range(6)
    ]


def test_views_still_share_their_memory(inline_fleet):
    whole, module = np.zeros(20_000, np.float32), nn.Linear(1, 1)
    backwards, flat = whole[3::-2], torch.from_numpy(whole[4:6])
    nn.utils.vector_to_parameters(flat, module.parameters())

    def build(row):
        whole[:6] = row
        return lambda seen: [backwards[0] + 10 * backwards[1] + 100 * module(torch.ones(1)).item()]

    result = inline_fleet.evaluate(Echo, ef.Custom(build, 6), [[0, 1, 0, 2, 3, 4], [0] * 6])
    assert result.fitness.tolist() == [3 * 712, 0]


def test_only_what_is_used_travels_and_a_shared_array_does_so_once():
    table = np.arange(1_000_000.0).reshape(1000, -1)
    assert len(packing.pack("policy", [lambda row=table[3]: row]).data) < 2 * table[3].nbytes
    assert len(packing.pack("policy", [lambda: table] * 20).data) < 1.1 * table.nbytes


def test_a_large_array_is_fresh_in_each_episode(inline_fleet):
    counts = np.zeros(100_000)

    def policy(seen):
        counts[-1] += 1
        return counts[-1:]

    assert (inline_fleet.evaluate(Echo, [policy] * 2, episodes=3).returns == 6).all()


def test_a_parametrised_module_is_sent(inline_fleet):
    plain, normed = module_of(1, 1), module_of(1, 1)
    nn.utils.parametrizations.weight_norm(normed[0])
    returns = inline_fleet.evaluate(Echo, [plain, normed], episodes=3).returns
    np.testing.assert_allclose(returns[1], returns[0], rtol=1e-5)


def test_what_is_left_in_a_class_reaches_no_other_episode(inline_fleet):
    class Lazy:
        def __init__(self, amount):
            self.amount = amount

        def __call__(self, seen):
            Lazy.first = getattr(Lazy, "first", self.amount)
            return [Lazy.first]

    assert inline_fleet.evaluate(Echo, [Lazy(1), Lazy(2)], episodes=2).fitness.tolist() == [3, 6]


def test_a_policy_sees_what_its_environment_set_in_their_class(inline_fleet):
    class Scaled(Echo):
        scale = 1

        def __init__(self):
            super().__init__()
            Scaled.scale = 5

    job = {"wrappers": ["ClipAction"], "episodes": 5}
    assert inline_fleet.evaluate(Scaled, lambda seen: [Scaled.scale], **job).fitness[0] == 15


def test_a_policys_settings_reach_no_other(local_fleet):
    def meddles(seen):
        np.seterr(all="raise")
        torch.set_default_dtype(torch.float64)
        torch.set_grad_enabled(False)
        return [0]

    def tells(seen):
        is_usual = np.geterr()["under"] == "ignore" and torch.zeros(1).dtype == torch.float32
        return [is_usual and torch.is_grad_enabled()]

    assert local_fleet.evaluate(Echo, [meddles, tells] * 9).fitness.tolist() == [0, 3] * 9


@pytest.mark.parametrize("changes_on", [None, 0, 4])
def test_a_policy_that_is_slow_to_open_is_kept_only_while_unchanged(
    inline_fleet, monkeypatch, changes_on
):
    class Tells(Echo):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return np.float32([seed == changes_on]), {}

    class Table:
        amount = 1

        def __call__(self, seen):
            if seen[0] == 1:
                self.amount += 1
            return [self.amount]

    opened, real = [], copies.Pickles.fresh
    monkeypatch.setattr(copies, "SLOW_SECONDS", 0)
    monkeypatch.setattr(copies.Pickles, "fresh", lambda *given: opened.append(1) or real(*given))
    returns = inline_fleet.evaluate(Tells, Table(), seeds=range(30)).returns[0]
    assert returns.tolist() == [6 if seed == changes_on else 3 for seed in range(30)]
    assert (len(opened) < 5) == (changes_on is None)


def test_a_local_worker_follows_a_module_that_is_reloaded(tmp_path, monkeypatch):
    def policy(seen):
        import lazily_imported

        return [lazily_imported.AMOUNT]

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (file := tmp_path / "lazily_imported.py").write_text("AMOUNT = 1\nREST = (k for k in [])")
    module = importlib.import_module("lazily_imported")
    with ef.local(workers=1) as fleet:
        assert fleet.evaluate(Echo, policy).fitness[0] == 3
        file.write_text(file.read_text().replace("1", "2"))
        importlib.reload(module)
        assert fleet.evaluate(Echo, policy).fitness[0] == 6
        with pytest.warns(RuntimeWarning, match=r"cannot be copied \(TypeError: .*generator"):
            assert fleet.evaluate(Echo, lambda seen: [module.AMOUNT]).fitness[0] == 6
    del sys.modules["lazily_imported"]
