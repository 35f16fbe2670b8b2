"""Software that goes, or changes on disk, while a job runs on it."""

import os
import signal
from unittest.mock import Mock

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.client import racing
from evalfleet.client.request import Call
from evalfleet.wire import results
from tests.fleet import versions
from tests.support.stage import STAGED
from tests.support.waiting import eventually


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Where this process's workers find the module."""
    versions.write(folder := tmp_path / "pays-10", 10)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return folder


def test_a_job_begins_again_when_the_last_evaluator_of_its_software_goes(cluster, stage):
    scheduler = cluster.add_scheduler(*STAGED)
    first = versions.add_evaluator(cluster, 10, "", "--grace", 0)
    job = versions.submit_half_gated(cluster.connect(), stage)
    second = versions.add_evaluator(cluster, 20)
    first.terminate()
    eventually(lambda: "running again from its start" in job.status().message)
    stage.open()
    result = job.result(120)
    assert result.returns.tolist() == [[20] * 20]
    assert result.software == versions.software_of(second)
    assert (job.status().episodes_done, job.status().message) == (20, "")
    assert [event["cause"] for event in scheduler.logged("begins again")] == ["software_gone"]


@pytest.mark.parametrize("backend", ["local", "service"])
def test_a_module_is_edited_in_place_and_one_worker_is_replaced(backend, folder, stage, request):
    if backend == "local":
        fleet = ef.local(2, [versions.MODULE])
    else:
        cluster = request.getfixturevalue("cluster")
        cluster.add_scheduler(*STAGED)
        versions.add_evaluator(cluster, 10, workers=2)
        fleet = cluster.connect()
    with fleet:
        job = versions.submit_half_gated(fleet, stage)
        before = job.status().software
        versions.write(folder, 20)
        holder = dict(zip(stage.seeds(), stage.workers(), strict=True))[1000]
        os.kill(holder, signal.SIGKILL)
        eventually(lambda: fleet.status().evaluators[0].software != before)
        stage.open()
        (reward,) = set(job.result(120).returns[0])  # A copy on the old worker may have won.
        assert (job.result().software == before) == (reward == 10)
        later = fleet.evaluate("Paying-v0", ef.MLP(), np.zeros((200, 2)))
        assert set(later.fitness) == {20}
        assert later.software != before


def test_a_module_that_is_edited_before_its_first_import_counts_as_it_was_loaded(folder):
    (folder / "registers.py").write_text(
        "import gymnasium as g\ng.register('Late-v0', 'paying:Paying')"
    )
    with ef.local(1, ["registers"]) as fleet:
        before = fleet.status().evaluators[0].software
        versions.write(folder, 20)
        result = fleet.evaluate("Late-v0", ef.MLP(), [0, 0])
        assert result.fitness == 20
        assert result.software == fleet.status().evaluators[0].software != before


def result_on(software, candidates, seeds):
    table = np.ones((candidates, len(seeds)), np.int64)
    return ef.Result(
        **{"fitness": np.ones(candidates), "ok": np.ones(candidates, bool), "returns": table / 1},
        **{"lengths": table, "truncated": table == 0, "seeds": table * seeds},
        **{"engine": "gymnasium", "device": "cpu", "weights_digest": "", "software": software},
    )


def test_parts_of_a_result_from_two_runs_are_not_joined():
    parts = [next(results.encode_result(result_on(name, 1, [1]))) for name in ("a: 1", "b: 2")]
    with pytest.raises(ef.UnavailableError, match="began again"):
        results.decode_result(parts)


def test_a_race_begins_again_if_a_round_runs_on_other_software():
    rounds = []

    def evaluate(call):
        rounds.append(call.options["seeds"])
        return result_on("b: 2" if rounds[1:] else "a: 1", len(call.weights), rounds[-1])

    call = Call(
        "Any-v0",
        ef.MLP(),
        np.zeros((4, 2)),
        {"episodes": 64},
        Mock(env_modules=(), sends_ids=False),
    )
    assert racing.race(evaluate, call, 1, 0.95).software == "b: 2"
    assert rounds[2] == rounds[0] != rounds[1]
