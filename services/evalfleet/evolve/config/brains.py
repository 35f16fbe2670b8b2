"""The brains of NeuroEvolution-CTRNN, as policies."""

from collections.abc import Callable

from evalfleet import CTRNN
from evalfleet.evolve.config import policies, sections
from evalfleet.evolve.config.translation import Keys, Translation
from evalfleet.policies.brain_config import KNOWN_KEYS
from evalfleet.spec import checks
from evalfleet.spec.limits import LAYER_WIDTH

_NEWER_Y0 = "optimize_initial_neuron_state"
CTRNN_KEYS = (*(key for key in KNOWN_KEYS if key != "type"), _NEWER_Y0)
_COMMON = ("type", "use_bias", "normalize_input", "normalize_input_target")


def nested(brain: Keys, ours: Translation) -> None:
    read, known = _TYPES[checks.choice(brain.path("type"), brain.take("type"), _TYPES)]
    brain.allow(dict.fromkeys((*_COMMON, *known)))
    read(brain, ours)


def ctrnn(brain: Keys, ours: Translation) -> None:
    idle = {f"{m}_mask_param" for m in "vwt" if brain.values.get(f"{m}_mask", "dense") == "dense"}
    if not brain.values.get("normalize_input"):
        idle.add("normalize_input_target")
    if brain.values.get("optimize_state_boundaries") not in ("fixed", False):
        idle |= {"clipping_range_min", "clipping_range_max"}
    y0 = brain.either("optimize_y0", _NEWER_Y0)
    used = [key for key in CTRNN_KEYS if key in brain and key not in idle]
    values = {"optimize_y0" if key == y0 else key: brain.take(key) for key in used}
    with sections.renaming(lambda key: brain.path(y0 if key == "optimize_y0" else key)):
        ours.put("policy", policies.section_of(CTRNN.from_config(values)))


def two_layers(flat: Keys, ours: Translation) -> None:
    flat.refuse("indirect_encoding", "indirect encoding")
    layers = ("number_neurons_layer1", "number_neurons_layer2")
    ours.put("policy", {"type": "mlp", "activation": "relu"})
    ours.put(
        "policy.hidden", [checks.integer(key, flat.take(key), 1, LAYER_WIDTH) for key in layers]
    )
    ours.copy("policy.bias", flat, "use_biases", False)


def _feed_forward(brain: Keys, ours: Translation) -> None:
    brain.refuse("indirect_encoding", "indirect encoding")
    _start("mlp", brain, ours)
    hidden = brain.take("hidden_layers")
    if isinstance(hidden, list) and len(hidden) == 1 and isinstance(hidden[0], list):
        hidden = hidden[0]  # Their searches over configs write it so.
    ours.put("policy.hidden", hidden, brain.path("hidden_layers"))
    ours.copy("policy.activation", brain, "non_linearity", "tanh")
    if brain.take("non_linearity", "tanh") == "tanh":
        ours.put("policy.output", "tanh")
    else:
        ours.notes.append("The output layer is linear here, with no relu.")


def _lstm(brain: Keys, ours: Translation) -> None:
    _start("lstm", brain, ours)
    ours.copy("policy.layers", brain, brain.either("num_layers", "lstm_num_layers"))
    ours.copy("policy.hidden", brain, "hidden_size", policies.AS_OUTPUTS)
    if "hidden_size" not in brain:
        ours.notes.append("A linear layer follows the LSTM here.")


def _start(kind: str, brain: Keys, ours: Translation) -> None:
    brain.refuse("normalize_input", "scaling the input of a brain other than a CTRNN")
    ours.put("policy.type", kind)
    ours.copy("policy.bias", brain, "use_bias", False)


_FEED_FORWARD = (
    _feed_forward,
    ("hidden_layers", "non_linearity", "indirect_encoding", "cppn_hidden_layers"),
)
_LSTM = _lstm, ("hidden_size", "num_layers", "lstm_num_layers")
_TYPES: dict[str, tuple[Callable[[Keys, Translation], None], tuple[str, ...]]] = {
    "CTRNN": (ctrnn, CTRNN_KEYS),
    "FeedForward_NumPy": _FEED_FORWARD,
    "FeedForward_PyTorch": _FEED_FORWARD,
    "LSTM_NumPy": _LSTM,
    "LSTM_PyTorch": _LSTM,
}
