"""The `policy` section."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from evalfleet import CNN, CTRNN, GRU, LSTM, MLP, Chain, Elman, Mask, TorchModule, TrainedAgent
from evalfleet.evolve.config import sections
from evalfleet.evolve.config.sections import Section
from evalfleet.evolve.contender import is_code
from evalfleet.policies import Conv, Dense, MaxPool, Recurrent, Rescale
from evalfleet.policies.own import name_of
from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.policy import Policy

TYPES: dict[str, Callable[..., Policy]] = {
    "mlp": MLP,
    "ctrnn": CTRNN,
    "elman": Elman,
    "gru": GRU,
    "lstm": LSTM,
    "cnn": CNN,
    "module": TorchModule,
    "chain": Chain,
}
STAGES: dict[str, Callable[..., Any]] = {
    "dense": Dense,
    "recurrent": Recurrent,
    "conv": Conv,
    "max-pool": MaxPool,
    "rescale": Rescale,
    "ctrnn": CTRNN,
}
AS_OUTPUTS = "outputs"  # a recurrent policy's `hidden`, for as many as the environment has
_MASKS = ("v_mask", "w_mask", "t_mask")
_PYTHON = "python"  # The type that `config.json` gives to a policy that came as an object


def resolved(value: Any, name: str = "policy", types: Any = TYPES) -> Any:
    """A section with its defaults, or else the policy that stands in its place."""
    if isinstance(value, Policy) and types is TYPES:
        return value
    if isinstance(value, TrainedAgent):
        raise InvalidJobError(
            f"{name}: expected a trained agent as `start`, which gives the policy"
        )
    if callable(value):
        raise checks.invalid(name, "one that takes weights, such as an evalfleet.Custom", value)
    if sections.checked_object(name, value).get("type") == _PYTHON:
        raise InvalidJobError(f"{name}: expected it as an object again, or with --policy")
    section = sections.typed(name, value, types)
    if section["type"] == "ctrnn":
        for key in _MASKS:
            section[key] = sections.completed(f"{name}.{key}", value.get(key, {}), Mask)
    if isinstance(stages := section.get("stages"), list):
        section["stages"] = [
            resolved(s, f"{name}.stages[{k}]", STAGES) for k, s in enumerate(stages)
        ]
    return section


def build(section: Any, count_outputs: Callable[[], int], name: str = "policy") -> Any:
    if isinstance(section, Policy):
        return section
    arguments = sections.arguments(section)
    if section["type"] in ("elman", "gru", "lstm") and section["hidden"] == AS_OUTPUTS:
        arguments["hidden"] = count_outputs()
    for key in _MASKS:
        if key in arguments:
            with sections.within(f"{name}.{key}", arguments[key]):
                arguments[key] = Mask(**arguments[key])
    if isinstance(stages := arguments.get("stages"), list):
        arguments["stages"] = [
            build(stage, count_outputs, f"{name}.stages[{k}]") for k, stage in enumerate(stages)
        ]
    with sections.within(name, arguments):
        return (TYPES | STAGES)[section["type"]](**arguments)


def section_of(stage: Any) -> Section:
    kind = next(name for name, made in STAGES.items() if type(stage) is made)
    return {"type": kind} | asdict(stage)


def described(policy: Policy) -> Section:
    """Enough to tell most other policies from it when a run resumes. Code goes by its name."""
    if not is_code(policy):
        return {"type": _PYTHON, "description": repr(policy)}
    leaves: list[Any] = policy.leaves()
    names = (
        f"{name_of(getattr(one, 'build', one))}({getattr(one, 'num_params', '')})" for one in leaves
    )
    return {"type": _PYTHON, "description": ", ".join(names)}
