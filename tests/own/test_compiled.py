"""`ef.Compiled`."""

import math

import numba
import numpy as np
import pytest

import evalfleet as ef
from tests.support.populations import assert_same_bits

ENGINES = pytest.mark.parametrize("engine", ["compiled", "gymnasium"])
WEIGHTS = np.random.default_rng(0).standard_normal((20, 3))


def linear(row, state, obs, out):
    out[0] = (row * obs).sum()


@numba.njit
def smoothed(state, value):
    state[0] = 0.5 * state[0] + math.tanh(value)
    return state[0]


@numba.njit
def recurrent(row, state, obs, out):
    out[0] += smoothed(state, row.reshape(1, 3)[0] @ obs)


def moody(row, state, obs, out):
    if row[0] == 1:
        out[0] = row[int(row[1])]
    elif row[0] == 2:
        raise ValueError("not today")
    elif row[0] == 3:
        out[0] = math.nan
    while row[0] == 4:
        out[0] = math.sin(out[0] + 1)


@ENGINES
@pytest.mark.parametrize("output", ["clip", "tanh"])
def test_it_acts_as_the_same_built_in_network(inline_fleet, engine, output):
    def score(inner):
        policy = ef.Gaussian(ef.Normalized(inner, [0.1] * 3, [2] * 3), [-1])
        job = {"episodes": 3, "max_steps": 20, "actions": "sampled", "moments": True}
        return inline_fleet.evaluate("Pendulum-v1", policy, WEIGHTS, engine=engine, **job)

    own = score(ef.Compiled(linear, num_params=3, output=output))
    np.testing.assert_allclose(own.returns, score(ef.MLP(bias=False, output=output)).returns, 1e-4)


@ENGINES
def test_its_state_starts_at_zero_and_is_kept_in_a_bookmark(inline_fleet, engine):
    policy, job = ef.Compiled(recurrent, num_params=3, state=1), {"engine": engine, "stint": 30}
    together = inline_fleet.evaluate("Pendulum-v1", policy, WEIGHTS, seeds=[5, 6, 7], **job)
    alone = inline_fleet.evaluate("Pendulum-v1", policy, WEIGHTS[4], seeds=[7], **job)
    assert together.returns[4, 2] == alone.returns[0, 0]
    marks, total = [ef.Bookmark()], 0
    for steps in (10, 20):
        job |= {"stint": steps, "resume": marks}
        part = inline_fleet.evaluate("Pendulum-v1", policy, WEIGHTS[4], seeds=[7], **job)
        marks, total = part.bookmarks, total + part.fitness[0]
    assert total == pytest.approx(alone.fitness[0])


def test_it_gives_the_same_bits_however_it_is_split(inline_fleet, code_fleet):
    job = "Pendulum-v1", ef.Compiled(recurrent, num_params=3, state=1), WEIGHTS
    whole = inline_fleet.evaluate(*job, episodes=50)
    assert_same_bits(whole, code_fleet.evaluate(*job, episodes=50))
    assert_same_bits(whole, inline_fleet.evaluate(*job, episodes=50, episode_timeout=60))


def fits_a_line(row, state, obs, out):
    out[0] = np.polyfit(row, obs, 1)[0]


@numba.njit
def drawn():
    return np.random.random()


def test_a_draw_that_no_seed_would_decide_is_refused(inline_fleet):
    policy = ef.Compiled(lambda row, state, obs, out: out.fill(drawn()), num_params=3)
    with pytest.raises(ef.InvalidJobError, match="forward: expected no random draws"):
        inline_fleet.num_params("Pendulum-v1", policy)


def writes_its_row(row, state, obs, out):
    row[0] = 1


@pytest.mark.parametrize(
    ("function", "reason"),
    [(fits_a_line, "polyfit.*test_compiled.py.*, line"), (writes_its_row, "`row` is read-only")],
)
def test_numbas_reason_comes_before_any_episode(inline_fleet, function, reason):
    policy = ef.Compiled(function, num_params=3)
    job = inline_fleet.submit("Pendulum-v1", policy, WEIGHTS)
    with pytest.raises(ef.InvalidJobError, match=f"forward: Numba cannot compile it: .*{reason}"):
        job.result()
    assert job.status().episodes_done == 0
    with pytest.raises(ef.InvalidJobError, match="Numba cannot compile"):
        inline_fleet.num_params("Pendulum-v1", policy)


@ENGINES
def test_a_row_for_which_it_raises_fails_with_the_traceback(inline_fleet, engine):
    rows = [[0, 0], [1, 99], [2, 0], [3, 0], [1, 1]]
    job = {"engine": engine, "failure_fitness": 0}
    result = inline_fleet.evaluate("Pendulum-v1", ef.Compiled(moody, num_params=2), rows, **job)
    assert result.ok.tolist() == [True, False, False, False, True]
    beyond, refused, not_a_number = (failure.cause for failure in result.failures)
    assert beyond.startswith("the policy raised IndexError: index 99 is out of bounds")
    assert 'in moody\n    raise ValueError("not today")' in refused
    assert "the policy's output is NaN" in not_a_number


@ENGINES
def test_a_row_for_which_it_hangs_fails_alone(local_fleet, engine):
    rows, job = [[0, 0]] * 5 + [[4, 0], [0, 0]], {"episode_timeout": 1, "failure_fitness": 0}
    result = local_fleet.evaluate("Pendulum-v1", ef.Compiled(moody, 2), rows, engine=engine, **job)
    assert result.ok.tolist() == [True] * 5 + [False, True]
    assert result.failures[0].cause.startswith("timed out")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((lambda obs: 0, 3), r"forward: expected a function of \(row, state, obs, out\)"),
        ((linear, 0), "num_params: expected an integer from 1"),
        ((linear, 3, -1), "state: expected an integer from 0"),
        ((linear, 3, 0, "relu"), "output: expected one of 'clip', 'tanh'"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        ef.Compiled(*arguments)
