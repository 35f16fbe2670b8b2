"""Small experiments, and what their folders hold."""

import json

import evalfleet as ef

OPTIMISERS = {
    "cma-es": {"optimiser": {"type": "cma-es", "population": 32}},
    "es": {
        "optimiser": {"type": "es", "population": 32, "learning_rate": 0.1},
        "scoring": {"episodes": 4, "normalize_observations": True},
    },
    "mu+lambda": {"optimiser": {"type": "mu+lambda", "parents": 8, "children": 32}},
    "ga": {"optimiser": {"type": "ga", "population": 32}},
    "race": {
        "optimiser": {"type": "mu+lambda", "parents": 8, "children": 32},
        "scoring": {"type": "race", "best": 8, "episodes": 16},
    },
}
# Its state holds environments and memories.
DUELS = {
    "env": "training/Duel-v0",
    "generations": 4,
    "policy": {"type": "gru", "hidden": 2},
    "optimiser": {"type": "ga", "population": 4},
    "scoring": {
        "agents": ["left", "right"],
        "steps": 4,
        "transfer": ["environment", "memory", "fitness"],
    },
    "test_episodes": 2,
}


def config(optimiser="cma-es", **changes):
    usual = {"env": "CartPole-v1", "generations": 4, "policy": {"type": "mlp"}}
    return usual | {"scoring": {"episodes": 4}} | OPTIMISERS[optimiser] | changes


def log_of(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


def outcome(folder):
    """All of a run that its timing does not affect."""
    models = {}
    for path in folder.rglob("*.safetensors"):
        policy, weights, metadata = ef.load_model(path)
        models[path.name] = policy, weights.tobytes(), metadata
    return {
        "files": sorted(str(path.relative_to(folder)) for path in folder.rglob("*")),
        "log": [line | {"seconds": None} for line in log_of(folder)],
        "models": models,
        "test": json.loads((folder / "test.json").read_text()),
    }


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
