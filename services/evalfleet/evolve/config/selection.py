"""What NeuroEvolution-CTRNN selects for besides fitness: novelty, and few steps."""

from evalfleet.evolve.config.translation import Keys, Translation
from evalfleet.spec import checks, limits

_NOVELTY = {
    "weight": "novelty_weight",
    "distance": "distance",
    "neighbours": "novelty_nearest_k",
    "archive": "max_recorded_behaviors",
    "additions": "recorded_behaviors_per_generation",
}
_SOURCE, _INTERVAL, _LENGTH = "behavior_source", "behavioral_interval", "behavioral_max_length"


def translate(top: Keys, search: Keys, runner: Keys, ours: Translation) -> None:
    if search.values.get("efficiency_weight", 0) != 0:
        ours.copy("scoring.efficiency_weight", search, "efficiency_weight")
    given = [
        one for keys in dict.fromkeys([top, search, runner]) if (one := keys.optional("novelty"))
    ]
    for novelty in given:
        novelty.allow((*_NOVELTY.values(), _SOURCE, _INTERVAL, _LENGTH))
        if novelty.values != given[0].values:
            raise checks.invalid(novelty.name, f"the same as {given[0].name}", novelty.values)
        if novelty.take("novelty_weight") != 0:
            _behaviour(novelty, ours)
            for name, key in _NOVELTY.items():
                ours.copy(f"scoring.novelty.{name}", novelty, key)
            ours.put("scoring.novelty.replay", True)
            if ours.config["optimiser"]["type"] == "mu+lambda":
                ours.put("scoring.novelty.among", ours.config["optimiser"]["parents"])


def _behaviour(novelty: Keys, ours: Translation) -> None:
    source = novelty.choice(_SOURCE, ("action", "observation", "state", "brain"))
    if source == "brain":
        ours.lacks(novelty.path(_SOURCE), "the state of the brain as a behaviour")
        source = "action"
    ours.put("scoring.behaviour", {"source": source})
    if source == "state":
        ours.put("scoring.behaviour", {"source": "info", "names": ["state"]})
        ours.wrap("StateInInfo")
        ours.notes.append("Outside MuJoCo and Atari, the observation stands for the state.")
    field = novelty.path(_INTERVAL)
    if checks.integer(field, novelty.take(_INTERVAL), -limits.STEPS, limits.STEPS) >= 0:
        ours.copy("scoring.behaviour.interval", novelty, _INTERVAL)
        ours.copy("scoring.behaviour.length", novelty, _LENGTH)
