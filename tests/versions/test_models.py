"""Publishing, reading and deleting versions, and the scores that are kept with them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import evalfleet as ef

STAND = "training/Stand-v0"


def publish(fleet, name, *payments, **options):
    """A version for each payment, which is its return on `STAND`."""
    return [fleet.publish(name, ef.MLP(), [0, pay], **options) for pay in payments]


def numbers(fleet, name):
    return [version.version for version in fleet.models.versions(name)]


def test_threads_that_publish_at_once_each_get_a_number_of_their_own(fleet, name):
    with ThreadPoolExecutor(8) as pool:
        given = list(pool.map(lambda pay: publish(fleet, name, pay)[0], range(40)))
    assert sorted(given) == numbers(fleet, name) == list(range(1, 41))
    assert [fleet.models.fetch(f"{name}@{n}").weights[1] for n in given] == list(range(40))


def test_a_version_keeps_what_it_was_published_with(fleet, name):
    policy = ef.Normalized(ef.Gaussian(ef.MLP(output_limit=2), [-0.1]), mean=[0.1], var=[1 / 3])
    row, metadata = np.float32([0.5, 0.25]), {"step": 2**60, "rate": 4.0, "é": [None, {"a": True}]}
    fleet.publish(name, policy, row, metadata=metadata)
    row[:] = 0
    fleet.models.fetch(f"{name}@1").weights[:] = 0
    model, (listed,) = fleet.models.fetch(f"{name}@latest"), fleet.models.versions(name)
    assert (model.policy, model.weights.tolist()) == (policy, [0.5, 0.25])
    assert repr(model.metadata) == repr(listed.metadata) == repr(metadata)
    by_name = fleet.evaluate(STAND, model.reference)
    by_value = fleet.evaluate(STAND, policy, model.weights)
    assert by_name.weights_digest == by_value.weights_digest == model.digest == listed.digest
    assert (by_name.model, by_value.model) == (f"{name}@1", "")


def test_odd_names_do_not_meet(fleet, name):
    endings = ["", ":versions", ":1", "/a b", "{x}", "*", "%d", "模型", "'\"\\"]
    for pay, ending in enumerate(endings):
        assert publish(fleet, name + ending, pay) == [1]
    scores = [fleet.evaluate(STAND, f"{name}{ending}@latest").fitness[0] for ending in endings]
    assert scores == list(range(len(endings)))
    listed = [known for known in fleet.models.names() if known.startswith(name)]
    assert listed == sorted(name + ending for ending in endings)


def test_weights_larger_than_a_message_come_back_whole(fleet, name):
    row = np.random.default_rng(0).standard_normal(1_500_001, np.float32)
    fleet.publish(name, ef.MLP(), row)
    np.testing.assert_array_equal(fleet.models.fetch(f"{name}@1").weights, row)
    fleet.models.delete(f"{name}@1")


def test_a_long_history_is_listed_whole(fleet, name):
    publish(fleet, name, *[0] * 205)
    assert numbers(fleet, name) == list(range(1, 206))


@pytest.mark.parametrize(
    ("change", "field"),
    [
        *(({"name": bad}, "name") for bad in ("", "a@1", " a", "a\n", "a" * 201, 3)),
        ({"policy": "mlp"}, "policy"),
        ({"weights": np.zeros((2, 2))}, "weights"),
        ({"weights": [0, np.nan]}, "weights"),
        ({"metadata": {"when": object()}}, "metadata"),
        ({"keep_last": 0}, "keep_last"),
    ],
)
def test_a_bad_version_is_refused_and_not_stored(fleet, name, change, field):
    with pytest.raises(ef.InvalidJobError, match=f"^{field}"):
        fleet.publish(**{"name": name, "policy": ef.MLP(), "weights": [0, 0]} | change)
    assert name not in fleet.models.names()


@pytest.mark.parametrize("reference", ["a", "a@", "a@0", "a@-1", "a@best", "@1"])
def test_a_malformed_reference_is_refused(fleet, reference):
    with pytest.raises(ef.InvalidJobError, match="NAME@NUMBER or NAME@latest"):
        fleet.submit(STAND, reference)


def test_what_was_never_published_is_not_found(fleet, name):
    models = fleet.models
    for call in (models.versions, models.scores, models.curve, models.best):
        with pytest.raises(ef.ModelNotFoundError, match=name):
            call(name)
    publish(fleet, name, 1)
    for call in (models.fetch, models.delete, lambda model: fleet.submit(STAND, model)):
        with pytest.raises(ef.ModelNotFoundError, match=f"{name}@2"):
            call(f"{name}@2")
    with pytest.raises(ef.ModelNotFoundError, match="has a score yet"):
        models.best(name)


def test_a_deleted_number_is_never_given_again(fleet, name):
    publish(fleet, name, 1, 2)
    with pytest.raises(ef.InvalidJobError, match="NAME@NUMBER"):
        fleet.models.delete(f"{name}@latest")
    fleet.models.delete(f"{name}@2")
    assert fleet.models.fetch(f"{name}@latest").version == 1
    assert fleet.models.prune(name, keep_last=0) == [1]
    assert name not in fleet.models.names()
    assert publish(fleet, name, 3) == [3]


def test_keep_last_leaves_the_newest(fleet, name):
    publish(fleet, name, 1, 2, 3, 4, 5, keep_last=3)
    assert numbers(fleet, name) == [3, 4, 5]
    assert fleet.models.prune(name, keep_last=9) == []
    assert fleet.models.prune(name, keep_last=1) == [3, 4]


def test_keep_last_drops_old_weights_and_keeps_the_learning_curve(fleet, name):
    for pay in (1, 9, 5, 2):
        publish(fleet, name, pay, keep_last=2)
        fleet.evaluate(STAND, f"{name}@latest")
    points = [(score.version, score.summary.mean) for score in fleet.models.curve(name)]
    assert points == [(1, 1), (2, 9), (3, 5), (4, 2)]
    with pytest.raises(ef.ModelNotFoundError):
        fleet.models.fetch(f"{name}@2")
    assert fleet.models.fetch(fleet.models.best(name).reference).version == 3
    fleet.models.delete(f"{name}@2")
    assert [score.version for score in fleet.models.curve(name)] == [1, 3, 4]
    fleet.models.prune(name, keep_last=0)
    publish(fleet, name, 7)
    assert fleet.models.scores(name) == []


def test_latest_is_always_there_while_a_trainer_keeps_only_the_last(fleet, name):
    done = threading.Event()

    def train():
        pay = 1
        while not done.is_set():
            publish(fleet, name, pay := pay + 1, keep_last=1)
            done.wait(0.001)

    publish(fleet, name, 1)
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(train)
        try:
            models = [fleet.models.fetch(f"{name}@latest") for _ in range(60)]
            results = [fleet.evaluate("training/Unbounded-v0", f"{name}@latest") for _ in range(15)]
        finally:
            done.set()
        training.result()
    assert all(model.weights[1] == model.version for model in models)
    assert all(result.model == f"{name}@{result.fitness[0]:.0f}" for result in results)


def test_a_job_keeps_the_version_that_was_latest_when_it_was_accepted(fleet, name):
    publish(fleet, name, 1)
    job = fleet.submit(STAND, f"{name}@latest", until_stopped=True, env_kwargs={"steps": 50})
    publish(fleet, name, 2, keep_last=1)
    assert job.status().model == f"{name}@1"
    job.stop()
    assert (job.result().model, job.result().fitness[0]) == (f"{name}@1", 50)
    assert [score.job_id for score in fleet.models.scores(name)] == [job.id]


def test_a_score_is_there_as_soon_as_its_result_is(fleet, name):
    fleet.publish(name, ef.MLP(), np.zeros(8), metadata={"step": 7})
    job = fleet.submit("test/Drift-v0", f"{name}@1", episodes=12)
    returns = job.result().returns
    (score,) = fleet.models.scores(name)
    assert score.summary == ef.summarize(returns)
    assert (score.reference, score.metadata, score.job_id) == (f"{name}@1", {"step": 7}, job.id)
    assert fleet.models.scores(name) == [score]


def test_the_curve_has_each_version_on_its_most_episodes_and_best_is_its_top(fleet, name):
    publish(fleet, name, 1, 5, 9, 5, 2)
    for version, episodes in [(4, 2), (2, 2), (2, 6), (2, 3), (1, 2), (5, 2)]:
        fleet.evaluate(STAND, f"{name}@{version}", episodes=episodes)
    points = [(s.version, s.summary.mean, s.summary.episodes) for s in fleet.models.curve(name)]
    assert points == [(1, 1, 2), (2, 5, 6), (4, 5, 2), (5, 2, 2)]
    assert fleet.models.best(name).version == 2
    fleet.models.delete(f"{name}@2")
    assert [score.version for score in fleet.models.scores(name)] == [1, 4, 5]
    assert fleet.models.best(name).version == 4


def test_scores_under_different_conditions_are_not_mixed(fleet, name):
    publish(fleet, name, 1, 2)
    fleet.evaluate(STAND, f"{name}@1", env_kwargs={"steps": 10})
    fleet.evaluate(STAND, f"{name}@2")
    with pytest.raises(ef.InvalidJobError, match=r"^conditions.*steps"):
        fleet.models.best(name)
    with pytest.raises(ef.InvalidJobError, match=r"^conditions"):
        fleet.models.curve(name, "CartPole-v1")
    assert [score.version for score in fleet.models.curve(name, STAND)] == [2]


def test_the_order_of_env_kwargs_makes_no_new_conditions(fleet, name):
    publish(fleet, name, 1, 2)
    fleet.evaluate("test/Slow-v0", f"{name}@1", env_kwargs={"seconds": 0, "steps": 2})
    fleet.evaluate("test/Slow-v0", f"{name}@2", env_kwargs={"steps": 2, "seconds": 0})
    assert len(fleet.models.curve(name)) == 2


def test_samples_and_jobs_with_a_failed_episode_leave_no_score(fleet, name):
    publish(fleet, name, 1)
    fleet.collect(STAND, f"{name}@1", steps=3)
    fleet.evaluate("test/RaisesOn13-v0", f"{name}@1", seeds=[12, 13], failure_fitness=0)
    assert fleet.models.scores(name) == []
