"""Readers, operators, shared models, code, and what the audit log says of them."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

import evalfleet as ef
from evalfleet.cli import main
from evalfleet.spec.report import Rejection
from evalfleet.workers import WorkerConfig, process_worker
from evalfleet.workers.worker import Newest
from tests.support import stock
from tests.support.stage import HALF, LINEAR, PACED, Stage, paced, scores
from tests.support.waiting import eventually


def test_teams_have_models_of_the_same_name_and_jobs_of_the_same_request(lab):
    vision, robots = lab.connect("vision"), lab.connect("robots")
    assert vision.publish("same", LINEAR, HALF) == robots.publish("same", LINEAR, HALF / 2) == 1
    fitness = [one.evaluate(PACED, "same@latest", seeds=[1]).fitness[0] for one in (vision, robots)]
    assert fitness == [1.5, 1.25]
    assert [score.summary.mean for score in robots.models.scores("same")] == [1.25]
    with stock.Stock(lab.cluster.address) as client:
        ids = {
            client.jobs.SubmitJob(stock.submission("once"), metadata=[header]).job.id
            for name in ("vision", "robots", "robots")
            for header in [("authorization", f"Bearer s3cret-{name}")]
        }
    assert len(ids) == 2


def test_a_name_stays_text_in_ids_keys_and_listings(lab):
    fleet = lab.connect("odd")
    job = paced(fleet)
    assert [one.result().returns.tolist() for one in ef.as_completed([job], 120)] == [scores([1])]
    assert [one.id for one in fleet.jobs()] == [job.id]
    assert {one.tenant for one in (*fleet.usage(), *fleet.history())} == {"Größe: 1%."}


def test_a_reader_sees_its_teams_work_and_changes_nothing(lab):
    job, reader = paced(lab.connect("vision")), lab.connect("vision-reader")
    assert reader.job(job.id).result(120).returns.tolist() == scores([1])
    with pytest.raises(ef.AccessDeniedError, match="the token is read-only"):
        paced(reader)


def test_an_operator_sees_and_ends_any_teams_work(lab):
    robots, operator = lab.connect("robots"), lab.connect("operator")
    job = paced(robots, pool="misspelt")
    robots.publish("left-behind", LINEAR, HALF)
    assert job.id in [one.id for one in operator.jobs()]
    assert "misspelt" in [pool.name for pool in operator.status().pools]
    assert "@robots/left-behind" in operator.models.names()
    assert operator.job(job.id).cancel()
    operator.models.prune("@robots/left-behind", keep_last=0)
    assert "left-behind" not in robots.models.names()
    (line,) = [line for line in lab.audited("job cancelled") if line["job"] == job.id]
    assert (line["tenant"], line["who"]) == ("admin", "olga")


def test_a_shared_model_can_be_read_and_scored_until_the_sharing_ends(lab):
    vision, robots, name = lab.connect("vision"), lab.connect("robots"), "@vision/walker/v2"
    vision.publish("walker/v2", LINEAR, HALF)
    vision.evaluate(PACED, "walker/v2@1", seeds=[1])
    vision.models.share("walker/v2", ["robots"])
    assert vision.models.shared_with("walker/v2") == ["robots"]
    assert name in robots.models.names()
    assert name not in lab.connect("odd").models.names()
    np.testing.assert_array_equal(robots.models.fetch(f"{name}@latest").weights, HALF)
    result = robots.evaluate(PACED, f"{name}@latest", seeds=[7])
    assert (result.model, result.fitness[0]) == (f"{name}@1", 7.5)
    assert [(one.name, one.summary.mean) for one in robots.models.scores(name)] == [(name, 1.5)]
    flags = "--env", PACED, "--connect", lab.cluster.address, "--token", "s3cret-robots"
    assert f"{name}@1" in CliRunner().invoke(main, ["evaluate", f"{name}@1", *flags]).stdout
    for change in (
        lambda: robots.models.delete(f"{name}@1"),
        lambda: robots.models.share(name, []),
    ):
        with pytest.raises(ef.AccessDeniedError, match="shared only for reading"):
            change()
    with pytest.raises(ef.InvalidJobError, match=r"tenants: expected names of tenants.*'robot'"):
        vision.models.share("walker/v2", ["robot"])
    vision.models.share("walker/v2", [])
    with pytest.raises(ef.ModelNotFoundError):
        robots.models.versions(name)


def test_a_name_that_is_used_again_is_not_shared(lab):
    vision, odd = lab.connect("vision"), lab.connect("odd")
    vision.publish("brief", LINEAR, HALF)
    vision.models.share("brief", ["*"])
    assert odd.models.versions("@vision/brief")
    vision.models.prune("brief", keep_last=0)
    vision.publish("brief", LINEAR, HALF)
    with pytest.raises(ef.ModelNotFoundError):
        odd.models.versions("@vision/brief")


def test_a_job_supersedes_none_of_another_team(lab):
    vision, robots = lab.connect("vision"), lab.connect("robots")
    for fleet in (vision, robots, robots):
        fleet.publish("racer", LINEAR, HALF)
    old = vision.submit(PACED, "racer@1", pool="nowhere")
    robots.submit(PACED, "racer@2", pool="nowhere", supersede=True).cancel()
    assert old.status().state == "queued"
    old.cancel()


def test_code_is_a_right_of_a_tenant(lab):
    with pytest.raises(ef.AccessDeniedError, match=r"may not send code.*allow_code"):
        lab.connect("odd").evaluate(PACED, lambda _: np.float32([0.5]))


def test_a_process_that_has_run_a_teams_code_serves_no_other(lab, tmp_path):
    def note_process(_):
        with (tmp_path / "pids").open("a") as file:
            print(os.getpid(), file=file)
        return np.float32([0.5])

    def processes(name):
        (tmp_path / "pids").write_text("")
        lab.connect(name).evaluate(PACED, note_process, seeds=[1])
        return set(map(int, (tmp_path / "pids").read_text().split()))

    vision, robots = processes("vision"), processes("robots")
    (stage := Stage(tmp_path / "stage")).open()
    stage.submit(lab.connect("odd"), seeds=range(8)).result(120)
    assert all([vision, robots, others := set(stage.workers())])
    assert len(vision | robots | others) == len(vision) + len(robots) + len(others)


def test_the_audit_log_has_changes_and_refusals_and_no_secret(lab):
    vision, robots = lab.connect("vision"), lab.connect("robots")
    job = paced(vision)
    vision.publish("audited", LINEAR, HALF)
    for refused in (lambda: robots.job(job.id), lab.connect("nobody").status):
        with pytest.raises(ef.EvalfleetError):
            refused()
    assert lab.audited("job accepted")[-1]["job"] == job.id
    published = lab.audited("version published")[-1]
    assert [published[key] for key in ("tenant", "who", "model")] == [
        "vision",
        "tokens[0]",
        "audited@1",
    ]
    other_team, stranger = lab.audited("call refused")[-2:]
    assert (other_team["tenant"], other_team["method"]) == ("robots", "GetJob")
    assert (stranger["method"], stranger["peer"][:14]) == ("GetStatus", "ipv4:127.0.0.1")
    assert "s3cret" not in lab.cluster.schedulers[0].log.read_text()


def test_a_token_is_rotated_with_no_restart_and_a_broken_edit_changes_nothing(lab):
    def is_accepted(name):
        try:
            return bool(lab.connect(name).status())
        except ef.AccessDeniedError:
            return False

    lab.teams["guests"] = {"tokens": ["s3cret-old"]}
    lab.save()
    eventually(lambda: is_accepted("old"))
    job = paced(lab.connect("old"), pool="nowhere")
    lab.file.write_text('{"guests": {"tokens": ["s3cret-new" "s3cret-old"]}}')
    (complaint,) = eventually(lambda: lab.cluster.schedulers[0].logged("last good file"))
    assert "line 1, column 37" in complaint["message"]
    looping = lab.connect("old")
    for _ in range(3):  # This leaves a stream open.
        looping.evaluate(PACED, LINEAR, HALF)
    lab.teams["guests"] = {"tokens": ["s3cret-new"]}
    lab.save()
    eventually(lambda: is_accepted("new"))
    with pytest.raises(ef.AccessDeniedError):
        looping.evaluate(PACED, LINEAR, HALF)
    assert lab.audited("call refused")[-1]["method"].startswith("SubmitJob")
    assert lab.connect("new").job(job.id).cancel()
    assert "s3cret" not in lab.cluster.schedulers[0].log.read_text()


def test_a_worker_keeps_a_process_for_each_of_several_teams_with_code(monkeypatch):
    class Child(SimpleNamespace):
        def __init__(self, config, has_modules, on_measure):
            super().__init__(tenants=set(), software="", is_over_budget=lambda: on_measure(1))
            self.start = self.exit_status = self.end = lambda *_, **__: None
            self.resident, self.run = lambda: 1, lambda *_: Rejection("")
            started.append(self)

    started = []
    monkeypatch.setattr(process_worker, "Child", Child)
    worker = process_worker.ProcessWorker(WorkerConfig.of(1), Newest())
    for tenant in "pabcd" * 3:
        setup = SimpleNamespace(env_modules=None, code=tenant != "p")
        worker.run(SimpleNamespace(setup=setup, reloads=0, tenant=tenant), lambda: True)
    assert [child.tenants for child in started] == [{tenant} for tenant in "pabcd"]
