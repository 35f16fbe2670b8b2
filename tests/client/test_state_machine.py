"""Random sequences of the client's calls on `local()`, each checked against a simple model.

The fleet's one worker is either free, and then each job ends before the next call, or blocked in an
episode, and then each job waits. So the model always knows every job's state.
"""

import threading
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import evalfleet as ef
from evalfleet.spec.seeds import episode_seeds
from tests.support.envs import Toy, registered
from tests.support.populations import LINEAR, constant
from tests.support.waiting import eventually

ENV, NAMES = "test/Blockable-v0", ("a", "b")
FAILING_SEED, BLOCKING_SEED = 13, 777
blocked, released = threading.Event(), threading.Event()


@registered
class Blockable(Toy):
    def reward(self, action):
        if self.seed == FAILING_SEED:
            raise RuntimeError("unlucky")
        if self.seed == BLOCKING_SEED:
            blocked.set()
            released.wait()
        return float(action[0]) + self.seed % 10


@dataclass
class Expected:
    """A job whose candidates' actions are `actions`. One with no `seeds` runs until stopped."""

    actions: list[float]
    version: tuple[str, int] | None
    options: dict
    state: str = "queued"
    job: ef.Job | None = None
    episodes: int = 0

    @property
    def seeds(self):
        return self.options.get("seeds")

    @property
    def conditions(self):
        return f"{ENV} max_steps=5" if self.options.get("max_steps") else ENV

    @property
    def fails(self):
        return FAILING_SEED in (self.seeds or ())


actions = st.sampled_from([-1.0, -0.5, 0.25, 1.0])
names = st.sampled_from(NAMES)
numbers = st.integers(1, 4)
versions = st.tuples(names, st.none() | numbers)
sources = versions | st.lists(actions, min_size=1, max_size=3)
common = {
    "max_steps": st.sampled_from([None, None, 5]),
    "priority": st.sampled_from(["normal", "high", "low"]),
    "supersede": st.booleans(),
}
listed_seeds = st.lists(st.sampled_from([0, 1, 2, 5, 8, 21, FAILING_SEED]), min_size=1, max_size=4)
finite = st.fixed_dictionaries(
    common | {"seeds": listed_seeds, "failure_fitness": st.sampled_from([None, -7.0])}
)
endless = st.fixed_dictionaries(common | {"until_stopped": st.just(True), "seed": st.just(1)})
# Counted back from the newest job, which is the likeliest to be unfinished.
ages = st.integers(0, 5)

when_blocked = precondition(lambda self: self.is_blocked)
when_free = precondition(lambda self: not self.is_blocked)
with_jobs = precondition(lambda self: self.jobs)


class Client(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.fleet = ef.local(workers=0)
        self.is_blocked = False
        self.jobs = []
        self.models = {name: {} for name in NAMES}  # each version's action, by number
        self.pruned = {name: set() for name in NAMES}
        self.last_numbers = Counter()

    def teardown(self):
        released.set()
        self.fleet.close()

    @initialize(first=st.lists(actions, max_size=3))
    def publish_a_few(self, first):
        for action in first:
            self.publish("a", action, keep_last=None)

    @when_free
    @rule()
    def block_the_worker(self):
        blocked.clear()
        released.clear()
        self._submit([0.0], {"seeds": [BLOCKING_SEED]})
        assert blocked.wait(60)
        self.is_blocked = True

    @when_blocked
    @rule()
    def release_the_worker(self):
        for expected in self._queued():
            if not expected.seeds:
                expected.job.stop()
        released.set()
        self.is_blocked = False
        self._settle()

    @rule(source=sources, jobs=st.lists(finite, min_size=1, max_size=3))
    def submit(self, source, jobs):
        for options in jobs:
            self._submit(source, options)
        self._settle()

    @rule(rounds=st.lists(st.tuples(names, actions, finite), min_size=2, max_size=4))
    def publish_faster_than_jobs_run(self, rounds):
        """As a training loop may. Otherwise few sequences would supersede a job."""
        if not self.is_blocked:
            self.block_the_worker()
        for name, action, options in rounds:
            self.publish(name, action, keep_last=None)
            self._submit((name, None), options)

    @when_blocked
    @rule(source=versions | st.tuples(actions).map(list), options=endless)
    def submit_endless(self, source, options):
        self._submit(source, options)

    @when_free
    @rule(action=actions, options=endless, cancel=st.booleans())
    def end_a_running_job(self, action, options, cancel):
        expected = self._submit([action], options)
        eventually(lambda: expected.job.status().episodes_done, interval=0.001)
        done = expected.job.status().episodes_done
        if cancel:
            assert expected.job.cancel()
            expected.state = "cancelled"
        else:
            expected.job.stop()
            self._settle()
            assert expected.episodes >= done

    @when_free
    @rule(source=sources, options=finite)
    def evaluate(self, source, options):
        if expected := self._expect(source, options, self.fleet.evaluate):
            expected.state = "done"
            self._check_result(
                expected, lambda: self.fleet.evaluate(ENV, *_arguments(source), **expected.options)
            )
            expected.job = self.fleet.job(self.fleet.jobs(limit=1)[0].id)
            self.jobs.append(expected)

    @with_jobs
    @rule(age=ages)
    def result(self, age):
        expected = self._job(age)
        self._check_result(expected, lambda: expected.job.result(timeout=0))

    @with_jobs
    @rule(age=ages)
    def cancel(self, age):
        expected = self._job(age)
        assert expected.job.cancel() == (expected.state != "done")
        if expected.state == "queued":
            expected.state = "cancelled"

    @with_jobs
    @rule(age=ages)
    def stop(self, age):
        """A queued job stays queued, since a result has at least one episode."""
        expected = self._job(age)
        job = self.fleet.job(expected.job.id)
        if expected.seeds:
            with pytest.raises(ef.InvalidJobError, match="stop"):
                job.stop()
        else:
            job.stop()

    @with_jobs
    @rule(age=ages)
    def find_by_id(self, age):
        expected = self._job(age)
        expected.job = self.fleet.job(expected.job.id)
        with pytest.raises(ef.JobNotFoundError):
            self.fleet.job(expected.job.id[:-1])

    @rule(name=names, action=actions, keep_last=st.none() | numbers)
    def publish(self, name, action, keep_last):
        self.last_numbers[name] += 1
        self.models[name][self.last_numbers[name]] = action
        number = self.fleet.publish(name, LINEAR, constant(action), keep_last=keep_last)
        assert number == self.last_numbers[name]
        if keep_last:
            self._keep_last(name, keep_last)

    @rule(name=names, number=numbers)
    def delete(self, name, number):
        if self.models[name].pop(number, None) is None and number not in self.pruned[name]:
            with pytest.raises(ef.ModelNotFoundError):
                self.fleet.models.delete(f"{name}@{number}")
        else:
            self.fleet.models.delete(f"{name}@{number}")
            self.pruned[name] = self.pruned[name] - {number} if self.models[name] else set()

    @rule(name=names, keep_last=numbers | st.just(0))
    def prune(self, name, keep_last):
        if self.models[name]:
            deleted = self.fleet.models.prune(name, keep_last=keep_last)
            assert deleted == self._keep_last(name, keep_last)
        else:
            with pytest.raises(ef.ModelNotFoundError):
                self.fleet.models.prune(name, keep_last=keep_last)

    @invariant()
    def each_job_has_its_state(self):
        for expected in self.jobs:
            assert expected.job.status().state == expected.state
            assert expected.job.done() == (expected.state != "queued")

    @invariant()
    def jobs_are_listed_with_the_unfinished_first(self):
        listed, queued = self.fleet.jobs(limit=500), [e.job.id for e in reversed(self._queued())]
        assert [status.id for status in listed[: len(queued)]] == queued
        assert Counter((s.id, s.state) for s in listed) == Counter(
            (e.job.id, e.state) for e in self.jobs
        )
        assert [s.id for s in self.fleet.jobs(limit=2)] == [s.id for s in listed[:2]]
        assert sum(pool.jobs for pool in self.fleet.status().pools) == len(queued)

    @invariant()
    def models_have_their_versions(self):
        models = self.fleet.models
        assert models.names() == [name for name in NAMES if self.models[name]]
        for name in models.names():
            found = [
                (v.version, models.fetch(v.reference).weights[1]) for v in models.versions(name)
            ]
            assert found == list(self.models[name].items())

    @invariant()
    def versions_have_the_scores_of_their_jobs(self):
        models = self.fleet.models
        for name in models.names():
            scored = [
                expected
                for number in sorted({*self.models[name], *self.pruned[name]})
                for expected in self.jobs
                if (expected.version, expected.state) == ((name, number), "done")
                and not expected.fails
            ]
            scores = models.scores(name)
            assert [score.job_id for score in scores] == [e.job.id for e in scored]
            for score, expected in zip(scores, scored, strict=True):
                assert score.summary.mean == pytest.approx(expected.job.result().fitness[0])
            for conditions in {expected.conditions for expected in scored}:
                by_size = sorted(scored, key=lambda e: (e.version, e.episodes))
                points = {e.version: e.job.id for e in by_size if e.conditions == conditions}
                curve = models.curve(name, conditions)
                assert [score.job_id for score in curve] == list(points.values())
                if stored := [score for score in curve if score.version in self.models[name]]:
                    assert models.best(name, conditions) == max(
                        stored, key=lambda s: s.summary.mean
                    )

    def _expect(self, source, options, call):
        """None for a version that does not exist, once `call` has refused it."""
        if isinstance(source, list):
            return Expected(source, None, options | {"supersede": False})  # It needs a version.
        name, number = source
        number = number or max(self.models[name], default=None)
        if number in self.models[name]:
            return Expected([self.models[name][number]], (name, number), options)
        with pytest.raises(ef.ModelNotFoundError):
            call(ENV, *_arguments(source), **options)
        return None

    def _submit(self, source, options):
        if new := self._expect(source, options, self.fleet.submit):
            new.job = self.fleet.submit(ENV, *_arguments(source), **new.options)
            for old in self._queued() if new.options["supersede"] else ():
                is_rival = old.version and old.version[0] == new.version[0]
                if is_rival and old.version < new.version and old.conditions == new.conditions:
                    old.state = "cancelled"
            self.jobs.append(new)
        return new

    def _settle(self):
        for expected in [] if self.is_blocked else self._queued():
            expected.state = "done"
            self._check_result(expected, lambda job=expected.job: job.result(timeout=60))

    def _check_result(self, expected, fetch):
        errors = {"queued": ef.ResultTimeoutError, "cancelled": ef.JobCancelledError}
        failure_fitness = expected.options.get("failure_fitness")
        if expected.state in errors:
            with pytest.raises(errors[expected.state]):
                fetch()
            return
        if expected.fails and failure_fitness is None:
            with pytest.raises(ef.EvaluationError) as raised:
                fetch()
            result = raised.value.result
        else:
            result = fetch()
        # An open-ended job's first result fixes how many episodes it has.
        expected.episodes = expected.episodes or len(result.seeds[0])
        seeds = np.array(expected.seeds or episode_seeds(1, np.arange(expected.episodes)))
        returns = np.add.outer(
            expected.actions, np.where(seeds == FAILING_SEED, np.nan, seeds % 10)
        )
        fitness = np.nan_to_num(returns.mean(axis=1), nan=failure_fitness or np.nan)
        np.testing.assert_array_equal(result.returns, returns)
        np.testing.assert_allclose(result.fitness, fitness)
        assert (result.seeds == seeds).all()
        assert len(result.failures) == np.isnan(returns).sum()
        assert result.model == ("{}@{}".format(*expected.version) if expected.version else "")

    def _job(self, age):
        return self.jobs[-1 - age % len(self.jobs)]

    def _queued(self):
        return [expected for expected in self.jobs if expected.state == "queued"]

    def _keep_last(self, name, count):
        deleted = sorted(self.models[name], reverse=True)[count:]
        for number in deleted:
            del self.models[name][number]
        self.pruned[name] = self.pruned[name] | {*deleted} if count else set()
        return sorted(deleted)


def _arguments(source):
    if isinstance(source, list):
        return LINEAR, constant(*source)
    name, number = source
    return (f"{name}@{number or 'latest'}",)


TestClient = Client.TestCase
# Shrinking a failure would outlast the time limit, which would then hide the failure.
TestClient.settings = settings(max_examples=40, stateful_step_count=30, phases=[Phase.generate])
