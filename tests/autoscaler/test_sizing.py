import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalfleet.autoscaler import Pool, ScalingTimes
from evalfleet.autoscaler.sizing import Sizer
from evalfleet.spec.status import EvaluatorStatus, FleetStatus, PoolStatus

TARGET, COOLDOWN = 10, 60
LARGE = {"jobs": 1, "episodes": 10_000, "work_seconds": 160}


class Scene:
    """A Deployment that does as it is told, with two workers a pod, looked at once a second."""

    def __init__(self, pods=0, least=0, most=20):
        self.pods, self.now = pods, 0
        self.sizer = Sizer(Pool("cpu", "pool-cpu", 2, least, most), ScalingTimes(TARGET, COOLDOWN))

    def watch(self, seconds=1, busy=(), **backlog):
        """Gives each size that the pool had."""
        status = FleetStatus(
            evaluators=tuple(EvaluatorStatus(id=h, host=h, pools=("cpu",), tasks=1) for h in busy),
            pools=(PoolStatus(name="cpu", **backlog), PoolStatus(name="other", **LARGE)),
        )
        sizes = set()
        for _ in range(seconds):
            self.now += 1
            self.pods = self.sizer.pods(status, self.pods, self.now)
            sizes.add(self.pods)
        return sizes


@pytest.mark.parametrize(
    ("backlog", "pods"),
    [
        pytest.param({}, 0, id="no work"),
        pytest.param({"jobs": 1, "episodes": 1, "tasks_waiting": 1}, 1, id="one task"),
        pytest.param({"jobs": 1, "tasks_waiting": 1}, 1, id="a dry run"),
        pytest.param(LARGE, 8, id="a measured backlog"),
        pytest.param(LARGE | {"work_seconds": 161}, 9, id="a little more"),
        pytest.param(LARGE | {"work_seconds": 1e9}, 20, id="the most"),
        pytest.param(LARGE | {"episodes": 3}, 2, id="fewer episodes than workers"),
    ],
)
def test_a_pool_gets_the_pods_that_would_clear_its_backlog_in_the_target_time(backlog, pods):
    assert Scene().watch(**backlog) == {pods}


def test_a_running_task_keeps_its_pod_with_nothing_waiting():
    assert Scene().watch(10 * COOLDOWN, jobs=1, episodes=1, tasks_running=1) == {1}


def test_a_pool_goes_back_to_its_least_after_the_cooldown_and_not_before():
    for least in (0, 2):
        scene = Scene(least=least)
        scene.watch(**LARGE)
        assert scene.watch(COOLDOWN) == {8}
        assert scene.watch() == {least}


def test_a_pool_does_not_flap_between_generations():
    scene, sizes = Scene(), set()
    for _ in range(50):
        for left in range(160, 0, -16):
            sizes |= scene.watch(**LARGE | {"work_seconds": left})
        sizes |= scene.watch(20)
    assert sizes == {8}


def test_jobs_too_short_to_be_seen_keep_one_pod():
    scene = Scene(pods=1)
    assert set().union(*(scene.watch(5, episodes_done=n) for n in range(100))) == {1}


def test_totals_that_start_again_wake_nothing():
    scene = Scene()
    assert scene.watch(episodes_done=500) | scene.watch(episodes_done=0) == {0}


def test_a_pool_doubles_while_tasks_wait_behind_episodes_of_unknown_length():
    stuck = {"jobs": 1, "episodes": 100, "workers": 4, "tasks_running": 4, "tasks_waiting": 4}
    scene, busy = Scene(pods=2), ["pool-cpu-a", "pool-cpu-b"]
    assert scene.watch(100, busy, **stuck, wait_seconds=TARGET) == {2}
    assert scene.watch(100, busy, **stuck, wait_seconds=TARGET + 1) == {4}


def test_the_wait_for_a_first_pod_does_not_bring_a_second():
    scene, late = Scene(), {"jobs": 1, "episodes": 16, "tasks_waiting": 4, "wait_seconds": 90}
    assert scene.watch(90, **late) | scene.watch(TARGET, **late, workers=2) == {1}


def test_a_pool_whose_first_pod_cannot_start_does_not_grow():
    assert Scene().watch(100, jobs=9, episodes=900, tasks_waiting=18, wait_seconds=600) == {1}


def test_pods_that_each_hold_a_last_long_episode_all_stay():
    scene = Scene(pods=8)
    busy = ["pool-cpu-a", "pool-cpu-b", "pool-cpu-c", "a-workstation"]
    assert scene.watch(5 * COOLDOWN, busy, jobs=1, episodes=4, tasks_running=4) == {8, 3}


def test_pods_that_are_busy_only_now_and_then_go():
    scene = Scene(pods=8)
    for _ in range(COOLDOWN):
        scene.watch(busy=[f"pool-cpu-{n}" for n in range(scene.pods)], jobs=1, episodes=99)
        scene.watch()
    assert scene.pods == 1


def test_a_size_found_at_the_start_or_set_by_hand_gets_a_cooldown():
    scene = Scene(pods=5)
    for size in (5, 7):
        scene.pods = size
        assert scene.watch(COOLDOWN) == {size}
        assert scene.watch(2) == {size, 0}


def test_an_outage_does_not_count_as_idle_time():
    scene = Scene()
    scene.watch(**LARGE)
    scene.sizer.restart_cooldown()
    scene.now += 10 * COOLDOWN
    assert scene.watch(COOLDOWN) == {8}


@given(st.lists(st.tuples(st.integers(1, 2 * COOLDOWN), st.floats(0, 1000)), max_size=12))
def test_the_size_is_the_most_that_was_needed_within_the_cooldown(spells):
    scene, needs = Scene(), []
    for seconds, work in spells:
        backlog = LARGE | {"work_seconds": work}
        needs += list(Scene().watch(**backlog)) * seconds
        scene.watch(seconds, **backlog)
        assert scene.pods == max(needs[-COOLDOWN - 1 :])
