import contextlib
import csv

import gymnasium
import numpy as np
import pytest
from sb3_contrib import ARS, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.logger import KVWriter, Logger, configure
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import evalfleet as ef
from evalfleet.importers import load_model
from evalfleet.sb3 import EvalCallback, snapshot
from tests.importers.probe import PROBE
from tests.support import envs

ENV = "CartPole-v1"


class Rows(KVWriter):
    def __init__(self):
        self.rows = []

    def write(self, key_values, key_excluded, step=0):
        self.rows.append((step, dict(key_values)))

    def having(self, key):
        return [(step, row) for step, row in self.rows if key in row]


class Witness(BaseCallback):
    """Keeps the agent as it was at the start of each rollout, and at the end."""

    def _init_callback(self):
        self.models = {}

    def _on_rollout_start(self):
        self.models[self.model.num_timesteps] = snapshot(self.model)

    _on_training_end = _on_rollout_start

    def _on_step(self):
        return True


def ppo(env=ENV):
    normalized = VecNormalize(make_vec_env(env, n_envs=2, seed=0))
    settings = {"n_steps": 32, "n_epochs": 2, "learning_rate": 0.01}
    model = PPO("MlpPolicy", normalized, seed=0, device="cpu", **settings)
    model.set_logger(Logger(None, [Rows()]))
    return model


def test_each_score_is_logged_at_the_step_of_its_weights(fleet, name):
    model, witness = ppo(), Witness()
    callback = EvalCallback(fleet, ENV, name, every=100, episodes=8, seed=3)
    model.learn(448, [callback, witness])

    steps = [0, 128, 256, 320, 448]
    logged = model.logger.output_formats[0].having("eval/mean_reward")
    expected = [fleet.evaluate(ENV, *witness.models[s], episodes=8, seed=3) for s in steps]
    assert len({result.fitness[0] for result in expected}) > 2
    assert [(step, row["eval/mean_reward"]) for step, row in logged] == [
        (step, result.fitness[0]) for step, result in zip(steps, expected, strict=True)
    ]
    assert not any(key.startswith("train/") for _, row in logged for key in row)
    curve = fleet.models.curve(name)
    assert [(score.version, score.metadata["step"], score.summary) for score in curve] == [
        (each.version, each.step, each.summary) for each in callback.evaluations
    ]
    assert callback.best.version == fleet.models.best(name).version
    last = fleet.models.fetch(f"{name}@latest").policy
    np.testing.assert_array_equal(last.mean, model.get_env().obs_rms.mean)


def test_the_best_is_scored_again_on_ten_times_as_many_fresh_seeds(fleet, name, tmp_path):
    model, witness, path = ppo(), Witness(), tmp_path / "new" / "best.safetensors"
    callback = EvalCallback(
        fleet, ENV, name, every=1, episodes=5, keep_last=1, best_model_path=path
    )
    model.learn(256, [callback, witness])

    best, final = callback.best, callback.final
    assert best.summary.mean == max(each.summary.mean for each in callback.evaluations)
    assert (final.version, final.step, final.summary.episodes) == (best.version, best.step, 50)
    assert not set(final.result.seeds[0]) & set(best.result.seeds[0])
    expected = fleet.evaluate(ENV, *witness.models[best.step], seeds=final.result.seeds[0])
    ((step, row),) = model.logger.output_formats[0].having("final/mean_reward")
    assert (step, row["final/mean_reward"]) == (best.step, expected.fitness[0])
    assert [version.version for version in fleet.models.versions(name)] == [5]
    policy, weights, metadata = load_model(path)
    assert (policy, metadata) == (witness.models[best.step][0], {"step": best.step})
    np.testing.assert_array_equal(weights, witness.models[best.step][1])


def test_training_does_not_wait_and_newer_versions_supersede_the_queued(cluster, name):
    class StartsTheOnlyEvaluator(Witness):
        def _on_training_end(self):
            assert not callback.evaluations
            cluster.add_evaluator()

    cluster.add_scheduler()
    callback = EvalCallback(cluster.connect(), ENV, name, every=1, episodes=2, supersede=True)
    ppo().learn(192, [StartsTheOnlyEvaluator(), callback])
    steps = [each.step for each in callback.evaluations]
    assert steps in ([192], [128, 192])  # The last was published just after the evaluator came.
    assert callback.final.summary.episodes == 20


def test_a_score_arrives_while_training_goes_on(fleet, name):
    class UntilScored(BaseCallback):
        def _on_step(self):
            return not callback.evaluations

    callback = EvalCallback(fleet, ENV, name, every=10**9, episodes=2, final_episodes=0)
    model = ppo().learn(10**9, [callback, UntilScored()])
    assert [each.step for each in callback.evaluations] == [0, model.num_timesteps]
    assert callback.final is None


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [(A2C, {}), (DQN, {"buffer_size": 500, "learning_starts": 10}), (ARS, {"n_delta": 2})],
)
def test_other_algorithms_are_followed_to_their_last_weights(
    local_fleet, name, algorithm, settings
):
    model = algorithm("MlpPolicy", ENV, seed=0, device="cpu", **settings)
    callback = EvalCallback(local_fleet, ENV, name, every=40, episodes=2)
    model.learn(120, callback)
    assert len({each.result.weights_digest for each in callback.evaluations}) >= 3
    assert callback.evaluations[-1].step == model.num_timesteps
    weights = local_fleet.models.fetch(f"{name}@latest").weights
    np.testing.assert_array_equal(weights.ravel(), snapshot(model)[1])


def own_returns(model, env, seeds):
    """What the learner earns by its own `predict`."""
    statistics, returns = model.get_vec_normalize_env(), []
    for seed in seeds:
        (observation, _), state, total, done = env.reset(seed=int(seed)), None, 0.0, False
        while not done:
            seen = statistics.normalize_obs(observation) if statistics else observation
            action, state = model.predict(seen, state, deterministic=True)
            observation, reward, terminated, truncated, _ = env.step(action)
            total, done = total + reward, terminated or truncated
        returns.append(total)
    return returns


@pytest.mark.parametrize(
    ("algorithm", "policy", "env", "kwargs"),
    [
        (PPO, "CnnPolicy", PROBE, {"sees": "image"}),
        (PPO, "MultiInputPolicy", PROBE, {"sees": "dict"}),
        (RecurrentPPO, "MlpLstmPolicy", "Pendulum-v1", {"max_episode_steps": 10}),
    ],
    ids=["image", "dict", "recurrent"],
)
def test_each_version_of_any_network_scores_as_the_learner_did_then(
    name, algorithm, policy, env, kwargs
):
    class PlaysItself(Witness):
        def _on_rollout_start(self):
            own[self.model.num_timesteps] = own_returns(model, gymnasium.make(env, **kwargs), seeds)

        _on_training_end = _on_rollout_start

    vector = make_vec_env(lambda: gymnasium.make(env, disable_env_checker=True, **kwargs), seed=0)
    vector = vector if policy == "CnnPolicy" else VecNormalize(vector)
    settings = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "learning_rate": 1e-3}
    model, own = algorithm(policy, vector, seed=0, device="cpu", **settings), {}
    with ef.local(workers=0) as fleet:
        seeds = fleet.evaluate(ENV, ef.MLP(), np.zeros(10), episodes=3).seeds[0]
        callback = EvalCallback(fleet, env, name, every=1, episodes=3, env_kwargs=kwargs)
        model.learn(32, [callback, PlaysItself()])
    assert [each.step for each in callback.evaluations] == [0, 16, 32]
    for each in callback.evaluations:
        assert each.result.returns[0] == pytest.approx(own[each.step], rel=1e-5, abs=1e-5)
    assert own[32] != pytest.approx(own[16], rel=1e-4, abs=1e-4)
    assert callback.final.summary.episodes == 30


def test_an_atari_learner_gets_its_usual_wrappers_to_the_end(local_fleet, name):
    pytest.importorskip("ale_py", reason="needs the atari extra")
    game = "PongNoFrameskip-v4"
    frames = VecFrameStack(make_atari_env(game, seed=0), 4)
    model = PPO("CnnPolicy", frames, n_steps=4, batch_size=4, n_epochs=1, device="cpu")
    callback = EvalCallback(local_fleet, game, name, episodes=1, final_episodes=2, max_steps=5)
    with pytest.warns(RuntimeWarning, match="usual wrappers"):
        model.learn(4, callback)
    assert (len(callback.evaluations), callback.final.result.lengths.tolist()) == (2, [[5, 5]])


def test_a_second_call_of_learn_carries_the_curve_on(local_fleet, name, tmp_path):
    model, callback = ppo(), EvalCallback(local_fleet, ENV, name, every=64, episodes=2)
    with contextlib.closing(configure(str(tmp_path), ["csv"])) as logger:
        model.set_logger(logger)
        model.learn(64, callback).learn(64, callback, reset_num_timesteps=False)
    rows = csv.DictReader((tmp_path / "progress.csv").read_text().splitlines())
    steps = [row["time/total_timesteps"] for row in rows if row["eval/mean_reward"]]
    assert steps == ["0", "64", "128"]


class Succeeds(envs.Toy):
    def step(self, action):
        return *super().step(action)[:4], {"is_success": self.seed % 2 == 0}


def test_a_success_rate_is_logged(name):
    model, env = ppo(envs.Toy), f"test/{envs.registered(Succeeds).__name__}-v0"
    with ef.local(workers=0) as fleet:
        callback = EvalCallback(fleet, env, name, episodes=25, info={"is_success": "last"})
        model.learn(64, callback)
    rates = [
        row["eval/success_rate"] for _, row in model.logger.output_formats[0].having("eval/version")
    ]
    assert rates == [np.mean(callback.best.result.seeds % 2 == 0)] * 2


def test_episodes_that_report_nothing_are_no_success(name):
    model, wanted = ppo(envs.Toy), {"is_success": "last", "cost": "sum", "height": "max"}
    with ef.local(workers=0, env_modules=["tests.cli.quirks"]) as fleet:
        callback = EvalCallback(fleet, "test/Sparse-v0", name, episodes=20, info=wanted)
        model.learn(64, callback)
    odd = np.mean(callback.best.result.seeds % 2)
    _, row = model.logger.output_formats[0].having("eval/version")[0]
    logged = [row[f"eval/{key}"] for key in ("success_rate", "cost", "height", "height_episodes")]
    assert 0 < odd < 1
    assert logged == pytest.approx([odd, 6 * odd, 7, 20 * odd])


def test_a_failed_episode_costs_a_score_and_not_the_training(local_fleet, name):
    model = ppo(envs.Toy)
    callback = EvalCallback(
        local_fleet, "test/Pays-v0", name, every=1, episodes=2, env_kwargs={"rewards": []}
    )
    with pytest.warns(RuntimeWarning, match=r"no score for step \d+: 2 of 2 episodes failed"):
        model.learn(128, callback)
    assert (model.num_timesteps, callback.evaluations, callback.final) == (128, [], None)


def test_a_job_that_can_never_run_stops_training(local_fleet, name):
    with pytest.raises(ef.InvalidJobError, match="Did you mean 'CartPole-v1'"):
        ppo().learn(10**9, EvalCallback(local_fleet, "Cartpole-v1", name))


@pytest.mark.parametrize(
    "option", [{"every": 0}, {"episodes": "5"}, {"seeds": [1]}, {"until_stopped": True}]
)
def test_a_wrong_option_is_refused_before_training(local_fleet, option):
    with pytest.raises(ef.InvalidJobError, match=f"^{next(iter(option))}: expected"):
        EvalCallback(local_fleet, ENV, "agent", **option)
