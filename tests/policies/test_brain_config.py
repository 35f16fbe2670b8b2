import json
from dataclasses import replace

import pytest

import evalfleet as ef
from evalfleet.policies.brain_config import KNOWN_KEYS
from tests.support.shared import shared_file

OLDEST = {
    "number_neurons": 10,
    "delta_t": 0.05,
    "optimize_state_boundaries": False,
    "clipping_range_min": -1.0,
    "clipping_range_max": 1.0,
    "optimize_y0": True,
    "set_principle_diagonal_elements_of_W_negative": True,
}
MEANING = ef.CTRNN(10, initial_state=True, negative_diagonal=True)


def test_absent_keys_mean_tanh_not_in_place_no_bias_and_dense():
    policy = ef.CTRNN.from_config(OLDEST)
    assert policy == MEANING
    assert (policy.activation, policy.inplace, policy.bias) == ("tanh", False, False)


def test_both_dialects_of_the_hopper_experiment_mean_one_policy():
    flat, nested = (
        json.loads(shared_file(f"reference/configs/hopper-{dialect}.json").read_text())
        for dialect in ("flat", "nested")
    )
    brain = {key: value for key, value in flat.items() if key in KNOWN_KEYS}
    assert ef.CTRNN.from_config(brain) == ef.CTRNN.from_config(nested["brain"]) == MEANING


@pytest.mark.parametrize(
    ("keys", "arguments"),
    [
        ({"type": "CTRNN", "delta_t": 0.5}, {"delta_t": 0.5}),
        ({"neuron_activation": "relu"}, {"activation": "relu"}),
        ({"neuron_activation_inplace": True}, {"inplace": True}),
        ({"use_bias": True}, {"bias": True}),
        ({"parameter_perturbations": 0.25}, {"noise": 0.25}),
        ({"normalize_input": True, "normalize_input_target": 2}, {"normalize_to": 2}),
        ({"normalize_input": False, "normalize_input_target": 2}, {}),
        ({"optimize_state_boundaries": True}, {"bounds": "legacy"}),
        ({"optimize_state_boundaries": "global"}, {"bounds": "global"}),
        ({"optimize_state_boundaries": "per_neuron"}, {"bounds": "per_neuron"}),
        ({"clipping_range_min": -3, "clipping_range_max": 2}, {"clip_min": -3, "clip_max": 2}),
        ({"optimize_y0": False}, {"initial_state": False}),
        ({"set_principle_diagonal_elements_of_W_negative": False}, {"negative_diagonal": False}),
        ({"v_mask": "dense", "v_mask_param": 4}, {}),
        ({"v_mask": "random", "v_mask_param": 0.5}, {"v_mask": ef.Mask("random", 0.5)}),
        ({"w_mask": "logarithmic", "w_mask_param": 4}, {"w_mask": ef.Mask("logarithmic", 4)}),
        ({"t_mask": "learned", "t_mask_param": 30}, {"t_mask": ef.Mask("learned", 30)}),
    ],
)
def test_each_key_sets_its_argument(keys, arguments):
    assert ef.CTRNN.from_config(OLDEST | keys) == replace(MEANING, **arguments)


@pytest.mark.parametrize("key", OLDEST)
def test_a_missing_key_is_not_guessed(key):
    with pytest.raises(ef.InvalidJobError, match=f"^{key}: expected a value"):
        ef.CTRNN.from_config({other: value for other, value in OLDEST.items() if other != key})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"type": "LSTM_NumPy"}, "type: expected one of 'CTRNN', got 'LSTM_NumPy'"),
        ({"use_biases": True}, "unknown brain key 'use_biases'. Did you mean 'use_bias'"),
        ({"number_neurons": 2.5}, r"number_neurons: .* got 2\.5"),
        ({"optimize_y0": "false"}, "optimize_y0: expected True or False"),
        ({"optimize_state_boundaries": 1}, "optimize_state_boundaries: expected one of"),
        ({"neuron_activation": "sigmoid"}, "neuron_activation: .* got 'sigmoid'"),
        ({"clipping_range_min": 2}, "clipping_range_max: expected a number from 2"),
        ({"parameter_perturbations": -1}, "parameter_perturbations: .* got -1"),
        ({"normalize_input": True}, "normalize_input_target: expected a value"),
        ({"w_mask": "banded"}, "w_mask: expected one of"),
        ({"w_mask": "random"}, "w_mask_param: .* got None"),
        ({"t_mask": "random", "t_mask_param": 4}, "t_mask_param: .* from 0 to 1, got 4"),
        ({"v_mask": "logarithmic", "v_mask_param": 1}, r"v_mask_param: .* from 1\.05"),
    ],
)
def test_a_senseless_key_is_named_as_the_user_wrote_it(keys, message):
    with pytest.raises(ef.InvalidJobError, match=f"^{message}"):
        ef.CTRNN.from_config(OLDEST | keys)


def test_a_brain_must_be_a_dict():
    with pytest.raises(ef.InvalidJobError, match="brain: expected a dict"):
        ef.CTRNN.from_config("brain.json")
