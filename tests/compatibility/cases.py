"""What `write.py` stored in each format, and how both it and the tests read that back."""

import json
from pathlib import Path

from click.testing import CliRunner

import evalfleet as ef
from evalfleet.cli import main
from tests.compatibility import jobs
from tests.compatibility.documents import plain
from tests.compatibility.envs import ENVS, PAIR, PIXELS, WALK
from tests.compatibility.jobs import PENDULUM, Job

MODELS = {name: Job(WALK, policy) for name, policy in jobs.POLICIES.items()} | {
    "fixed-spread": Job(PENDULUM, jobs.FIXED_SPREAD),
    "team": Job(PAIR, jobs.TEAM),
    "cnn": Job(PIXELS, jobs.CNN),
    "module": Job(WALK, jobs.MODULE),
}
METADATA = {"step": 2_000, "note": "café", "nested": {"rates": [0.5, None, True]}}

_USUAL = {"env": WALK, "policy": {"type": "mlp"}, "generations": 4, "checkpoint_every": 2}
_USUAL |= {"hall_of_fame": 2, "test_episodes": 2}
_CARRIED = {"steps": 3, "transfer": ["environment", "memory", "fitness"]}
_GA = {"optimiser": {"type": "ga", "population": 4}, "policy": {"type": "gru", "hidden": 2}}
_MU_LAMBDA = {"optimiser": {"type": "mu+lambda", "parents": 2, "children": 4}}
RUNS = {
    name: _USUAL | config
    for name, config in {
        "cma-es": {"optimiser": {"type": "cma-es", "population": 16}},
        "es": {
            "optimiser": {"type": "es", "population": 8},
            "scoring": {"episodes": 2, "normalize_observations": True},
        },
        "mu-lambda": _MU_LAMBDA,
        "race": _MU_LAMBDA | {"scoring": {"type": "race", "best": 2, "episodes": 8}},
        "ga": _GA | {"env": PENDULUM, "scoring": _CARRIED, "options": {"max_steps": 10}},
        "ga-of-two": _GA | {"env": PAIR, "scoring": _CARRIED | {"agents": ["left", "right"]}},
        "finished": _MU_LAMBDA | {"policy": {"type": "ctrnn", "neurons": 2}},
    }.items()
}

COMMANDS = {
    "compiled": [
        *("evaluate", "fixed-spread.safetensors", "--env", PENDULUM, "--engine", "compiled"),
        *("--episodes", "5", "--seed", "3", "--max-steps", "10", "--env-kwargs", '{"g": 3.0}'),
        *("--actions", "sampled", "--epsilon", "0.1"),
    ],
    "info": [
        *("evaluate", "normalized.safetensors", "--env", WALK, "--steps", "30"),
        *("--info", "cost=sum", "--info", "is_success", "--confidence", "0.9"),
    ],
    "compare": ["compare", "gru.safetensors", "elman.safetensors", "--env", WALK],
}


def outcome_of_run(folder):
    """All of a finished run that timing does not affect."""
    log = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
    files = sorted(folder.rglob("*.safetensors"))
    return {
        "log": [line | {"seconds": None} for line in log],
        "test": json.loads((folder / "test.json").read_text()),
        "models": {file.name: plain(ef.load_model(file)[1:]) for file in files},
    }


def printed(*arguments):
    """What a command prints, without the current folder's path."""
    done = CliRunner().invoke(main, [*arguments, "--workers", "1", "--env-module", ENVS])
    assert done.exit_code == 0, done.output
    return done.stdout.replace(f"{Path.cwd()}/", "")


def ending(job):
    """A job's result or error, as the client sees it."""
    try:
        return {"result": plain(job.result(timeout=120))}
    except ef.EvaluationError as error:
        return {"error": type(error).__name__, "result": plain(error.result)}
    except (ef.InvalidJobError, ef.JobCancelledError, ef.DeadlineExceededError) as error:
        return {"error": type(error).__name__}


def published(fleet):
    """Every model's versions and scores, as the client sees them."""
    return {
        name: {
            "versions": [
                plain(fleet.models.fetch(version.reference))
                for version in fleet.models.versions(name)
            ],
            "scores": plain(fleet.models.scores(name)),
        }
        for name in fleet.models.names()
    }
