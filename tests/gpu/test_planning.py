"""Tasks fill a GPU, where a launch takes about as long for one episode as for thousands."""

import pytest

from evalfleet.spec import planning
from evalfleet.spec.report import Outcomes, Report
from tests.spec.test_planning import job_of

WORKERS = 16


def sizes(job, engine, device):
    """Of its tasks, on a stand-in for which each takes 0.4 s."""
    planner, tasks, finished = planning.Planner(), [], 0
    while True:
        tasks += planner.plan(job, tasks[-1].stop if tasks else 0, len(tasks) - finished, WORKERS)
        if finished == len(tasks):
            return [len(task) for task in tasks]
        outcomes = Outcomes.blank(len(tasks[finished]))
        planner.learn(job, Report(outcomes, engine, seconds=0.4, device=device))
        finished += 1


@pytest.mark.parametrize("device", ["cuda", "cuda-0123456789ab"])
def test_cuda_rollouts_get_the_largest_tasks(device):
    assert {*sizes(job_of(65_536, 16, 81), "compiled", device)[2 * WORKERS : -1]} == {65_536}


def test_warp_is_tried_with_one_episode_and_then_gets_all_in_one_wave():
    assert sizes(job_of(8192, 1, 11_464, engine="warp"), "warp", "cuda") == [1, 8191]


def test_on_cpus_warp_is_shared_among_the_workers():
    assert max(sizes(job_of(8 * WORKERS, 1, engine="warp"), "warp", "cpu")) == 8


@pytest.mark.parametrize(("device", "batch"), [("cpu", 128), ("cuda", 512)])
def test_torch_gets_a_full_batch_for_each_worker(device, batch):
    assert sizes(job_of(10_000, 1), "torch", device)[2 * WORKERS] == batch


def test_a_wave_of_large_networks_is_bounded_by_its_bytes():
    most = max(sizes(job_of(1000, 1, 2**20), "compiled", "cuda"))
    assert most == planning.MOST_WAVE_WEIGHT_BYTES // 2**22
