"""A rolling upgrade from commit 5702443, with jobs in flight.

The two releases' evaluators pay different rewards, so a result shows which of them scored it.
"""

import numpy as np
import pytest

import evalfleet as ef
from tests.compatibility import released
from tests.fleet import versions
from tests.support.stage import STAGED, Stage
from tests.support.waiting import eventually

OLD, NEW = 10, 20
CLIPPED = {"wrappers": [("ClipReward", {"max_reward": 3})]}


class Upgrade:
    """A fleet of the old release, with a job on a published version that is nearly done."""

    def __init__(self, cluster, services):
        self.cluster, self.stage = cluster, Stage(cluster.folder / "stage")
        versions.write(folder := cluster.folder / "old", OLD)
        old = released.variables(services, folder)
        self.old_scheduler = cluster.add_scheduler(*STAGED, "--lease", 3, variables=old)
        self.new_scheduler = cluster.add_scheduler(*STAGED, "--lease", 3, wait=False)
        self.new_scheduler.kill()
        flags = "--env-module", versions.MODULE, "--grace", 0
        self.old_evaluator = cluster.add_evaluator(*flags, workers=2, variables=old)
        self.fleet = cluster.connect()
        self.fleet.publish("payer", ef.MLP(), np.zeros(2))
        self.finished = self.fleet.submit("Paying-v0", "payer@1", episodes=3)
        self.score = eventually(lambda: self.fleet.models.curve("payer"))
        self.in_flight = versions.submit_half_gated(self.fleet, self.stage)

    def add_new_evaluator(self):
        self.new_software = versions.software_of(
            versions.add_evaluator(self.cluster, NEW, workers=2)
        )

    def assert_jobs_do_not_mix(self):
        options = {"env_kwargs": {"seconds": 0.002}}
        jobs = [
            self.fleet.submit("Paying-v0", ef.MLP(), np.zeros((100, 2)), **options)
            for _ in range(3)
        ]
        for result in (job.result(120) for job in jobs):
            (reward,) = set(result.fitness)
            assert result.device == "cpu"
            assert result.software[:12] == {OLD: "", NEW: self.new_software[:12]}[reward]

    def wrapped_job(self):
        return self.fleet.evaluate("Paying-v0", ef.MLP(), np.zeros((50, 2)), **CLIPPED)

    def assert_finished_whole(self):
        self.stage.open()
        assert self.in_flight.result(120).returns.tolist() == [[NEW] * 20]
        assert self.in_flight.result().software[:12] == self.new_software[:12]
        assert self.finished.result(120).returns.tolist() == [[OLD] * 3]
        assert self.fleet.models.curve("payer") == self.score
        assert self.fleet.evaluate("Paying-v0", "payer@1").fitness == NEW
        assert set(self.wrapped_job().fitness) == {3}
        for process in (*self.cluster.schedulers, *self.cluster.evaluators[1:]):
            assert not [event for event in process.events() if event["level"] == "error"]


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    return released.unpack(tmp_path_factory.mktemp("released"))


@pytest.fixture
def upgrade(cluster, services):
    return Upgrade(cluster, services)


def test_schedulers_first(upgrade):
    upgrade.new_scheduler.start()
    upgrade.old_scheduler.terminate()
    with pytest.raises(ef.InvalidJobError, match="wrappers: the pool's evaluator is of an earlier"):
        upgrade.wrapped_job()
    upgrade.add_new_evaluator()
    upgrade.assert_jobs_do_not_mix()
    assert set(upgrade.wrapped_job().fitness) == {3}
    assert (upgrade.in_flight.status().state, upgrade.in_flight.status().software) == (
        "running",
        "",
    )
    upgrade.old_evaluator.terminate()
    upgrade.assert_finished_whole()


def test_evaluators_first(upgrade):
    upgrade.add_new_evaluator()
    upgrade.assert_jobs_do_not_mix()
    with (
        ef.connect(upgrade.old_scheduler.address) as only_old,
        pytest.raises(ef.InvalidJobError, match="wrappers: the scheduler is of an earlier"),
    ):
        only_old.evaluate("Paying-v0", "payer@1", **CLIPPED)
    upgrade.old_evaluator.terminate()
    eventually(lambda: upgrade.new_software[:12] in upgrade.in_flight.status().device)
    upgrade.new_scheduler.start()
    assert set(upgrade.wrapped_job().fitness) == {3}
    upgrade.old_scheduler.terminate()
    upgrade.assert_finished_whole()


def test_a_job_that_the_old_release_has_begun_finishes_there_beside_the_new(upgrade):
    upgrade.new_scheduler.start()
    upgrade.add_new_evaluator()
    upgrade.assert_jobs_do_not_mix()
    upgrade.stage.open()
    assert upgrade.in_flight.result(120).returns.tolist() == [[OLD] * 20]


def test_a_job_moves_between_two_new_softwares_under_an_old_scheduler(cluster, services):
    cluster.add_scheduler(*STAGED, "--lease", 2, variables=released.variables(services))
    first, stage = (
        versions.add_evaluator(cluster, 10, "", "--grace", 0),
        Stage(cluster.folder / "s"),
    )
    job = versions.submit_half_gated(cluster.connect(), stage)
    first.terminate()
    stage.open()
    versions.add_evaluator(cluster, 20)
    assert job.result(120).returns.tolist() == [[20] * 20]
