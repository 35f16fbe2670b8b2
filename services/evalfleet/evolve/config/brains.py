"""The brains of NeuroEvolution-CTRNN, as policies whose rows are their genomes."""

from collections.abc import Callable
from typing import Any

from evalfleet import CTRNN, Conv, Dense, MaxPool, Recurrent, Rescale
from evalfleet.evolve.config import policies, sections
from evalfleet.evolve.config.translation import Keys, Translation
from evalfleet.policies.brain_config import KNOWN_KEYS
from evalfleet.policies.stages import Stage
from evalfleet.spec import checks
from evalfleet.spec.limits import LAYER_WIDTH, LAYERS

Stages = list[Stage | CTRNN]

_NEWER_Y0 = "optimize_initial_neuron_state"
CTRNN_KEYS = (*(key for key in KNOWN_KEYS if key != "type"), _NEWER_Y0)
_COMMON = ("type", "use_bias", "normalize_input", "normalize_input_target")
_FEED_FORWARD = ("FeedForward_NumPy", "FeedForward_PyTorch")
_LSTM = ("LSTM_NumPy", "LSTM_PyTorch", "LSTMNumPy", "LSTMPyTorch")
_CNN_SIZES = ("conv_size", "conv_feat", "conv_stride", "maxp_size", "maxp_stride")
_KEYS = {
    "CTRNN": CTRNN_KEYS,
    **dict.fromkeys(
        _FEED_FORWARD, ("hidden_layers", "non_linearity", "indirect_encoding", "cppn_hidden_layers")
    ),
    **dict.fromkeys(_LSTM, ("hidden_size", "num_layers", "lstm_num_layers")),
    "CNN": tuple(f"{key}{layer}" for key in _CNN_SIZES for layer in (1, 2)),
    "CNN_CTRNN": ("cnn_conf", "ctrnn_conf"),
    "ConcatenatedBrain_LSTM": ("feed_forward_front", "lstm", "feed_forward_back"),
}


def nested(brain: Keys, ours: Translation) -> None:
    kind = brain.choice("type", ["CTRNN", *_CHAINS])
    brain.allow(dict.fromkeys((*_COMMON, *_KEYS[kind])))
    if kind == "CTRNN":
        return ctrnn(brain, ours)
    stages = _CHAINS[kind](brain, ours)
    if ours.as_first_release and len(stages) == 1:
        return ours.put("policy", _as_first_release(stages[0]))
    ours.put("policy", {"type": "chain", "stages": [*map(policies.section_of, stages)]})


def ctrnn(brain: Keys, ours: Translation) -> None:
    ours.put("policy", policies.section_of(_ctrnn(brain, ours)))


def two_layers(flat: Keys, ours: Translation) -> None:
    flat.refuse("indirect_encoding", "indirect encoding")
    layers = ("number_neurons_layer1", "number_neurons_layer2")
    ours.put("policy", {"type": "mlp", "activation": "relu"})
    ours.put("policy.hidden", [_size(flat, key) for key in layers])
    ours.copy("policy.bias", flat, "use_biases", False)


def _ctrnn(brain: Keys, ours: Translation) -> CTRNN:
    idle = {f"{m}_mask_param" for m in "vwt" if brain.values.get(f"{m}_mask", "dense") == "dense"}
    if not brain.values.get("normalize_input"):
        idle.add("normalize_input_target")
    if brain.values.get("optimize_state_boundaries") not in ("fixed", False):
        idle |= {"clipping_range_min", "clipping_range_max"}
    y0 = brain.either("optimize_y0", _NEWER_Y0)
    used = [key for key in CTRNN_KEYS if key in brain and key not in idle]
    values = {"optimize_y0" if key == y0 else key: brain.take(key) for key in used}
    for mask in ("v_mask", "w_mask", "t_mask"):  # Their design spaces draw such pairs.
        share = values.get(key := f"{mask}_param")
        if values.get(mask) == "random" and isinstance(share, int | float) and share > 1:
            values[key] = 1
            ours.notes.append(f"{brain.path(key)} is above 1, so the random mask has every cell.")
    with sections.renaming(lambda key: brain.path(y0 if key == "optimize_y0" else key)):
        return CTRNN.from_config(values)


def _feed_forward(brain: Keys, ours: Translation, size: int | None = None) -> Stages:
    brain.refuse("indirect_encoding", "indirect encoding")
    activation: Any = brain.choice("non_linearity", ("tanh", "relu"), "tanh")
    return [*_scaling(brain), Dense(size, activation, hidden=_hidden(brain), bias=_bias(brain))]


def _lstm(brain: Keys, ours: Translation, size: int | None = None) -> Stages:
    key = brain.either("num_layers", "lstm_num_layers")
    layers, bias = checks.integer(brain.path(key), brain.take(key), 1, LAYERS), _bias(brain)
    if "hidden_size" not in brain:
        return [*_scaling(brain), Recurrent("lstm", size, layers=layers, bias=bias)]
    lstm = Recurrent("lstm", _size(brain, "hidden_size"), layers=layers, bias=bias)
    return [*_scaling(brain), lstm, *([] if ours.as_first_release else [Dense(size, bias=False)])]


def _concatenated(brain: Keys, ours: Translation) -> Stages:
    front, back = (
        _part(brain.optional(key), _FEED_FORWARD)
        for key in ("feed_forward_front", "feed_forward_back")
    )
    stages = _scaling(brain)
    if front:
        stages += _feed_forward(front, ours, _hidden(front, least=1)[-1])
    size = _hidden(back, least=1)[0] if back else None
    stages += _lstm(_part(brain.inner("lstm"), _LSTM), ours, size)
    return stages + (_feed_forward(back, ours) if back else [])


def _cnn_ctrnn(brain: Keys, ours: Translation) -> Stages:
    cnn, stages = _part(brain.inner("cnn_conf"), ["CNN"]), _scaling(brain)
    activation: Any
    for n, activation in ((1, "relu"), (2, "sigmoid")):
        sizes = _size(cnn, f"conv_feat{n}"), _size(cnn, f"conv_size{n}")
        stages += [
            Conv(*sizes, _size(cnn, f"conv_stride{n}", 1), activation=activation, bias=False),
            MaxPool(_size(cnn, f"maxp_size{n}"), _size(cnn, f"maxp_stride{n}")),
        ]
    return [*stages, _ctrnn(_part(brain.inner("ctrnn_conf"), ["CTRNN"]), ours)]


def _part(keys: Any, types: list[str] | tuple[str, ...]) -> Any:
    if keys:
        keys.allow(dict.fromkeys((*_COMMON, *_KEYS[keys.choice("type", types, types[0])])))
    return keys


def _scaling(brain: Keys) -> Stages:
    if not checks.flag(brain.path("normalize_input"), brain.take("normalize_input", False)):
        return []
    key = "normalize_input_target"
    return [Rescale(checks.positive(brain.path(key), brain.take(key), 1e38))]


def _hidden(brain: Keys, least: int = 0) -> tuple[int, ...]:
    field, given = brain.path("hidden_layers"), brain.take("hidden_layers")
    if len(sizes := checks.integers(field, given, 1, LAYER_WIDTH, most=LAYERS)) < least:
        raise checks.invalid(field, "at least one layer", given)
    return sizes


def _size(keys: Keys, key: str, *default: int) -> int:
    return checks.integer(keys.path(key), keys.take(key, *default), 1, LAYER_WIDTH)


def _bias(brain: Keys) -> bool:
    return checks.flag(brain.path("use_bias"), brain.take("use_bias", False))


def _as_first_release(stage: Any) -> sections.Section:
    """It had no chains, and its runs still resume."""
    if isinstance(stage, Recurrent):
        hidden = stage.size or policies.AS_OUTPUTS
        return {"type": "lstm", "hidden": hidden, "layers": stage.layers, "bias": stage.bias}
    output = "tanh" if stage.activation == "tanh" else "clip"
    shape = {"hidden": stage.hidden, "activation": stage.activation, "bias": stage.bias}
    return {"type": "mlp", "output": output} | shape


_CHAINS: dict[str, Callable[[Keys, Translation], Stages]] = {
    **dict.fromkeys(_FEED_FORWARD, _feed_forward),
    **dict.fromkeys(_LSTM, _lstm),
    "CNN_CTRNN": _cnn_ctrnn,
    "ConcatenatedBrain_LSTM": _concatenated,
}
