"""Writes the fixtures with whichever evalfleet is imported, into a folder that does not exist yet.

git worktree add OLD_CHECKOUT 5702443
PYTHONPATH=OLD_CHECKOUT/services python -m tests.compatibility.write FOLDER
"""

import contextlib
import json
import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import evalfleet as ef
from evalfleet import evolve
from tests.compatibility import cases, documents, redis_contents
from tests.compatibility.envs import ENVS, FAILING_SEED, HANG, HANGING_SEED, WALK
from tests.compatibility.jobs import JOBS, MLP, OBSERVATIONS, WALK_INFO, Job
from tests.support.cluster import ROOT, Cluster
from tests.support.waiting import eventually

FINISHED = [
    *("compiled/observations", "compiled/budget", "compiled/population", "torch/module"),
    *(f"gymnasium/{name}" for name in ("info", "team", "team-info", "failures", "stint")),
    *(f"gymnasium/{name}" for name in ("resume", "resume-team")),
]
QUEUED = [
    *("compiled/sampled-reals", "compiled/budget", "compiled/population"),
    *(f"gymnasium/{name}" for name in ("info", "team", "failures", "resume", "resume-team")),
]
HALF_DONE = Job(WALK, MLP, {"seeds": [*range(12), HANGING_SEED], "info": WALK_INFO} | OBSERVATIONS)


def write_models(fleet, folder):
    folder.mkdir()
    results = {}
    for name, job in cases.MODELS.items():
        row = job.weights(fleet)[0]
        ef.save_model(folder / f"{name}.safetensors", job.policy, row, cases.METADATA)
        results[name] = fleet.evaluate(job.env, job.policy, row, max_steps=10).weights_digest
    documents.write(folder / "digests.json", results)


def write_printed(models, folder):
    with contextlib.chdir(models):
        for name, arguments in cases.COMMANDS.items():
            document = json.loads(cases.printed(*arguments, "--json"))
            documents.write(folder / f"{name}.json", document)


def write_runs(fleet, folder, scratch):
    def interrupt(line):
        if line.generation == 3:  # The log is then one line ahead of the checkpoint.
            raise KeyboardInterrupt

    outcomes = {}
    for name, config in cases.RUNS.items():
        first = config | {"generations": 2} if name == "finished" else config
        with contextlib.suppress(KeyboardInterrupt):
            evolve.run(fleet, evolve.Experiment(first), folder / name, interrupt)
        (folder / name / "fitness.png").unlink(missing_ok=True)  # It is large, and never read.
        shutil.copytree(folder / name, scratch / name)
        evolve.run(fleet, evolve.Experiment(config), scratch / name)
        outcomes[name] = cases.outcome_of_run(scratch / name)
    documents.write(folder / "outcomes.json", outcomes)


def write_redis(local, folder, scratch):
    source = os.pathsep.join([str(Path(ef.__file__).parents[1]), str(ROOT)])
    variables = {"PYTHONPATH": source, HANG: "1"}
    with Cluster(scratch) as cluster:
        scheduler = cluster.add_scheduler(variables=variables)
        evaluator = cluster.add_evaluator("--env-module", ENVS, "--grace", 0, variables=variables)
        fleet = cluster.connect()
        _publish(fleet, local)
        finished = _finish_jobs(fleet, local)

        half_done = replace(HALF_DONE, candidates=1).arguments(local)
        unfinished = {"half-done": (job := fleet.submit(**half_done), half_done)}
        eventually(lambda: job.status().episodes_done)
        evaluator.terminate()
        for name in QUEUED:
            arguments = JOBS[name].arguments(local)
            unfinished[name] = fleet.submit(**arguments), arguments
        # Left to choose, a later release may take another engine for these.
        for name in ("gymnasium/resume", "gymnasium/stint-memory"):
            arguments = JOBS[name].arguments(local) | {"engine": "auto", "priority": "low"}
            unfinished[name.replace("gymnasium", "auto")] = fleet.submit(**arguments), arguments

        expected = {"models": cases.published(fleet)}
        expected |= {f"finished/{name}": seen for name, seen in finished.items()}
        for name, (job, arguments) in unfinished.items():
            assert not job.done()
            expected[f"unfinished/{name}"] = {"id": job.id} | cases.ending(
                local.submit(**arguments)
            )
        on_version = fleet.submit(WALK, "walker@latest", episodes=4)
        model = fleet.models.fetch("walker@latest")
        result = local.evaluate(WALK, model.policy, model.weights, episodes=4)
        expected["on-version"] = {"id": on_version.id, "result": replace(result, model="walker@3")}
        scheduler.terminate()
        documents.write(folder / "contents.json", redis_contents.dump(cluster.redis_client()))
        documents.write(folder / "expected.json", expected)


def _publish(fleet, local):
    row = Job(WALK, MLP).weights(local)[0]
    for step in (1, 2, 3, 4):
        fleet.publish("walker", MLP, step * row, metadata={"step": step})
        fleet.evaluate(WALK, "walker@latest", episodes=3)
    fleet.evaluate(WALK, "walker@1", max_steps=3, epsilon=0.5, env_kwargs={"noise": 1.0})
    eventually(lambda: len(fleet.models.scores("walker")) == 5)
    fleet.models.delete("walker@2")
    fleet.models.delete("walker@4")
    for job in cases.MODELS.values():
        fleet.publish("a/b: é", job.policy, job.weights(local)[0], metadata=cases.METADATA)


def _finish_jobs(fleet, local):
    usual = Job(WALK, MLP).arguments(local)
    jobs = {name: fleet.submit(**JOBS[name].arguments(local)) for name in FINISHED}
    for name in ("gymnasium/collect", "gymnasium/collect-steps"):
        before = {status.id for status in fleet.jobs()}
        JOBS[name].run(fleet)
        (jobs[name],) = (fleet.job(s.id) for s in fleet.jobs() if s.id not in before and s.steps)
    jobs["unscored"] = fleet.submit(**usual | {"episodes": None, "seeds": [1, FAILING_SEED]})
    jobs["invalid"] = fleet.submit(**usual | {"env": "Nowhere-v0"})
    jobs["overdue"] = fleet.submit(**usual, pool="unserved", deadline=0.1)
    jobs["cancelled"] = fleet.submit(**usual, pool="unserved")
    jobs["cancelled"].cancel()
    return {
        name: cases.ending(job) | {"id": job.id, "status": job.status()}
        for name, job in jobs.items()
    }


def main(folder):
    folder.mkdir()
    with ef.local(1, [ENVS]) as fleet, tempfile.TemporaryDirectory() as scratch:
        documents.write(folder / "results.json", {n: job.run(fleet) for n, job in JOBS.items()})
        write_models(fleet, folder / "models")
        write_printed(folder / "models", folder / "printed")
        write_runs(fleet, folder / "evolved", Path(scratch))
        write_redis(fleet, folder / "redis", Path(scratch))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
