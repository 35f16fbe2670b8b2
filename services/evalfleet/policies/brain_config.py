"""Reads the `brain` object of a NeuroEvolution-CTRNN experiment."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from evalfleet.policies.masks import Mask
from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError

Built = TypeVar("Built")

_REQUIRED = {
    "neurons": "number_neurons",
    "delta_t": "delta_t",
    "bounds": "optimize_state_boundaries",
    "initial_state": "optimize_y0",
    "negative_diagonal": "set_principle_diagonal_elements_of_W_negative",
}
_KEYS = {
    **_REQUIRED,
    "activation": "neuron_activation",
    "inplace": "neuron_activation_inplace",
    "bias": "use_bias",
    "noise": "parameter_perturbations",
    "clip_min": "clipping_range_min",
    "clip_max": "clipping_range_max",
    "normalize_to": "normalize_input_target",
}
_MASKS = ("v_mask", "w_mask", "t_mask")
KNOWN_KEYS = ("type", "normalize_input", *_KEYS.values(), *_MASKS, *(f"{m}_param" for m in _MASKS))


def read(brain: Mapping[str, Any], build: Callable[..., Built]) -> Built:
    if not isinstance(brain, Mapping):
        raise checks.invalid("brain", "a dict", brain)
    checks.choice("type", brain.get("type", "CTRNN"), ["CTRNN"])
    checks.known_keys("brain key", brain, KNOWN_KEYS)
    arguments = {argument: brain[key] for argument, key in _KEYS.items() if key in brain}
    if isinstance(arguments.get("bounds"), bool):
        arguments["bounds"] = "legacy" if arguments["bounds"] else "fixed"

    required = list(_REQUIRED)
    if arguments.get("bounds") == "fixed":
        required += ["clip_min", "clip_max"]
    if checks.flag("normalize_input", brain.get("normalize_input", False)):
        required.append("normalize_to")
    else:
        arguments.pop("normalize_to", None)
    for argument in required:
        if arguments.get(argument) is None:
            raise InvalidJobError(f"{_KEYS[argument]}: expected a value, but the brain has none")

    for name in _MASKS:
        kind = brain.get(name, "dense")
        with _named_as({"kind": name, "param": f"{name}_param"}):
            arguments[name] = Mask(kind, None if kind == "dense" else brain.get(f"{name}_param"))
    with _named_as(_KEYS):
        return build(**arguments)


@contextmanager
def _named_as(keys: Mapping[str, str]) -> Iterator[None]:
    """Make an error about an argument name the key that the user wrote."""
    try:
        yield
    except InvalidJobError as error:
        argument, _, complaint = str(error).partition(":")
        raise InvalidJobError(f"{keys.get(argument, argument)}:{complaint}") from None
