"""Statistics, sampled and epsilon actions, and contexts."""

import tracemalloc

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import evalfleet as ef
from tests.support import reference

STAND = "training/Stand-v0"
DRAWS = 4000
UNLIKELY = 1e-4  # The seeds are fixed, so a right distribution passes every time.


def actions(fleet, env, policy, row, **options):
    samples = fleet.collect(env, policy, row, steps=DRAWS, env_kwargs={"steps": 100}, **options)
    return samples.actions.squeeze()


def assert_shares(values, expected):
    counts = np.bincount(values, minlength=len(expected))
    assert stats.chisquare(counts, np.multiply(expected, len(values))).pvalue > UNLIKELY


def random_row(fleet, env, policy):
    return np.random.default_rng(0).normal(0, 0.5, fleet.num_params(env, policy))


@pytest.mark.parametrize(
    ("statistics", "seen"),
    [
        ({"mean": [1], "var": [16]}, 0.5),
        ({"mean": [1], "var": [0], "epsilon": 4}, 1),
        ({"mean": [0], "var": [1e-4]}, 10),
        ({"mean": [9], "var": [1], "clip": 2}, -2),
    ],
)
def test_a_normalized_policy_sees_the_scaled_and_clipped_observation(fleet, statistics, seen):
    result = fleet.evaluate(STAND, ef.Normalized(ef.MLP(), **statistics), [1, 0])
    assert result.fitness[0] == pytest.approx(seen)


def test_statistics_are_in_the_digest_and_learn_nothing(fleet):
    env, row = "test/Drift-v0", np.linspace(-1, 1, 8)
    results = []
    for mean in (0, 0.5):
        policy = ef.Normalized(ef.MLP(), [mean] * 3, [2] * 3)
        results.append(among := fleet.evaluate(env, policy, row, episodes=100))
        alone = fleet.evaluate(env, policy, row, seeds=[among.seeds[0, 7]])
        assert alone.returns[0, 0] == among.returns[0, 7]
    results.append(fleet.evaluate(env, ef.MLP(), row, episodes=100))
    assert len({r.weights_digest for r in results}) == len({r.fitness[0] for r in results}) == 3


def test_an_output_is_limited_before_it_is_squashed(fleet):
    rows = [[0, 5], [0, -5], [0, 0.5]]
    clipped = fleet.evaluate(STAND, ef.MLP(output_limit=2), rows)
    squashed = fleet.evaluate(STAND, ef.MLP(output="tanh", output_limit=2), rows)
    assert clipped.fitness.tolist() == [2, -2, 0.5]
    assert_allclose(squashed.fitness, 100 * np.tanh([2, -2, 0.5]), rtol=1e-5)


@pytest.mark.parametrize(
    ("policy", "row", "undo", "deviation"),
    [
        (ef.Gaussian(ef.MLP(), [np.log(3)]), [0, 0.5], np.asarray, 3),
        (ef.Gaussian(ef.MLP()), [0, 0, 0.5, np.log(2)], np.asarray, 2),
        (ef.Gaussian(ef.MLP()), [0, 0, 0.5, 9], np.asarray, np.exp(2)),
        (ef.Gaussian(ef.MLP(output="tanh"), [-1]), [0, 0.5], lambda a: np.arctanh(a / 100), 0.368),
    ],
    ids=["fixed", "from the network", "clamped", "squashed"],
)
def test_sampled_reals_are_normal(fleet, policy, row, undo, deviation):
    drawn = undo(actions(fleet, STAND, policy, row, actions="sampled"))
    assert stats.kstest(drawn, stats.norm(0.5, deviation).cdf).pvalue > UNLIKELY
    assert abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]) < 0.06
    assert undo(fleet.evaluate(STAND, policy, row).fitness) == pytest.approx(0.5, rel=1e-5)


def test_sampled_choices_follow_the_softmax(fleet):
    logits = [1.0, -0.5, 0.3]
    drawn = actions(fleet, "training/Choices-v0", ef.MLP(), [0, 0, 0, *logits], actions="sampled")
    assert_shares(drawn - 1, special.softmax(logits))


def test_sampled_switches_follow_the_sigmoid_each_on_its_own(fleet):
    drawn = actions(fleet, "training/Switches-v0", ef.MLP(), [0, 0, 1, -2], actions="sampled")
    a, b = special.expit([1, -2])
    assert_shares(drawn @ [2, 1], np.outer([1 - a, a], [1 - b, b]).ravel())


def test_epsilon_replaces_that_share_of_actions_with_uniform_ones(fleet):
    chosen = actions(fleet, "training/Choices-v0", ef.MLP(), [0, 0, 0, 0, 1, 0], epsilon=0.3)
    assert_shares(chosen - 1, [0.1, 0.8, 0.1])
    reals = actions(fleet, STAND, ef.MLP(), [0, 7], epsilon=0.3)
    assert_shares(reals == 7, [0.3, 0.7])
    assert stats.kstest(reals[reals != 7], stats.uniform(-100, 200).cdf).pvalue > UNLIKELY


@pytest.mark.parametrize("exploring", [{"actions": "sampled"}, {"epsilon": 1}])
def test_noise_comes_from_the_seed_of_the_episode_alone(fleet, exploring):
    job = STAND, ef.Gaussian(ef.MLP(), [0]), [0, 0]
    returns = fleet.evaluate(*job, seeds=list(range(40)), **exploring).returns[0]
    again = fleet.evaluate(*job, seeds=[31, 7, 31], max_batch=1, **exploring).returns[0]
    assert len(set(returns)) == 40
    assert_array_equal(again, returns[[31, 7, 31]])


@pytest.mark.parametrize(
    ("env", "policy", "options"),
    [
        ("CartPole-v1", ef.MLP([4]), {"actions": "sampled"}),
        ("CartPole-v1", ef.Normalized(ef.GRU(3), [0.1] * 4, [0.01] * 4), {"epsilon": 0.2}),
        ("Pendulum-v1", ef.Normalized(ef.MLP(output_limit=1), [0.2] * 3, [3] * 3, clip=1), {}),
        ("Pendulum-v1", ef.Gaussian(ef.MLP(output="tanh")), {"actions": "sampled", "epsilon": 0.1}),
    ],
)
def test_the_compiled_and_gymnasium_engines_agree(fleet, env, policy, options):
    job = env, policy, random_row(fleet, env, policy)
    compiled, plain = (
        fleet.evaluate(*job, episodes=40, max_steps=30, engine=engine, **options)
        for engine in ("compiled", "gymnasium")
    )
    assert_array_equal(compiled.lengths, plain.lengths)
    assert_allclose(compiled.returns, plain.returns, rtol=1e-5)


@pytest.mark.parametrize("env", ["Acrobot-v1", "MountainCarContinuous-v0"])
def test_compiled_environments_normalize_each_observation_once(inline_fleet, env):
    inputs = gymnasium.make(env).observation_space.shape[0]
    policy = ef.Normalized(ef.MLP([4]), [0.1] * inputs, [0.25] * inputs)
    job = env, policy, random_row(inline_fleet, env, policy)
    compiled, plain = (
        inline_fleet.evaluate(*job, episodes=20, max_steps=100, engine=engine)
        for engine in ("compiled", "gymnasium")
    )
    assert_allclose(compiled.returns, plain.returns, rtol=1e-4)


def test_the_torch_engine_serves_every_wrapper_and_draws_the_same_noise(inline_fleet):
    pytest.importorskip("torch")
    policy = ef.Contextual(ef.Normalized(ef.Gaussian(ef.MLP([4])), [0.1] * 3, [2] * 3))
    job = "test/Drift-v0", policy, random_row(inline_fleet, "test/Drift-v0", policy)
    on_torch, plain = (
        inline_fleet.collect(*job, steps=200, actions="sampled", epsilon=0.2, engine=engine)
        for engine in ("torch", "gymnasium")
    )
    assert_allclose(on_torch.actions, plain.actions, atol=1e-4)


@pytest.mark.parametrize(
    ("env", "policy", "options", "message"),
    [
        (STAND, ef.MLP(), {"actions": "sampled"}, "evalfleet.Gaussian"),
        (STAND, ef.Gaussian(ef.MLP(), [0, 0]), {}, "policy.log_std: expected 1"),
        (STAND, ef.Normalized(ef.MLP(), [0, 0], [1, 1]), {}, "policy.mean: expected 1"),
        (STAND, ef.MLP(), {"epsilon": 1.5}, "epsilon"),
        ("training/Unbounded-v0", ef.MLP(), {"epsilon": 0.1}, "epsilon: expected bounded"),
    ],
)
def test_a_way_of_acting_that_does_not_fit_is_refused(fleet, env, policy, options, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        fleet.evaluate(env, policy, [0, 0], **options)


@pytest.mark.parametrize(
    ("build", "field"),
    [
        (lambda: ef.Normalized(ef.MLP(), [0], [-1]), "var"),
        (lambda: ef.Normalized(ef.MLP(), [0], [1, 1]), "var"),
        (lambda: ef.Normalized(ef.MLP(), [np.nan], [1]), "mean"),
        (lambda: ef.Gaussian(ef.Contextual(ef.Gaussian(ef.MLP()))), "policy"),
        (lambda: ef.Contextual(ef.MLP(), 2).rows([0], [1, 2, 3]), "contexts"),
        (lambda: ef.Contextual(ef.MLP()).rows([0], ["low"]), "contexts"),
        (lambda: ef.Contextual(ef.MLP()).rows([0], [np.nan]), "contexts"),
        (lambda: ef.forward(ef.MLP(), [0, 0], [[1]], [1]), "contexts"),
        (lambda: ef.forward(ef.MLP(), [0, 0, 0], [[1]]), "weights"),
        (lambda: ef.forward(ef.MLP(), [0, 0], [1]), "states"),
        (lambda: ef.forward(ef.GRU(1), [0, 0], [[1]]), "policy"),
    ],
)
def test_bad_arguments_are_refused_by_name(build, field):
    with pytest.raises(ef.InvalidJobError, match=f"^{field}"):
        build()


def test_one_job_sweeps_a_grid_of_contexts_that_statistics_leave_alone(fleet):
    contextual, budgets = ef.Contextual(ef.MLP()), np.arange(20.0)
    policy = ef.Normalized(contextual, mean=[1], var=[1])
    rows = contextual.rows([10, 1, 0], budgets)
    options = {"episodes": 3, "env_kwargs": {"steps": 4}, "info": {"cost": "sum"}}
    result = fleet.evaluate("training/Match-v0", policy, rows, **options)
    assert_allclose(result.fitness, 4 * (20 + budgets))
    assert_array_equal(result.info["cost"], np.full((20, 3), 10))


@pytest.mark.parametrize("inner", [ef.MLP([3]), ef.CTRNN(3, normalize_to=2)], ids=["mlp", "ctrnn"])
def test_a_context_is_seen_after_the_observation_at_every_step(fleet, inner):
    policy, context = ef.Contextual(inner, 2), [0.5, -2]
    row = np.float32(random_row(fleet, "Pendulum-v1", policy)[:-2])
    samples = fleet.collect("Pendulum-v1", policy, policy.rows(row, [context]), steps=10)
    bounds = np.float32([1, 1, 8, np.inf, np.inf])
    seen, torque = spaces.Box(-bounds, bounds), spaces.Box(-2, 2, (1,))
    act = reference.actor(inner, seen, torque, row, 0)
    expected = [act(np.append(state, context)) for state in samples.states]
    assert_allclose(samples.actions, expected, atol=1e-5)


@pytest.mark.parametrize("inner", [ef.MLP([5, 4]), ef.MLP([5], "relu", bias=False)])
def test_forward_gives_the_outputs_that_the_fleet_acts_on(inline_fleet, inner):
    env, contextual, budgets = "test/Drift-v0", ef.Contextual(inner), [0, 0.5, 1]
    policy = ef.Normalized(contextual, [0.1] * 3, [2] * 3)
    row = random_row(inline_fleet, env, policy)[:-1]
    samples = inline_fleet.collect(env, policy, contextual.rows(row, budgets)[1], steps=50)
    for chunk in (7, 1000):
        outputs = ef.forward(policy, row, samples.states, budgets, chunk=chunk)
        assert outputs.shape == (50, 3, 2)
        assert_allclose(outputs[:, 1].clip(-1, 1), samples.actions, atol=1e-5)
    assert ef.forward(policy, row, samples.states[:0], budgets).shape == (0, 3, 2)


def test_forward_needs_little_memory_besides_its_result():
    policy, states = ef.Contextual(ef.MLP([256])), np.zeros((1000, 1))
    tracemalloc.start()
    try:
        outputs = ef.forward(policy, np.ones(4 * 256 + 1), states, range(100), chunk=500)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert outputs.shape == (1000, 100, 1)
    assert peak < 5e6  # All of the hidden values at once are 100 MB.
