"""Builds what one setup needs, and picks its engine."""

from dataclasses import replace

from evalfleet.engines import compiled
from evalfleet.engines.compiled.cuda import engine as cuda
from evalfleet.engines.device import Device
from evalfleet.engines.engine import PREPARING, Engine, Pulse, StandsAside
from evalfleet.engines.environment import Environment
from evalfleet.engines.gymnasium import GymnasiumEngine
from evalfleet.engines.gymnasium.team import Lineup
from evalfleet.engines.torch import TorchEngine
from evalfleet.policies.network import Architecture, Network
from evalfleet.policies.team import Team
from evalfleet.policies.wrappers import innermost
from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.options import Setup


class Prepared:
    """A setup's environment and network. The engine is built when it is first needed."""

    def __init__(
        self, setup: Setup, environment: Environment, device: Device, pulse: Pulse
    ) -> None:
        self.environment, self._device = environment, device
        self.warning = ""
        self._engine: Engine | None = None
        self._cast: Network | Lineup | None = None
        if setup.stint:  # Only the Gymnasium engine can reach into an episode's memory.
            checks.choice("engine (for a stint)", setup.engine, ["auto", "gymnasium"])
            if not isinstance(innermost(setup.policy), Architecture | Team):
                expected = "an MLP or a built-in recurrent policy, for a stint"
                raise checks.invalid("policy", expected, setup.policy)
            setup = replace(setup, engine="gymnasium")
        if environment.team:
            checks.choice("engine (for a team)", setup.engine, ["auto", "gymnasium"])
            self._setup, self._cast = setup, Lineup(setup, environment.team)
            self.num_params = self._cast.num_params
            return
        if isinstance(setup.policy, Team):
            raise checks.invalid("env", "a PettingZoo parallel environment for a Team", setup.env)
        # The view does what the wrappers ask for, so an engine meets only the innermost policy.
        self._view, policy = environment.seen_by(setup), innermost(setup.policy)
        self._setup = replace(setup, policy=policy)
        if isinstance(policy, Architecture):
            self._cast = policy.network(self._view.interface)
            self.num_params = self._cast.num_params + self._view.context
        elif setup.engine in ("auto", "torch"):
            engine = self._engine = self._torch(None, _Preparing(pulse))
            self.num_params = engine.num_params + self._view.context
        else:
            expected = f"'torch' or 'auto' for a {type(policy).__name__}"
            raise checks.invalid("engine", expected, setup.engine)

    def engine(self, pulse: Pulse) -> Engine:
        if self._engine is None:
            assert self._cast
            if isinstance(self._cast, Lineup):
                self._engine = GymnasiumEngine(self._setup, self.environment, self._cast.roles())
            else:
                self._engine = self._choose(self._cast, _Preparing(pulse))
        return self._engine

    def _choose(self, network: Network, pulse: Pulse) -> Engine:
        """Left to itself, a worker with a GPU always uses it."""
        setup, environment, has_gpu = self._setup, self._view, self._device.name != "cpu"
        on_gpu = has_gpu and cuda.covers(setup.env)
        applies = on_gpu if has_gpu else compiled.covers(setup.env)
        applies = applies and not compiled.unmodelled(setup, environment)
        if setup.engine == "compiled" or (setup.engine == "auto" and applies):
            try:
                if on_gpu:
                    return cuda.checked_engine(setup, environment, network, self._device, pulse)
                return compiled.CompiledEngine(setup, environment, network)
            except StandsAside as why:
                if setup.engine == "compiled":
                    raise InvalidJobError(
                        f"engine: 'compiled' cannot run {setup.env}: {why}"
                    ) from None
                slower = "torch" if has_gpu else "Gymnasium"
                self.warning = f"{setup.env} runs on the slower {slower} engine: {why}"
        if setup.engine == "torch" or (setup.engine == "auto" and has_gpu):
            return self._torch(network, pulse)
        return GymnasiumEngine(setup, environment, network)

    def _torch(self, network: Network | None, pulse: Pulse) -> TorchEngine:
        engine = TorchEngine(self._setup, self._view, network, self._device, pulse)
        self.warning = self.warning or engine.warning
        return engine


class _Preparing:
    """A pulse that blames no episode."""

    def __init__(self, pulse: Pulse) -> None:
        self._pulse = pulse

    def busy(self, episode: int = PREPARING) -> None:
        self._pulse.busy(PREPARING)

    stepping = turn = busy
