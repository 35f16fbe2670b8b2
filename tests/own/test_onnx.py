"""ONNX models. They are data, so the service here has no --allow-code."""

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from onnx import TensorProto, helper, numpy_helper, parser
from stable_baselines3 import PPO
from torch import nn

import evalfleet as ef
from evalfleet.policies.onnx.policy import Onnx
from tests.own.parts import Echo, as_action, exported, loaded, module_of
from tests.support import plain_loop
from tests.support.cluster import evalfleet_command
from tests.support.scripts import run

SEEDS, STEPS = [1, 2, 3], 15
SPACES = {"Pendulum-v1": (3, spaces.Box(-2, 2, (1,))), "CartPole-v1": (4, spaces.Discrete(2))}


class Then(nn.Module):
    def __init__(self, inner, finish):
        super().__init__()
        self.inner, self.finish = inner, finish

    def forward(self, seen):
        return self.finish(self.inner(seen))


def of_text(text):
    return parser.parse_model('<ir_version: 8, opset_import: ["" : 17, "mine" : 1]>\n' + text)


def on_runtime(model, space):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    name = session.get_inputs()[0].name

    def act(seen):
        outputs = session.run(None, {name: np.float32(seen)[None]})[0]
        return as_action(outputs, space) if outputs.dtype.kind == "f" else outputs.item()

    return lambda: act


def assert_scores_as_on_the_runtime(fleet, env, model, folder):
    result = fleet.evaluate(env, loaded(model, folder), seeds=SEEDS, max_steps=STEPS)
    fresh = on_runtime(model, SPACES[env][1])
    expected = [plain_loop.play(env, fresh, seed, STEPS) for seed in SEEDS]
    np.testing.assert_allclose(result.returns[0], expected, rtol=1e-5)
    return result


def deep(*middles, outputs=1, inputs=3, bias=True):
    torch.manual_seed(0)
    hidden = [layer for middle in middles for layer in (nn.Linear(inputs, inputs, bias), middle)]
    return nn.Sequential(*hidden, nn.Linear(inputs, outputs, bias))


MIX = torch.full((3, 3), 0.3)
PLAIN = {
    **{
        kind.__name__: ("Pendulum-v1", deep(kind(), kind()))
        for kind in (nn.Tanh, nn.ReLU, nn.ELU, nn.GELU, nn.SiLU, nn.LeakyReLU, nn.Sigmoid)
    },
    "linear": ("Pendulum-v1", deep()),
    "no-bias": ("Pendulum-v1", deep(nn.ReLU(), bias=False)),
    "squashed": ("Pendulum-v1", Then(deep(nn.ReLU()), lambda x: 2 * torch.tanh(x))),
    "flattened": ("CartPole-v1", nn.Sequential(nn.Flatten(), module_of(4, 2))),
    "argmax": ("CartPole-v1", Then(module_of(4, 2), lambda x: x.argmax(1))),
}
OTHERS = {
    "two-activations": ("Pendulum-v1", deep(nn.Tanh(), nn.ReLU())),
    "no-activation": ("Pendulum-v1", deep(nn.Identity())),
    "other-slope": ("Pendulum-v1", deep(nn.LeakyReLU(0.3))),
    "other-alpha": ("Pendulum-v1", deep(nn.ELU(0.3))),
    "other-gelu": ("Pendulum-v1", deep(nn.GELU("tanh"))),
    "layer-norm": ("Pendulum-v1", deep(nn.LayerNorm(3))),
    "not-rescaled": ("Pendulum-v1", Then(deep(nn.ReLU()), torch.tanh)),
    "scaled": ("Pendulum-v1", Then(deep(nn.ReLU()), lambda x: 2 * x)),
    "scaled-inside": ("Pendulum-v1", deep(Then(nn.Tanh(), lambda x: 2 * x))),
    "residual": ("Pendulum-v1", deep(Then(nn.Identity(), lambda x: x + x.tanh()))),
    "residual-gemm": ("Pendulum-v1", deep(Then(nn.Tanh(), lambda x: x.addmm(x, MIX).tanh()))),
    "doubled": ("Pendulum-v1", Then(deep(), lambda x: x + x)),
    "argmin": ("CartPole-v1", Then(module_of(4, 2), lambda x: x.argmin(1))),
    "softmax": ("CartPole-v1", Then(module_of(4, 2), lambda x: x.softmax(1))),
}


@pytest.mark.parametrize("name", [*PLAIN, *OTHERS])
def test_only_a_plain_mlp_runs_on_the_kernels(inline_fleet, tmp_path, name):
    env, module = (PLAIN | OTHERS)[name]
    model = exported(module, torch.zeros(1, SPACES[env][0]), opset_version=20)
    result = assert_scores_as_on_the_runtime(inline_fleet, env, model, tmp_path)
    assert result.engine == ("compiled" if name in PLAIN else "gymnasium")
    assert name in PLAIN or "the ONNX model is no plain MLP: it" in result.fallback


def test_an_mlp_as_tensorflow_writes_it_runs_on_the_kernels(fleet, tmp_path):
    model = of_text("""g (float[N, 3] x) => (float[N, 1] y)
        <float[3, 2] a = {1, 2, -3, 4, 0.5, -1}> {
        b = Constant <value = float[2] {0.1, -0.2}> ()
        c = Constant <value = float[1, 2] {0.7, -0.3}> ()
        h = MatMul(x, a)  i = Add(b, h)  j = Tanh(i)  t = Transpose(c)  k = MatMul(j, t)
        y = Identity(k) }""")
    assert (
        assert_scores_as_on_the_runtime(fleet, "Pendulum-v1", model, tmp_path).engine == "compiled"
    )


def test_a_graph_with_no_weights_runs(fleet, tmp_path):
    model = of_text("""g (float[N, 4] x) => (bool[N] y) <int64 at = {3}, float zero = {0}> {
        spin = Gather <axis = 1> (x, at)  y = Greater(spin, zero) }""")
    result = fleet.evaluate("CartPole-v1", loaded(model, tmp_path), seeds=SEEDS)
    fresh = lambda: lambda seen: int(seen[3] > 0)  # noqa: E731
    assert result.returns[0].tolist() == [plain_loop.play("CartPole-v1", fresh, s) for s in SEEDS]


def test_a_graph_that_zeros_would_break_runs(inline_fleet, tmp_path):
    model = of_text("""g (float[N, 3] x) => (float[N, 1] y)
        <float[3] width = {9, 9, 9}, float ten = {10}, int64 at = {2}, float[3, 1] q = {1, -1, 2}> {
        a = Add(x, ten)  b = Div(a, width)  c = Cast <to = 7> (b)  d = Gather <axis = 1> (c, at)
        y = Gather(q, d) }""")
    assert_scores_as_on_the_runtime(inline_fleet, "Pendulum-v1", model, tmp_path)


@pytest.mark.parametrize("middle", [nn.Tanh, nn.Softplus])
def test_its_weights_are_a_row_like_any_other(fleet, tmp_path, middle):
    modules = [module_of(3, 1, middle, seed) for seed in range(3)]
    agent = loaded(exported(modules[0], torch.zeros(8, 3)), tmp_path)  # A batch of a fixed size
    assert agent.weights.tolist() == ef.to_row(modules[0]).tolist()
    job = {"seeds": SEEDS, "max_steps": STEPS}
    result = fleet.evaluate("Pendulum-v1", agent, [*map(ef.to_row, modules)], **job)
    for module, returns in zip(modules, result.returns, strict=True):
        expected = [plain_loop.play_module(module, "Pendulum-v1", seed, STEPS) for seed in SEEDS]
        np.testing.assert_allclose(returns, expected, rtol=1e-5)
    ef.save_model(tmp_path / "saved.safetensors", agent.policy, agent.weights)
    version = f"onnx@{fleet.publish('onnx', agent)}"
    for same in (version, ef.load(tmp_path / "saved.safetensors"), str(tmp_path / "policy.onnx")):
        assert fleet.evaluate("Pendulum-v1", same, **job).fitness[0] == result.fitness[0]
    fleet.models.delete(version)


@pytest.mark.parametrize("env", SPACES)
def test_a_stable_baselines3_export_gives_its_first_output(inline_fleet, tmp_path, env):
    agent = PPO("MlpPolicy", env, seed=0)
    whole = Then(nn.Identity(), lambda seen: agent.policy(seen, deterministic=True))
    whole.policy = agent.policy
    names = ["action", "value", "log_prob"]
    model = exported(whole, torch.zeros(1, SPACES[env][0]), output_names=names)
    with pytest.warns(
        RuntimeWarning, match=r"'action' gives the action, and \['value', 'log_prob'\]"
    ):
        assert_scores_as_on_the_runtime(inline_fleet, env, model, tmp_path)
    with pytest.raises(ef.CheckpointError, match="output: expected one of 'action', 'value'"):
        loaded(model, tmp_path, output="act")


def test_inputs_may_be_images_choices_and_the_keys_of_a_dict(inline_fleet, tmp_path):
    class Sees(nn.Module):
        def __init__(self):
            super().__init__()
            self.image, self.choice = nn.Conv2d(2, 1, 3), nn.Embedding(4, 1)

        def forward(self, image, choice):
            return self.image(image.float() / 255).flatten(1).sum(1, True) + self.choice(choice)

    seen = spaces.Dict(image=spaces.Box(0, 255, (2, 5, 4), np.uint8), choice=spaces.Discrete(4))
    module, examples = Sees(), (torch.zeros(1, 2, 5, 4, dtype=torch.uint8), torch.tensor([0]))
    agent = loaded(exported(module, *examples, input_names=["image", "choice"]), tmp_path)
    result = inline_fleet.evaluate(lambda: Echo(seen), agent, seeds=SEEDS)

    def act(parts):
        batch = {key: torch.tensor(value)[None] for key, value in parts.items()}
        return module(**batch).detach().numpy()[0]

    expected = [plain_loop.play(lambda: Echo(seen), lambda: act, seed) for seed in SEEDS]
    np.testing.assert_allclose(result.returns[0], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("module", "shape", "message"),
    [
        (
            module_of(4, 1),
            (4,),
            r"input .*: expected a batch of observations of shape \(3,\), got \(4,\)",
        ),
        (
            module_of(3, 2),
            (3,),
            "outputs: expected 1 floats or 1 integers for Box.* got 2 of float32",
        ),
    ],
)
def test_a_model_that_does_not_fit_the_spaces_is_refused(
    inline_fleet, tmp_path, module, shape, message
):
    with pytest.raises(ef.InvalidJobError, match=message):
        inline_fleet.evaluate(
            "Pendulum-v1", loaded(exported(module, torch.zeros(1, *shape)), tmp_path)
        )


def with_external_data():
    model = of_text("g (float[N, 3] x) => (float[N, 1] y) { y = MatMul(x, w) }")
    tensor = numpy_helper.from_array(np.zeros((3, 1), np.float32), "w")
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")
    model.graph.initializer.append(tensor)
    return model


def with_a_function():
    model = of_text("g (float[N, 3] x) => (float[N, 3] y) { y = Relu(x) }")
    body = [helper.make_node("RandomNormalLike", ["a"], ["b"])]
    model.functions.append(helper.make_function("", "Relu", ["a"], ["b"], body, model.opset_import))
    return model


START = "g (float[N, 3] x) => (float[N, 1] y) <int64[1] many = {300000000}, bool yes = {1}> "
UNSAFE = {
    "external data": with_external_data(),
    "no functions": with_a_function(),
    "no custom one, got 'mine'": of_text(START + "{ y = mine.Relu(x) }"),
    "got 'RandomNormalLike'": of_text(START + "{ y = RandomNormalLike(x) }"),
    "ConstantOfShape: expected a shape that": of_text(
        START + "{ z = ConstantOfShape(many)  y = Add(x, z) }"
    ),
    "at most 67,108,864 values": of_text(START + "{ z = Expand(yes, many)  y = Where(z, x, x) }"),
    "got 'Loop'": of_text(
        START
        + """{ y = Loop <body = b (int64 i, bool go, float[N, 3] v) => (bool on, float[N, 3] w) {
            on = Identity(go)  w = Identity(v) }> (many, yes, x) }"""
    ),
}


@pytest.mark.parametrize("reason", UNSAFE)
def test_an_unsafe_model_is_refused_on_loading_and_again_by_a_worker(fleet, tmp_path, reason):
    with pytest.raises(ef.CheckpointError, match=reason):
        loaded(UNSAFE[reason], tmp_path)
    with pytest.raises(ef.InvalidJobError, match=reason):
        fleet.evaluate("Pendulum-v1", Onnx(UNSAFE[reason].SerializeToString()), [0])


@pytest.mark.parametrize("keep", [0, 0.1, 0.6])
def test_a_file_that_is_cut_short_is_named(tmp_path, keep):
    whole = exported(module_of(3, 1), torch.zeros(1, 3)).SerializeToString()
    (path := tmp_path / "cut.onnx").write_bytes(whole[: int(keep * len(whole))])
    with pytest.raises(ef.CheckpointError, match=r"cut\.onnx: .*expected"):
        ef.load(path)


def test_the_command_line_scores_a_file(tmp_path):
    module = module_of(8, 2)
    loaded(exported(module, torch.zeros(1, 8)), tmp_path)
    wrappers = '[["FrameStackObservation", {"stack_size": 2}], "FlattenObservation"]'
    flags = ["--env", "CartPole-v1", "--wrappers", wrappers, "--reset-options", '{"low": 0.04}']
    command = evalfleet_command("evaluate", "policy.onnx", *flags, "--workers", 1, "--json")
    (tmp_path / "result.json").write_text(run(command, tmp_path).stdout)
    replay = evalfleet_command("replay", "result.json", "--out", "film.gif")
    assert "as recorded" in run(replay, tmp_path).stdout


def test_a_state_is_carried_from_step_to_step_and_starts_each_episode_at_zero(
    inline_fleet, tmp_path
):
    model = of_text(
        """counter (float[N, 3] seen, float[N, 1] state_in)
        => (float[N, 1] state_out, float[N, 1] push)
        <float[3, 1] nothing = {0, 0, 0}, float[1] step = {0.25}> {
            state_out = Add(state_in, step)
            push = Gemm(seen, nothing, state_out)
        }"""
    )
    samples = inline_fleet.collect("Pendulum-v1", loaded(model, tmp_path), episodes=2, max_steps=3)
    assert samples.actions.ravel().tolist() == [0.25, 0.5, 0.75] * 2
