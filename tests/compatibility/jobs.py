"""The policies and the jobs that the fixtures were made with. A job always names its engine."""

from dataclasses import dataclass, field, replace

import numpy as np

import evalfleet as ef
from tests.compatibility.envs import FAILING_SEED, MIXED, PAIR, PIXELS, WALK

PENDULUM, CARTPOLE, HOPPER = "Pendulum-v1", "CartPole-v1", "Hopper-v5"
CLASSIC = (CARTPOLE, PENDULUM, "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0")
MUJOCO = (
    *("Ant-v5", "HalfCheetah-v5", HOPPER, "Humanoid-v5", "InvertedDoublePendulum-v5"),
    *("InvertedPendulum-v5", "Reacher-v5", "Swimmer-v5", "Walker2d-v5"),
)

MLP, GRU = ef.MLP(hidden=(4,)), ef.GRU(3)
# Each fits Pendulum and Walk, which both have three inputs.
_PLAIN = {
    "linear": ef.MLP(bias=False),
    "mlp": ef.MLP(hidden=(33, 3), activation="relu", output="tanh", output_limit=1.5),
    "ctrnn": ef.CTRNN(4),
    "masked-ctrnn": ef.CTRNN(
        5,
        delta_t=0.2,
        activation="relu",
        inplace=True,
        bias=True,
        normalize_to=2.0,
        noise=0.1,
        bounds="per_neuron",
        initial_state=True,
        negative_diagonal=True,
        v_mask=ef.Mask("random", 0.7, 3),
        w_mask=ef.Mask("logarithmic", 2),
        t_mask=ef.Mask("learned", 30),
    ),
    "elman": ef.Elman(3, activation="relu"),
    "gru": GRU,
    "lstm": ef.LSTM(3, layers=2, output="tanh"),
    "normalized": ef.Normalized(MLP, [0.1, -0.2, 0.3], [0.5, 2.0, 4.0], epsilon=1e-5, clip=1.2),
}
POLICIES = _PLAIN | {
    "contextual": ef.Contextual(MLP, 2),
    "gaussian": ef.Gaussian(MLP),
    "wrapped-thrice": ef.Normalized(ef.Gaussian(ef.Contextual(GRU)), [0.1] * 3, [2.0] * 3),
}
FIXED_SPREAD = ef.Gaussian(MLP, [-0.5])  # for Pendulum
TEAM = ef.Team({"left": POLICIES["normalized"], "right": GRU})
CNN = ef.CNN(channels=(2,), kernels=(4,), strides=(2,), hidden=(3,))
MODULE = ef.TorchModule("compatibility/net", {"hidden": 4}, output="tanh")

WALK_INFO = {"cost": "sum", "place.x": "max", "is_success": "last"}
HOPPER_INFO = {"x_position": "last", "reward_ctrl": "sum", "x_velocity": "mean"}
OBSERVATIONS = {"moments": True, "final_observations": True}


@dataclass(frozen=True)
class Job:
    """`kind` is evaluate, collect, resume (a stint from another's bookmarks) or population."""

    env: str
    policy: object
    options: dict = field(default_factory=dict)
    kind: str = "evaluate"
    candidates: int = 2
    max_steps: int | None = 10

    def on(self, engine):
        return replace(self, options=self.options | {"engine": engine})

    def weights(self, fleet):
        size = fleet.num_params(self.env, self.policy, env_kwargs=self.options.get("env_kwargs"))
        rows = 1 if self.kind == "collect" or "steps" in self.options else self.candidates
        # NumPy promises that RandomState's values never change.
        weights = np.random.RandomState(0).uniform(-0.5, 0.5, (rows, size))
        if self.kind == "population":
            return ef.Population.around(weights[0], 0.1, range(rows), mirrored=True)
        return weights

    def arguments(self, fleet):
        """For `evaluate`, `submit` or `collect`. `fleet` runs whatever they depend on."""
        given = {"env": self.env, "policy": self.policy, "weights": self.weights(fleet)}
        given |= {"max_steps": self.max_steps} | self.options
        if self.kind == "resume":
            first = fleet.evaluate(**given, resume=[ef.Bookmark()] * self.candidates)
            return given | {"resume": first.bookmarks, "seed": 1}
        return given if {"steps", "seeds"} & {*given} else {"episodes": 2} | given

    def run(self, fleet):
        call = fleet.collect if self.kind == "collect" else fleet.evaluate
        return call(**self.arguments(fleet))


def _sampled(**more):
    return {"actions": "sampled"} | more


# These are grouped by the engines that commit 5702443 could run them on.
_ON_EVERY_ENGINE = {
    **{env: Job(env, MLP) for env in (*CLASSIC, *MUJOCO)},
    **{name: Job(PENDULUM, policy) for name, policy in _PLAIN.items()},
    "ctrnn-hopper": Job(HOPPER, POLICIES["ctrnn"]),
    "lstm-cartpole": Job(CARTPOLE, POLICIES["lstm"]),
    "sampled-reals": Job(PENDULUM, FIXED_SPREAD, _sampled()),
    "sampled-learnt-spread": Job(PENDULUM, POLICIES["gaussian"], _sampled()),
    "sampled-choices": Job(CARTPOLE, MLP, _sampled()),
    "epsilon-reals": Job(PENDULUM, MLP, {"epsilon": 0.5}),
    "epsilon-choices": Job(CARTPOLE, MLP, {"epsilon": 0.5}),
    "observations": Job(PENDULUM, POLICIES["normalized"], OBSERVATIONS),
    "observations-hopper": Job(HOPPER, MLP, OBSERVATIONS),
    "kwargs": Job(PENDULUM, MLP, {"env_kwargs": {"g": 3.0}}),
    "kwargs-hopper": Job(HOPPER, MLP, {"env_kwargs": {"ctrl_cost_weight": 0.5}}),
    "independent-seeds": Job(PENDULUM, MLP, {"independent_seeds": True, "seed": 5}),
    "budget": Job(PENDULUM, MLP, {"steps": 25}),
    "population": Job(PENDULUM, MLP, kind="population"),
}
_IN_PYTHON = {
    "contextual": Job(PENDULUM, POLICIES["contextual"]),
    "wrapped-thrice": Job(PENDULUM, POLICIES["wrapped-thrice"], _sampled(epsilon=0.2)),
    "walk": Job(WALK, MLP, {"env_kwargs": {"noise": 0.5}} | OBSERVATIONS),
    "nested-spaces": Job(MIXED, MLP, _sampled(epsilon=0.2)),
    "failures": Job(WALK, MLP, {"seeds": [1, FAILING_SEED], "failure_fitness": -9} | OBSERVATIONS),
    "info": Job(WALK, MLP, {"info": WALK_INFO}),
    **{
        f"info-{how}": Job(WALK, MLP, {"info": {"cost": how, "is_success": how}})
        for how in ("last", "sum", "mean", "max", "min")
    },
    "info-hopper": Job(HOPPER, MLP, {"info": HOPPER_INFO}),
    "collect": Job(WALK, MLP, {"info": WALK_INFO}, "collect"),
    "collect-steps": Job(PENDULUM, FIXED_SPREAD, _sampled(steps=13), "collect"),
    "collect-choices": Job(CARTPOLE, GRU, {"epsilon": 0.3, "episodes": 1}, "collect"),
    "collect-nested-spaces": Job(MIXED, MLP, {"episodes": 1}, "collect"),
}
_ON_GYMNASIUM = {
    "team": Job(PAIR, TEAM),
    "team-of-one-policy": Job(PAIR, GRU, {"epsilon": 0.3}),
    "team-info": Job(PAIR, TEAM, {"info": {"left.cost": "sum"}}),
    "stint": Job(WALK, MLP, {"stint": 15, "info": WALK_INFO} | OBSERVATIONS),
    "stint-noise": Job(PENDULUM, POLICIES["masked-ctrnn"], {"stint": 25, "epsilon": 0.2}),
    "stint-memory": Job(CARTPOLE, POLICIES["lstm"], _sampled(stint=25)),
    "stint-hopper": Job(HOPPER, GRU, {"stint": 15}),
    "resume": Job(PENDULUM, GRU, {"stint": 7}, "resume"),
    "resume-noise": Job(CARTPOLE, POLICIES["masked-ctrnn"], _sampled(stint=7), "resume"),
    "resume-hopper": Job(HOPPER, GRU, {"stint": 3}, "resume"),
    "resume-team": Job(PAIR, TEAM, {"stint": 5}, "resume"),
}
_ON_TORCH = {"cnn": Job(PIXELS, CNN), "module": Job(WALK, MODULE)}

JOBS = {
    f"{engine}/{name}": job.on(engine)
    for engine, jobs in {
        "compiled": _ON_EVERY_ENGINE,
        "gymnasium": _ON_EVERY_ENGINE | _IN_PYTHON | _ON_GYMNASIUM,
        "torch": _ON_EVERY_ENGINE | _IN_PYTHON | _ON_TORCH,
    }.items()
    for name, job in jobs.items()
}
