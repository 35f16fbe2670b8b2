import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import evalfleet as ef
from evalfleet.cli import main
from tests.policies.test_chains import CASES, Pictures, rows

CTRNN = ef.CTRNN(4, bias=True, initial_state=True, bounds="per_neuron", normalize_to=2)
ACTIONS = {
    "seeds": [1, 2],
    "max_steps": 8,
    "behaviour": ef.Behaviour("action", interval=1, length=8),
}
PIXELS = {"shape": (9, 9, 3), "dtype": "uint8"}


@pytest.mark.parametrize(
    ("env", "kwargs", "policy"),
    [
        ("Pendulum-v1", {}, ef.MLP([4], "leaky_relu", "tanh", output_limit=0.5)),
        ("Pendulum-v1", {}, ef.MLP()),
        ("Pendulum-v1", {}, ef.Contextual(ef.Normalized(ef.MLP([3]), [1, 0, 2], [1, 2, 3]), 2)),
        ("Pendulum-v1", {}, CTRNN),
        ("Pendulum-v1", {}, ef.CTRNN(3, inplace=True, activation="relu")),
        ("Pendulum-v1", {}, ef.Elman(3, activation="relu")),
        ("Pendulum-v1", {}, ef.GRU(3, layers=2)),
        ("Pendulum-v1", {}, ef.LSTM(3, layers=2, output="tanh")),
        ("Pendulum-v1", {}, ef.Chain([CTRNN, ef.Dense()])),
        ("Acrobot-v1", {}, CTRNN),
        ("FrozenLake-v1", {}, ef.MLP([5])),
        (Pictures, PIXELS, ef.CNN([2], [3], [2], [4])),
        *((Pictures, kwargs, ef.Chain(stages)) for kwargs, stages in CASES.values()),
    ],
)
def test_an_exported_policy_acts_as_the_policy_does(env, kwargs, policy, inline_fleet, tmp_path):
    (row,) = rows(inline_fleet, env, policy, 1, env_kwargs=kwargs)
    ef.save_onnx(
        path := tmp_path / "a.onnx", policy, row, inline_fleet.spaces(env, env_kwargs=kwargs)
    )
    onnx.checker.check_model(path, full_check=True)
    ours = inline_fleet.evaluate(env, policy, row, env_kwargs=kwargs, **ACTIONS)
    theirs = inline_fleet.evaluate(env, ef.load(path), env_kwargs=kwargs, **ACTIONS)
    np.testing.assert_allclose(theirs.behaviour, ours.behaviour, atol=2e-4)
    np.testing.assert_allclose(theirs.returns, ours.returns, atol=1e-3)


def test_the_command_keeps_the_environment_and_its_options(inline_fleet, tmp_path):
    model, out = tmp_path / "a.safetensors", tmp_path / "a.onnx"
    options = {"max_steps": 5, "wrappers": ["TimeFeature"]}
    ef.save_model(model, ef.MLP(), np.ones(5), {"env": "Pendulum-v1", "options": options})
    done = CliRunner().invoke(main, ["export", str(model), "--out", str(out)])
    assert done.exit_code == 0, done.output
    agent = ef.load(out)
    assert (agent.env, agent.options) == ("Pendulum-v1", options)
    scores = [inline_fleet.evaluate(agent.env, one).fitness for one in (agent, ef.load(model))]
    np.testing.assert_allclose(*scores, rtol=1e-5)


def test_what_a_model_cannot_hold_is_named(inline_fleet, tmp_path):
    path, spaces = tmp_path / "a.onnx", inline_fleet.spaces("Pendulum-v1")
    with pytest.warns(RuntimeWarning, match="leaves out the noise"):
        ef.save_onnx(path, ef.CTRNN(1, noise=0.1), np.ones(5), spaces)
    with pytest.raises(ef.InvalidJobError, match="holds no code"):
        ef.save_onnx(path, ef.Custom(print, 1), np.ones(1), spaces)
    with pytest.raises(ef.InvalidJobError, match=r"weights: expected shape \(4,\)"):
        ef.save_onnx(path, ef.MLP(), np.ones(5), spaces)
