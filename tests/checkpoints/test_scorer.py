import threading
import time

import numpy as np
import pytest
import torch
from torch import nn

import evalfleet as ef
from evalfleet.training import BackgroundScorer
from tests.support.relay import Relay
from tests.support.training_envs import Stand
from tests.support.waiting import eventually

ENV, LINEAR = "CartPole-v1", ef.MLP(bias=False)
WEAK, FAIR, GOOD = ([0, 0, 0, 0, 0, 0, 1, damping] for damping in (-1.0, 0.0, 1.0))


def steps(scorer):
    return [each.step for each in scorer.evaluations]


def means(scorer):
    return [each.summary.mean for each in scorer.evaluations]


def paying(reward, gate=None):
    """A policy for Stand, which acts only once the file `gate` exists."""

    def act(observation):
        while gate and not gate.exists():
            time.sleep(0.01)
        return np.array([reward], np.float32)

    return act


def test_each_score_names_its_step_and_the_weights_as_they_were(fleet):
    row = np.zeros(8, np.float32)
    with BackgroundScorer(fleet, ENV, episodes=6, seed=3) as scorer:
        for step, values in enumerate([WEAK, GOOD, FAIR]):
            row[:] = values
            scorer.submit(10 * step, LINEAR, row)
        row[:] = 0
    expected = [fleet.evaluate(ENV, LINEAR, w, episodes=6, seed=3) for w in (WEAK, GOOD, FAIR)]
    assert [(each.step, each.version, each.digest) for each in scorer.evaluations] == [
        (10 * step, None, result.weights_digest) for step, result in enumerate(expected)
    ]
    assert means(scorer) == pytest.approx([result.fitness[0] for result in expected])
    assert (scorer.best.step, scorer.final.step, scorer.final.summary.episodes) == (10, 10, 60)
    assert not set(scorer.final.result.seeds[0]) & set(scorer.best.result.seeds[0])
    np.testing.assert_array_equal(scorer.best_agent.weights, GOOD)


@pytest.mark.parametrize("kind", ["module", "function"])
def test_later_training_does_not_change_a_module_that_was_submitted(inline_fleet, kind):
    module = nn.Linear(1, 1, bias=False)
    policy = (
        module if kind == "module" else lambda seen: module(torch.tensor(seen)).detach().numpy()
    )
    with BackgroundScorer(inline_fleet, Stand, episodes=1) as scorer:
        for step, weight in enumerate([1, 5, 2, 5]):
            nn.init.constant_(module.weight, weight)
            scorer.submit(step, policy, state=module.state_dict())
        nn.init.zeros_(module.weight)
    assert means(scorer) == [3, 15, 6, 15]
    assert len({each.digest for each in scorer.evaluations[:3]}) == 3
    assert (scorer.best.step, scorer.final.summary.mean, scorer.best_state["weight"]) == (1, 15, 5)
    assert inline_fleet.evaluate(Stand, scorer.best_agent).fitness == [15]


def test_an_agent_a_file_and_a_version_are_scored_as_evaluate_does(inline_fleet, name, tmp_path):
    agent = ef.TrainedAgent(policy=LINEAR, weights=np.array(GOOD), options={"max_steps": 70})
    ef.save_model(tmp_path / "weak.safetensors", LINEAR, WEAK)
    inline_fleet.publish(name, LINEAR, FAIR)
    policies = [agent, tmp_path / "weak.safetensors", f"{name}@latest"]
    expected = [inline_fleet.evaluate(ENV, one, episodes=2).fitness[0] for one in policies]
    with BackgroundScorer(inline_fleet, ENV, episodes=2) as scorer:
        for step, policy in enumerate(policies):
            scorer.submit(step, policy)
        inline_fleet.publish(name, LINEAR, GOOD)
    assert means(scorer) == expected
    assert scorer.final.summary.mean == 70


def test_a_name_publishes_versions_in_order_and_a_file_holds_the_best(fleet, name, tmp_path):
    path = tmp_path / "new" / "best.safetensors"
    with BackgroundScorer(fleet, ENV, name, episodes=2, best_model_path=path) as scorer:
        for step, row in enumerate([WEAK, GOOD, *[FAIR] * 8]):
            scorer.submit(step, LINEAR, row)
    assert [each.version for each in scorer.evaluations] == [*range(1, 11)]
    assert [score.metadata["step"] for score in fleet.models.curve(name)] == [*range(10)]
    assert ef.load(path).metadata == {"step": 1}
    np.testing.assert_array_equal(ef.load(path).weights, GOOD)


def test_a_full_backlog_keeps_the_newest_and_says_what_it_skipped(inline_fleet, tmp_path):
    gate, scorer = tmp_path / "gate", BackgroundScorer(inline_fleet, Stand, backlog=2, episodes=1)
    with pytest.warns(RuntimeWarning, match="no score for step 2: scoring fell behind") as warned:
        [scorer.submit(step, paying(step, gate)) for step in range(6)]
    polled = scorer.poll()
    gate.touch()
    assert (polled, len(warned)) == ([], 1)
    eventually(lambda: polled.extend(scorer.poll()) or len(polled) == 3)
    assert [(each.step, each.summary.mean) for each in polled] == [(0, 0), (1, 1), (5, 5)]
    assert [step for step, _ in scorer.skipped] == [2, 3, 4]
    assert scorer.poll() == []


def test_finish_scores_the_best_again_only_when_it_has_changed(inline_fleet):
    scorer = BackgroundScorer(inline_fleet, Stand, episodes=1)
    assert scorer.finish() is None
    scorer.submit(0, paying(2))
    first = scorer.finish()
    scorer.submit(1, paying(1))
    assert scorer.finish() is first
    scorer.submit(2, paying(3))
    assert (first.summary.mean, scorer.finish().summary.mean) == (2, 3)


def test_an_error_in_training_cancels_the_rest_and_leaves_no_thread(tmp_path):
    def train():
        with scorer:
            scorer.submit(0, paying(1))
            eventually(scorer.poll)
            for step in (1, 2, 3):
                scorer.submit(step, paying(2, tmp_path / "gate"))
            eventually(lambda: len(fleet.jobs()) == 3)
            raise KeyboardInterrupt

    with ef.local(workers=0) as fleet:
        scorer = BackgroundScorer(fleet, Stand, backlog=2, episodes=1)
        with pytest.raises(KeyboardInterrupt):
            train()
        states = sorted(job.state for job in fleet.jobs())
        (tmp_path / "gate").touch()
        eventually(lambda: not any(t.name == "evalfleet-scorer" for t in threading.enumerate()))
    assert states == ["cancelled", "cancelled", "done"]
    assert (steps(scorer), scorer.best.step, scorer.final) == ([0], 0, None)
    assert scorer.skipped == [(step, "it was cancelled") for step in (1, 2, 3)]


def test_a_failed_episode_costs_one_score(inline_fleet):
    scorer = BackgroundScorer(inline_fleet, Stand, episodes=1)
    with pytest.warns(RuntimeWarning, match="the policy has no score for step 0: 1 of 1"), scorer:  # noqa: PT031
        scorer.submit(0, lambda _: 1 / 0)
        scorer.submit(1, paying(4))
    assert (steps(scorer), scorer.final.summary.mean) == ([1], 4)
    assert "ZeroDivisionError" in dict(scorer.skipped)[0]


def test_a_job_that_can_never_run_stops_a_loop_that_only_submits(inline_fleet):
    scorer = BackgroundScorer(inline_fleet, "Cartpole-v1", backlog=None)
    with pytest.raises(ef.InvalidJobError, match="Did you mean 'CartPole-v1'"), scorer:
        eventually(lambda: scorer.submit(0, LINEAR, GOOD))


def test_training_goes_on_while_the_service_is_away_and_no_score_is_lost(cluster, name):
    scheduler = cluster.add_scheduler()
    cluster.add_evaluator()
    with BackgroundScorer(cluster.connect(), ENV, name, episodes=2) as scorer:
        scorer.submit(0, LINEAR, WEAK)
        eventually(scorer.poll)
        scheduler.kill()
        scorer.submit(1, LINEAR, GOOD)
        scorer.submit(2, LINEAR, FAIR)
        assert scorer.poll() == []
        scheduler.start()
    assert (steps(scorer), scorer.skipped, scorer.final.version) == ([0, 1, 2], [], 2)


def test_a_service_that_stays_away_is_not_waited_for_once_for_each_checkpoint(service):
    with Relay(service.address) as relay:
        fleet = ef.connect(relay.address, patience=1)
        scorer = BackgroundScorer(fleet, ENV, episodes=2)
        scorer.submit(0, LINEAR, GOOD)
        eventually(scorer.poll)
    with fleet, pytest.warns(RuntimeWarning, match="no score for step"), scorer:
        [scorer.submit(step, LINEAR, FAIR) for step in range(1, 13)]
    tried = [step for step, reason in scorer.skipped if "no scheduler at" in reason]
    assert [step for step, _ in scorer.skipped] == [*range(1, 13)]
    assert (tried[0], tried[-1], scorer.best.step, scorer.final) == (1, 12, 0, None)
    assert len(tried) < 12


@pytest.mark.parametrize(
    "setting",
    [
        {"backlog": 0},
        {"name": "a@b"},
        {"keep_last": 2},
        {"supersede": True},
        {"final_episodes": -1},
        {"steps": 5},
        {"max_steps": "many"},
        {"env_kwargs": ef.PerEpisode([{}, {}]), "episodes": 2},
    ],
)
def test_a_wrong_setting_is_refused_before_training(inline_fleet, setting):
    with pytest.raises(ef.InvalidJobError, match=f"^{next(iter(setting))}: expected"):
        BackgroundScorer(inline_fleet, ENV, **setting)


@pytest.mark.parametrize(
    ("field", "setting", "arguments"),
    [
        ("step", {}, (LINEAR, GOOD)),
        ("weights", {}, (0, LINEAR)),
        ("weights", {}, (0, LINEAR, [GOOD, FAIR])),
        ("weights", {}, (0, LINEAR, [np.nan] * 8)),
        ("policy", {}, (0, [paying(1), paying(2)])),
        ("name", {"name": "own"}, (0, paying(1))),
        ("best_model_path", {"best_model_path": "best"}, (0, nn.Linear(4, 2))),
    ],
)
def test_a_wrong_checkpoint_is_refused_at_once(inline_fleet, field, setting, arguments):
    with pytest.raises(ef.InvalidJobError, match=f"^{field}: expected"):
        BackgroundScorer(inline_fleet, ENV, **setting).submit(*arguments)


def test_the_best_file_notes_the_options_that_it_was_scored_with(inline_fleet, tmp_path):
    path = tmp_path / "best.safetensors"
    with BackgroundScorer(inline_fleet, ENV, episodes=2, max_steps=9, best_model_path=path) as one:
        one.submit(0, LINEAR, GOOD)
    best = ef.load(path)
    assert inline_fleet.evaluate(best.env, best).fitness == one.best.summary.mean == 9
