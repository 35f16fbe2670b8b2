"""The one table of what each engine can do, and the choice of the fastest for a job."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

from evalfleet.actors.cnn import CnnActor, values_of_a_slot
from evalfleet.actors.native import NativeActor
from evalfleet.actors.preprocessing import preprocessed
from evalfleet.actors.sizing import SizedPolicy
from evalfleet.actors.team import TeamActor
from evalfleet.actors.torch.actor import TorchActor, model_info
from evalfleet.actors.torch.loaded_cnn import as_cnn
from evalfleet.devices.device import Device
from evalfleet.envs.compiled.catalogue import BUILT_IN, dynamics_of
from evalfleet.envs.compiled.checked import CompiledEnv, compiled
from evalfleet.envs.compiled.custom.registration import registered
from evalfleet.envs.compiled.dynamics import Dynamics
from evalfleet.envs.pool import EnvPool
from evalfleet.envs.wrappers import first_not_step_for_step
from evalfleet.policies.chain import Chain
from evalfleet.policies.cnn import CNN
from evalfleet.policies.module import TorchModule
from evalfleet.policies.own import Pickled
from evalfleet.policies.team import Team
from evalfleet.rollout.called import calling_actor
from evalfleet.rollout.compiled.loop import CompiledLoop
from evalfleet.rollout.cuda.check import check_against_cpu
from evalfleet.rollout.cuda.loop import CudaLoop
from evalfleet.rollout.loop import Loop
from evalfleet.rollout.python.batched import BatchedLoop
from evalfleet.rollout.python.calling import CallingLoop
from evalfleet.rollout.warp.loop import WarpLoop
from evalfleet.spec.errors import InvalidJobError, Unsupported
from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.options import Setup
from evalfleet.spec.planning import batch_of

PYTHON_BATCH = 16
MOST_CELLS = 2**26  # Over all slots: 256 MB.


class Need(StrEnum):
    """What a job may need, in the words that say why an engine cannot run it."""

    TEAM = "it is a team's environment"
    PYTHON_ENV = "it has no compiled form"
    PYTHON_WRAPPER = "the wrapper {wrapper} has no compiled form"
    SIMULATOR = "its compiled form calls a simulator or your own functions"
    NO_MUJOCO = "it is none of the MuJoCo tasks that have a compiled form"
    WRAPPERS = "the job has wrappers"
    PYTHON_POLICY = "the policy is Python code, and not an evalfleet.Compiled"
    GRAPH = "the ONNX model is no plain MLP: {graph}"
    ADAPTED = "the agent's own spaces differ from the environment's"
    OWN_FORWARD = "the policy is an evalfleet.Compiled"
    CNN = "the policy is a CNN"
    MODULE = "the policy is a TorchModule"
    CHAIN = "the policy is a Chain"
    OWN_INFO = "its compiled form gives no info"
    RESUME = "the job has resume"
    RESUME_CALLED = "the job has resume, which needs a built-in or a Compiled policy"


class Parts(NamedTuple):
    """What a loop is built from."""

    setup: Setup
    pool: EnvPool
    policies: list[SizedPolicy]
    device: Device
    heartbeat: Heartbeat


class Choice(NamedTuple):
    loop: Loop
    engine: str
    device: str = "cpu"
    warning: str = ""
    fallback: str = ""
    batch: int = 1  # How many episodes of one candidate a task should have


def _compiled_env(parts: Parts) -> CompiledEnv:
    dynamics = _dynamics(parts.setup)
    assert dynamics
    return compiled(dynamics, parts.pool.environment, thorough=not parts.setup.in_sweep)


def _on_device(kind: type[CudaLoop], engine: str, parts: Parts) -> Choice:
    setup, pool, (sized,), device, heartbeat = parts
    given = setup, pool.environment, _compiled_env(parts), sized, device
    check_against_cpu(kind, *given, heartbeat)
    return Choice(kind(*given), engine, device.name)


def _compiled(parts: Parts) -> Choice:
    setup, pool, (sized,), *_ = parts
    return Choice(CompiledLoop(setup, pool.environment, _compiled_env(parts), sized), "compiled")


def _gymnasium(parts: Parts) -> Choice:
    setup, pool, policies, *_ = parts
    if any(sized.is_called for sized in policies):
        actor = calling_actor(setup, pool.environment, policies)
        return Choice(CallingLoop(setup, pool, actor), "gymnasium")
    if isinstance(cnn := policies[0].policy, CNN):
        return _cnn(cnn, parts)
    networks = [sized.network for sized in policies if sized.network]
    slots = _slots(parts, PYTHON_BATCH, sum(one.cells + one.signals for one in networks))
    if any(one.forward for one in networks):  # If it hangs or crashes, the episode must be known.
        slots = 1
    if agents := pool.environment.agents:
        team = TeamActor(policies, agents, not isinstance(setup.policy, Team), slots)
        return Choice(BatchedLoop(setup, pool, team), "gymnasium")
    native = NativeActor(networks[0], policies[0].interface.inputs, slots)
    return Choice(BatchedLoop(setup, pool, preprocessed(native, policies[0])), "gymnasium")


def _cnn(policy: CNN, parts: Parts) -> Choice:
    setup, pool, (sized,), *_ = parts
    slots = _slots(parts, PYTHON_BATCH, values_of_a_slot(policy, sized.interface))
    loop = BatchedLoop(setup, pool, preprocessed(CnnActor(policy, sized.interface, slots), sized))
    return Choice(loop, "gymnasium", fallback=_why_alone(parts), batch=slots)


def _torch(parts: Parts) -> Choice:
    setup, pool, (sized,), device, heartbeat = parts
    warning = model_info(sized, device, heartbeat.busy).warning
    slots = _slots(parts, batch_of("torch", device.name), sized.interface.inputs)
    actor = TorchActor(sized, device, slots)
    loop = BatchedLoop(setup, pool, preprocessed(actor, sized))
    return Choice(loop, "torch", device.name, warning, _why_alone(parts))


def _why_alone(parts: Parts) -> str:
    if parts.pool.batched or parts.setup.max_batch:
        return ""
    return (
        f"{parts.setup.env} plays one episode at a time, since its instances may share state. "
        "If they do not, set max_batch"
    )


def _slots(parts: Parts, default: int, cells_each: int) -> int:
    wanted = (parts.setup.max_batch or default) if parts.pool.batched else 1
    return min(wanted, max(MOST_CELLS // cells_each, 1), 1024)


class Engine(NamedTuple):
    name: str  # as `engine=` has it
    title: str
    build: Callable[[Parts], Choice]
    cannot: tuple[Need, ...]


def _all_but(*met: Need) -> tuple[Need, ...]:
    return tuple(need for need in Need if need not in met)


_CALLED = Need.PYTHON_POLICY, Need.GRAPH, Need.ADAPTED
_LARGE = Need.CNN, Need.MODULE
CUDA = Engine(
    "compiled",
    "CUDA rollout",
    partial(_on_device, CudaLoop, "compiled"),
    _all_but(Need.NO_MUJOCO, Need.RESUME),
)
# A bookmark is replayed, and on a GPU Warp would not come to the same state again.
WARP = Engine(
    "warp",
    "Warp engine",
    partial(_on_device, WarpLoop, "warp"),
    _all_but(Need.PYTHON_ENV, Need.SIMULATOR),
)
COMPILED = Engine(
    "compiled",
    "compiled engine",
    _compiled,
    (Need.TEAM, Need.PYTHON_ENV, Need.PYTHON_WRAPPER, *_CALLED, *_LARGE, Need.OWN_INFO),
)
GYMNASIUM = Engine("gymnasium", "Gymnasium engine", _gymnasium, (Need.MODULE, Need.RESUME_CALLED))
TORCH = Engine(
    "torch",
    "torch engine",
    _torch,
    (Need.TEAM, *_CALLED, Need.OWN_FORWARD, Need.CHAIN, Need.RESUME),
)


def choose(parts: Parts) -> Choice:
    """The fastest that `engine=` allows. Raises InvalidJobError if none can run the job."""
    keeps_to_torch = _keeps_to_torch(parts)
    parts = parts._replace(policies=[*map(as_cnn, parts.policies)])
    setup, needs = parts.setup, _needs(parts)
    if setup.engine == "warp":  # Its physics is float32, so "auto" never picks it.
        fastest_first = [WARP]
    elif parts.device.name == "cpu":
        fastest_first = [COMPILED, *([TORCH, GYMNASIUM] if keeps_to_torch else [GYMNASIUM, TORCH])]
    elif Need.SIMULATOR in needs and setup.engine == "auto":  # Its pool was chosen for the GPU.
        fastest_first = [CUDA, TORCH, COMPILED, GYMNASIUM]
    else:
        fastest_first = [CUDA, COMPILED, TORCH, GYMNASIUM]
    passed_over, surprise = dict[Engine, str](), ""
    for engine in [one for one in fastest_first if setup.engine in ("auto", one.name)]:
        if unmet := [need for need in engine.cannot if need in needs]:
            passed_over[engine] = needs[unmet[0]]
            continue
        try:
            choice = engine.build(parts)
        except Unsupported as why:
            passed_over[engine] = surprise = str(why)
            if setup.engine == "auto":
                continue
            break
        slower = surprise and f"{setup.env} runs on the slower {engine.title}: {surprise}"
        reasons = [
            f"the {one.title} cannot run {setup.env}: {why}" for one, why in passed_over.items()
        ]
        of_fit = dict.fromkeys(text for sized in parts.policies for text in sized.fit.warnings)
        return choice._replace(
            warning=_sentences(*of_fit, slower, choice.warning, parts.pool.environment.warning),
            fallback=_sentences(*reasons[:1], choice.fallback),
        )
    # The slowest engines can do the most, so theirs are the reasons that matter.
    last = [*passed_over.values()][-2 if setup.engine == "auto" else -1 :]
    why_not = ", and ".join(last)
    if last == [Need.NO_MUJOCO]:
        tasks = (env for env, module in BUILT_IN.items() if module.startswith("mujoco."))
        why_not += f". These are: {', '.join(tasks)}"
    if last == [Need.PYTHON_ENV]:
        why_not += f". These have: {', '.join([*registered(), *BUILT_IN])}"
    raise InvalidJobError(f"engine: {setup.engine!r} cannot run {setup.env}: {why_not}")


def _keeps_to_torch(parts: Parts) -> bool:
    """A `CNN`'s own kernels are made for long episodes whose frames change little, as Atari's."""
    is_cnn = any(isinstance(sized.policy, CNN) for sized in parts.policies)
    return is_cnn and not parts.setup.atari and find_spec("torch") is not None


def _sentences(*texts: str) -> str:
    return ". ".join(filter(None, texts))


def _dynamics(setup: Setup) -> Dynamics | None:
    return None if setup.env_factory else dynamics_of(setup.env)


def _needs(parts: Parts) -> dict[Need, str]:
    """Each with its words."""
    setup, policies, dynamics = parts.setup, parts.policies, _dynamics(parts.setup)
    wrapper = first_not_step_for_step(setup.wrappers)
    graph = next(filter(None, (sized.why_no_network for sized in policies)), "")
    has = {
        Need.TEAM: parts.pool.environment.agents,
        Need.PYTHON_ENV: not dynamics,
        Need.PYTHON_WRAPPER: wrapper,
        Need.SIMULATOR: dynamics and not dynamics.equations,
        Need.NO_MUJOCO: not (dynamics and dynamics.task),
        Need.WRAPPERS: setup.wrappers,
        Need.PYTHON_POLICY: any(isinstance(sized.policy, Pickled) for sized in policies),
        Need.GRAPH: graph,
        Need.ADAPTED: any(sized.is_adapted for sized in policies),
        Need.OWN_FORWARD: any(sized.network and sized.network.forward for sized in policies),
        Need.CNN: any(isinstance(sized.policy, CNN) for sized in policies),
        Need.MODULE: any(isinstance(sized.policy, TorchModule) for sized in policies),
        Need.CHAIN: any(isinstance(sized.policy, Chain) for sized in policies),
        Need.OWN_INFO: setup.info and dynamics and dynamics.info is None,
        Need.RESUME: setup.bookmarks,
        Need.RESUME_CALLED: setup.bookmarks and any(sized.is_called for sized in policies),
    }
    return {need: need.format(wrapper=wrapper, graph=graph) for need in has if has[need]}
