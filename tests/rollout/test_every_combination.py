"""Every kind of environment, of actor and of recorder together, against the plain loop."""

import itertools
from functools import partial

import numpy as np
import pytest

import evalfleet as ef
import tests.rollout.parts  # noqa: F401
from evalfleet.spec.options import RECORDERS
from evalfleet.spec.seeds import episode_seeds
from tests.support import plain_loop

SEEDS, MAX_STEPS, STINT = [3, 2**40, 11], 8, 19
MLP, CTRNN = ef.MLP((4,)), ef.CTRNN(3, delta_t=0.5, initial_state=True)

# Each one's id, the size of an agent's observation, its fastest engine, and names in its info.
ENVS = {
    "python": ("parts/WindySlope-v0", 2, "gymnasium", ["x", "gust"]),
    "team": ("training/Shift-v0", 2, "gymnasium", ["early.worked"]),
    "compiled": ("CartPole-v1", 4, "compiled", []),
    "own-form": ("parts/Slope-v0", 2, "compiled", ["x"]),
    "simulator": ("Hopper-v5", 11, "compiled", ["x_velocity", "reward_ctrl"]),
}
# Each one's policy, its twin in NumPy, its engine, and whether it is normalised and has a context.
ACTORS = {
    "native": (MLP, MLP, "auto", False),
    "native-recurrent": (CTRNN, CTRNN, "auto", False),
    "native-preprocessed": (CTRNN, CTRNN, "auto", True),
    "torch": (CTRNN, CTRNN, "torch", True),
    "torch-module": (ef.TorchModule("parts/mlp"), MLP, "torch", False),
}
REDUCTIONS = {"last": lambda a, axis: a[-1], "sum": np.sum, "mean": np.mean, "min": np.min}

close = partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-3)


def of(episode, name):
    return np.array([getattr(step, name) for step in episode], float)


def each(episodes, summarise):
    return np.array([[summarise(episode) for episode in row] for row in episodes])


def reduced(episode, name, reduce):
    head, _, rest = name.partition(".")
    given = [step.info[head] for step in episode if head in step.info]
    values = [value[rest] for value in given] if rest else given
    return reduce(np.array(values, float), axis=0) if values else np.full(2, np.nan)


def check_info(run, episodes, names):
    if not names:
        with pytest.warns(RuntimeWarning, match="no episode gave 'x'.* gave no names"):
            assert np.isnan(run(info={"x": "sum"}).info["x"]).all()
        return
    result = run(info=dict.fromkeys(names, tuple(REDUCTIONS)))
    assert len(result.info) == len(names) * len(REDUCTIONS)
    for name, (word, reduce) in itertools.product(names, REDUCTIONS.items()):
        expected = each(episodes, partial(reduced, name=name, reduce=reduce))
        close(result.info[f"{name}:{word}"], expected)


def check_moments(run, episodes, _):
    moments = run(moments=True).moments
    states = np.vstack([of(episode, "state") for row in episodes for episode in row])
    assert moments.count == len(states)
    close([moments.mean, moments.variance], [states.mean(axis=0), states.var(axis=0)])


def check_final_observations(run, episodes, _):
    expected = each(episodes, lambda episode: episode[-1].next_state)
    close(run(final_observations=True).final_observations, expected)


def check_squared_actions(run, episodes, _):
    expected = each(episodes, lambda episode: np.square(of(episode, "action")).sum())
    close(run(squared_actions=True).squared_actions, expected)


def check_behaviour(run, episodes, _):
    def entries(episode):
        seen = of(episode, "state").reshape(len(episode), -1)
        means = [seen[at : at + 3].mean(axis=0) for at in range(0, len(seen), 3)]
        return [*means, *np.full((4, seen.shape[1]), np.nan)][:4]

    close(run(behaviour={"interval": 3, "length": 4}).behaviour, each(episodes, entries))


CHECKS = {
    "behaviour": check_behaviour,
    "info": check_info,
    "moments": check_moments,
    "final_observations": check_final_observations,
    "squared_actions": check_squared_actions,
}


def test_no_recorder_is_left_out():
    assert {*CHECKS, "collect", "bookmarks"} == {*RECORDERS}


@pytest.mark.parametrize(
    ("recorder", "stint"),
    [*itertools.product(CHECKS, [None, STINT]), ("collect", None), ("bookmarks", STINT)],
)
@pytest.mark.parametrize("actor", ACTORS)
@pytest.mark.parametrize("kind", ENVS)
def test_an_episode_is_that_of_the_plain_loop(inline_fleet, kind, actor, recorder, stint):
    env, inputs, fastest, names = ENVS[kind]
    policy, twin, engine, preprocessed = ACTORS[actor]
    statistics = (np.linspace(-1, 1, inputs), np.linspace(1, 4, inputs)) if preprocessed else None
    if statistics:
        policy = ef.Contextual(ef.Normalized(policy, *statistics, epsilon=0, clip=1e9), 2)
    options = {"engine": engine, "max_steps": MAX_STEPS, "stint": stint}
    if engine == "torch" and (kind == "team" or recorder == "bookmarks"):
        with pytest.raises(ef.InvalidJobError, match=r"a team|the job has resume"):
            resume_from_zeros(inline_fleet, env, policy, engine)
        return
    size = inline_fleet.num_params(env, policy)
    weights = np.random.default_rng(0).standard_normal((2, size)).astype(np.float32) / 2

    def plain(row, seed):
        new_actor = plain_loop.actor(twin, row, statistics, context=2 * preprocessed)
        seeds = [seed, *episode_seeds(seed, np.arange(stint or 0)).tolist()]
        steps = (step for s in seeds for step in plain_loop.steps(env, new_actor, s, MAX_STEPS))
        return list(itertools.islice(steps, stint))

    episodes = [[plain(row, seed) for seed in SEEDS] for row in weights]

    def run(**more):
        result = inline_fleet.evaluate(env, policy, weights, seeds=SEEDS, **options, **more)
        slower = "gymnasium" if kind == "own-form" and recorder == "info" else fastest
        assert result.engine == (slower if engine == "auto" else engine)
        assert engine != "auto" or (result.fallback is None) == (result.engine == "compiled")
        close(result.returns, each(episodes, lambda episode: of(episode, "reward").sum()))
        assert result.lengths.tolist() == each(episodes, len).tolist()
        assert (result.truncated == each(episodes, lambda e: bool(stint) or e[-1].truncated)).all()
        assert len(result.agent_returns) == 3 * (kind == "team")
        for agent, returns in result.agent_returns.items():
            close(returns, each(episodes, partial(earned_by, agent)))
        return result

    if recorder == "collect":
        samples = inline_fleet.collect(env, policy, weights[0], seeds=SEEDS, **options)
        steps = [step for episode in episodes[0] for step in episode]
        for name in ("state", "action", "reward", "next_state"):
            close(getattr(samples, name + "s"), of(steps, name))
        for name in ("terminated", "truncated"):
            assert getattr(samples, name).tolist() == of(steps, name).tolist()
    elif recorder == "bookmarks":
        job = partial(inline_fleet.evaluate, env, policy, weights, seeds=SEEDS[:1])
        first = job(**options | {"stint": 2}, resume=[ef.Bookmark()] * 2)
        rest = job(**options | {"stint": STINT - 2}, resume=first.bookmarks)
        assert (first.engine, rest.engine) == (fastest, fastest)
        assert [bookmark.seed for bookmark in first.bookmarks] == SEEDS[:1] * 2
        close(first.fitness + rest.fitness, [of(row[0], "reward").sum() for row in episodes])
    else:
        CHECKS[recorder](run, episodes, names)


def earned_by(agent, episode):
    return sum(step.agent_rewards.get(agent, 0) for step in episode)


def resume_from_zeros(fleet, env, policy, engine):
    row = np.zeros(fleet.num_params(env, policy))
    fleet.evaluate(env, policy, row, engine=engine, stint=1, resume=[ef.Bookmark()])
