"""The truncation GA: selection, pairs, stints and inheritance."""

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.evolve.evolution import Evolution
from evalfleet.evolve.genetic import Trials, TruncationGA
from evalfleet.spec import limits

DUEL, AGENTS = "training/Duel-v0", ["left", "right"]
EVERYTHING = ["environment", "memory", "fitness"]


def assembled(fleet, env, policy, population=6, options=None, **scoring):
    agents = scoring.get("agents", [])
    sizes = {agent: fleet.num_params(env, ef.Team({agent: policy})) for agent in agents}
    if not agents or scoring.get("merged"):
        sizes = sizes[agents[0]] if agents else fleet.num_params(env, policy)
    optimiser = TruncationGA(sizes, population=population, sigma=0.5, seed=1)
    return optimiser, Trials(fleet, env, policy, options or {}, optimiser, **scoring)


def action(rows):
    """Of a linear policy that sees 3."""
    return np.asarray(rows) @ [3, 1]


def test_rank_r_overwrites_rank_r_plus_half_and_then_all_mutate():
    optimiser = TruncationGA(500, population=6, sigma=0.1)
    before = optimiser.ask().weights()
    assert np.array_equal(optimiser.ask(), before)
    optimiser.tell([3, 0, 5, 1, 4, 2])
    assert optimiser.parents.tolist() == [0, 0, 2, 4, 4, 2]
    assert np.array_equal(list(optimiser.favourites().values()), before[[2, 4, 0]])
    mutations = optimiser.ask().weights() - before[optimiser.parents]
    assert mutations.std(axis=1) == pytest.approx([0.1] * 6, rel=0.15)
    assert np.abs(np.corrcoef(mutations) - np.eye(6)).max() < 0.2


def test_two_populations_are_selected_apart():
    optimiser = TruncationGA({"a": 2, "b": 3}, population=2)
    assert [agents.shape for agents in optimiser.ask().values()] == [(2, 2), (2, 3)]
    optimiser.tell([100, 101, 1, 0])
    assert optimiser.parents.tolist() == [1, 1, 2, 2]


def test_agents_at_one_position_meet_and_each_gets_its_own_return(fleet):
    optimiser, trials = assembled(fleet, DUEL, ef.MLP(), agents=AGENTS, steps=1)
    agents = optimiser.ask()
    left, right = action(agents["left"]), action(agents["right"])
    scores = trials.score(agents, seed=0)
    assert scores.fitness == pytest.approx([*(left - right), *(10 * right + left)], abs=1e-4)
    policy, row, agent = scores.contender(8)
    assert (policy, agent) == (ef.Team(dict.fromkeys(AGENTS, ef.MLP())), "right")
    assert action(row.reshape(2, 2)) == pytest.approx([left[2], right[2]])


def test_a_merged_agent_plays_both_roles_and_gets_the_sum(local_fleet):
    optimiser, trials = assembled(local_fleet, DUEL, ef.MLP(), agents=AGENTS, merged=True, steps=1)
    own = action(optimiser.ask())
    as_left, as_right = own - own[::-1], 10 * own + own[::-1]
    assert trials.score(optimiser.ask(), 0).fitness == pytest.approx(as_left + as_right, abs=1e-4)


@pytest.mark.parametrize("transfer", [[], ["environment"], ["memory"], ["environment", "memory"]])
def test_a_child_goes_on_from_its_parent(local_fleet, transfer):
    job = "Pendulum-v1", ef.GRU(3)
    optimiser, trials = assembled(local_fleet, *job, steps=5, transfer=transfer)
    first = local_fleet.evaluate(*job, optimiser.ask(), stint=5, resume=[ef.Bookmark()] * 6, seed=1)
    optimiser.tell(trials.score(optimiser.ask(), seed=1).fitness)
    left = [first.bookmarks[parent] for parent in optimiser.parents]
    resume = [
        ef.Bookmark(
            *((mark.seed, mark.actions) if "environment" in transfer else ()),
            memories=mark.memories if "memory" in transfer else (),
        )
        for mark in left
    ]
    expected = local_fleet.evaluate(*job, optimiser.ask(), stint=5, resume=resume, seed=2)
    assert trials.score(optimiser.ask(), seed=2).fitness.tolist() == expected.fitness.tolist()


@pytest.mark.parametrize("agents", [AGENTS, AGENTS[::-1]])
def test_each_of_a_pair_inherits_its_own_parents_memory(local_fleet, agents):
    """Duel shows the same whatever is played, so an agent's actions depend on it alone."""
    policy = ef.GRU(3)
    optimiser, trials = assembled(
        local_fleet, DUEL, policy, agents=agents, steps=2, transfer=["memory"]
    )
    alone = {agent: [ef.Bookmark()] * 6 for agent in agents}
    for seed in range(3):
        played = {}
        for k, (agent, population) in enumerate(optimiser.ask().items()):
            resume = [alone[agent][parent % 6] for parent in optimiser.parents[6 * k : 6 * k + 6]]
            result = local_fleet.evaluate(
                "training/Stand-v0",
                policy,
                population,
                stint=2,
                resume=resume,
                env_kwargs={"steps": 99},
            )
            played[agent], alone[agent] = result.fitness, result.bookmarks
        fitness = trials.score(optimiser.ask(), seed).fitness
        left = fitness.reshape(2, 6)[agents.index("left")]
        assert left == pytest.approx(played["left"] - played["right"], abs=1e-5)
        optimiser.tell(fitness)


def test_selection_goes_by_the_lineages_total(local_fleet):
    optimiser, trials = assembled(local_fleet, "training/Stand-v0", ef.MLP(), transfer=["fitness"])
    totals = np.zeros(6)
    for seed in range(3):
        scores = trials.score(optimiser.ask(), seed)
        totals = totals[optimiser.parents] + action(optimiser.ask())
        assert scores.fitness == pytest.approx(action(optimiser.ask()), abs=1e-5)
        assert scores.merit == pytest.approx(totals, abs=1e-5)
        optimiser.tell(scores.merit)


@pytest.mark.parametrize("merged", [False, True])
def test_a_restored_run_on_the_service_is_the_same(local_fleet, service_fleet, merged, monkeypatch):
    def run(fleet):
        scoring = {"agents": AGENTS, "merged": merged, "steps": 4, "transfer": EVERYTHING}
        return Evolution(*assembled(fleet, DUEL, ef.LSTM(2), **scoring))

    whole, resumed = run(local_fleet), run(service_fleet)
    whole.step(), whole.step()
    resumed.restore(whole.state())
    expected = [whole.step()[:-1] for _ in range(3)]
    monkeypatch.setattr(limits, "RESUME_BYTES", 300)  # So that a generation takes several jobs.
    assert [resumed.step()[:-1] for _ in range(3)] == expected
    assert expected[-1][3:] == (24, 120)


def test_the_top_half_takes_the_final_test_each_for_its_own_return(local_fleet):
    evolution = Evolution(*assembled(local_fleet, DUEL, ef.MLP(), population=4, agents=AGENTS))
    evolution.step()
    left, right = map(action, evolution.optimiser.survivors().values())
    fitness = {finalist.name: finalist.fitness for finalist in evolution.test(episodes=2)}
    for rank in (0, 1):
        assert fitness[f"left survivor {rank + 1}"] == pytest.approx(10 * (left - right)[rank])
        assert fitness[f"right survivor {rank + 1}"] == pytest.approx(
            10 * (10 * right + left)[rank]
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"population": 5}, "population: expected an even number"),
        ({"population": 100_000}, "population: expected an integer from 2 to 50,000"),
        ({"transfer": ["memory"]}, "steps: expected a number, to transfer"),
        ({"transfer": ["memory"], "steps": 5, "episodes": 2}, "episodes: expected 1, to transfer"),
        ({"transfer": ["genes"]}, "transfer: expected one of 'environment'"),
        ({"transfer": "fitness"}, "transfer: expected a list"),
        ({"merged": True}, "agents: expected the two roles"),
        ({"steps": 0}, "steps: expected an integer from 1"),
    ],
)
def test_what_makes_no_sense_is_named(local_fleet, arguments, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        assembled(local_fleet, "Pendulum-v1", ef.MLP(), **arguments)
