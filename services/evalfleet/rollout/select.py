"""The one table of what each engine can do, and the choice of the fastest for a job."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from evalfleet.actors.native import NativeActor
from evalfleet.actors.preprocessing import preprocessed
from evalfleet.actors.sizing import SizedPolicy
from evalfleet.actors.team import TeamActor
from evalfleet.actors.torch.actor import TorchActor, model_info
from evalfleet.devices.device import Device
from evalfleet.envs.compiled.catalogue import dynamics_of
from evalfleet.envs.compiled.checked import CompiledEnv, compiled
from evalfleet.envs.pool import EnvPool
from evalfleet.policies.team import Team
from evalfleet.rollout.compiled.loop import CompiledLoop
from evalfleet.rollout.cuda.loop import CudaLoop
from evalfleet.rollout.loop import Loop
from evalfleet.rollout.python.loop import PythonLoop
from evalfleet.spec.errors import InvalidJobError, Unsupported
from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.options import Setup
from evalfleet.spec.planning import TORCH_BATCH

PYTHON_BATCH = 16
MOST_CELLS = 2**26  # Over all slots: 256 MB.


class Need(StrEnum):
    """What a job may need, in words that follow "cannot run"."""

    TEAM = "a team"
    PYTHON_ENV = "an environment that has no compiled form"
    SIMULATOR = "dynamics that call a simulator or your own functions"
    MODULE = "a CNN or a TorchModule"
    OWN_INFO = "info on a form of your own"
    RESUME = "resume"
    RECORDERS = "a job that records more than returns"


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


def _compiled_env(parts: Parts) -> CompiledEnv:
    dynamics = dynamics_of(parts.setup.env)
    assert dynamics
    return compiled(dynamics, parts.pool.environment)


def _cuda(parts: Parts) -> Choice:
    setup, pool, (sized,), device, heartbeat = parts
    loop = CudaLoop(setup, pool.environment, _compiled_env(parts), sized, device)
    loop.check(heartbeat)
    return Choice(loop, "compiled", device.name)


def _compiled(parts: Parts) -> Choice:
    setup, pool, (sized,), *_ = parts
    return Choice(CompiledLoop(setup, pool.environment, _compiled_env(parts), sized), "compiled")


def _gymnasium(parts: Parts) -> Choice:
    setup, pool, policies, *_ = parts
    networks = [sized.network for sized in policies if sized.network]
    slots = _slots(parts, PYTHON_BATCH, sum(one.cells + one.signals for one in networks))
    if agents := pool.environment.agents:
        team = TeamActor(policies, agents, not isinstance(setup.policy, Team), slots)
        return Choice(PythonLoop(setup, pool, team), "gymnasium")
    actor = NativeActor(networks[0], policies[0].interface.inputs, slots)
    return Choice(PythonLoop(setup, pool, preprocessed(actor, policies[0])), "gymnasium")


def _torch(parts: Parts) -> Choice:
    setup, pool, (sized,), device, heartbeat = parts
    warning = model_info(sized, device, heartbeat.busy).warning
    actor = TorchActor(sized, device, _slots(parts, TORCH_BATCH, sized.interface.inputs))
    loop = PythonLoop(setup, pool, preprocessed(actor, sized))
    alone = (
        f"{setup.env} plays one episode at a time, since its instances may share state. "
        "If they do not, set max_batch"
    )
    fallback = "" if pool.batched or setup.max_batch else alone
    return Choice(loop, "torch", device.name, warning, fallback)


def _slots(parts: Parts, default: int, cells_each: int) -> int:
    wanted = (parts.setup.max_batch or default) if parts.pool.batched else 1
    return min(wanted, max(MOST_CELLS // cells_each, 1), 1024)


class Engine(NamedTuple):
    name: str  # as `engine=` has it
    title: str
    build: Callable[[Parts], Choice]
    cannot: tuple[Need, ...]


CUDA = Engine("compiled", "a CUDA rollout", _cuda, tuple(Need))
COMPILED = Engine(
    "compiled",
    "the compiled engine",
    _compiled,
    (Need.TEAM, Need.PYTHON_ENV, Need.MODULE, Need.OWN_INFO),
)
GYMNASIUM = Engine("gymnasium", "the Gymnasium engine", _gymnasium, (Need.MODULE,))
TORCH = Engine("torch", "the torch engine", _torch, (Need.TEAM, Need.RESUME))


def choose(parts: Parts) -> Choice:
    """The fastest that `engine=` allows. Raises InvalidJobError if none can run the job."""
    setup, needs = parts.setup, _needs(parts)
    if parts.device.name == "cpu":
        fastest_first = [COMPILED, GYMNASIUM, TORCH]
    elif Need.SIMULATOR in needs and setup.engine == "auto":  # Its pool was chosen for the GPU.
        fastest_first = [CUDA, TORCH, COMPILED, GYMNASIUM]
    else:
        fastest_first = [CUDA, COMPILED, TORCH, GYMNASIUM]
    reasons, surprise = [], ""
    for engine in [one for one in fastest_first if setup.engine in ("auto", one.name)]:
        if unmet := [need for need in engine.cannot if need in needs]:
            reasons.append(f"{engine.title} cannot run {unmet[0]}")
            continue
        try:
            choice = engine.build(parts)
        except Unsupported as why:
            reasons.append(surprise := str(why))
            continue
        title = engine.title.removeprefix("the ")
        slower = surprise and f"{setup.env} runs on the slower {title}: {surprise}"
        return choice._replace(
            warning=". ".join(
                filter(None, [slower, choice.warning, parts.pool.environment.warning])
            ),
            fallback=". ".join(filter(None, [surprise or "".join(reasons[:1]), choice.fallback])),
        )
    why_not = "; ".join(reasons[1:] if setup.engine == "auto" else reasons[-1:])
    raise InvalidJobError(f"engine: {setup.engine!r} cannot run {setup.env}: {why_not}")


def _needs(parts: Parts) -> set[Need]:
    setup, dynamics = parts.setup, dynamics_of(parts.setup.env)
    has = {
        Need.TEAM: parts.pool.environment.agents,
        Need.PYTHON_ENV: not dynamics,
        Need.SIMULATOR: dynamics and not dynamics.equations,
        Need.MODULE: not all(sized.network for sized in parts.policies),
        Need.OWN_INFO: setup.info and dynamics and dynamics.info is None,
        Need.RESUME: setup.bookmarks,
        Need.RECORDERS: setup.recorders,
    }
    return {need for need, present in has.items() if present}
