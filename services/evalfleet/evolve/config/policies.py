"""The `policy` section."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from evalfleet import CNN, CTRNN, GRU, LSTM, MLP, Elman, Mask, TorchModule
from evalfleet.evolve.config import sections
from evalfleet.evolve.config.sections import Section
from evalfleet.spec.policy import Policy

TYPES: dict[str, Callable[..., Policy]] = {
    "mlp": MLP,
    "ctrnn": CTRNN,
    "elman": Elman,
    "gru": GRU,
    "lstm": LSTM,
    "cnn": CNN,
    "module": TorchModule,
}
AS_OUTPUTS = "outputs"  # a recurrent policy's `hidden`, for as many as the environment has
_MASKS = ("v_mask", "w_mask", "t_mask")


def resolved(value: Any) -> Section:
    section = sections.typed("policy", value, TYPES)
    if section["type"] == "ctrnn":
        for key in _MASKS:
            section[key] = sections.completed(f"policy.{key}", value.get(key, {}), Mask)
    return section


def build(section: Section, count_outputs: Callable[[], int]) -> Policy:
    arguments = sections.arguments(section)
    if section["type"] in ("elman", "gru", "lstm") and section["hidden"] == AS_OUTPUTS:
        arguments["hidden"] = count_outputs()
    for key in _MASKS:
        if key in arguments:
            with sections.within(f"policy.{key}", arguments[key]):
                arguments[key] = Mask(**arguments[key])
    with sections.within("policy", arguments):
        return TYPES[section["type"]](**arguments)


def section_of(policy: CTRNN) -> Section:
    return {"type": "ctrnn"} | asdict(policy)
