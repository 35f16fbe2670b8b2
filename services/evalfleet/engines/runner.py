"""Picks an engine for each batch, and keeps the recent ones warm."""

from time import perf_counter

from evalfleet.core.errors import InvalidJobError
from evalfleet.core.job import Batch
from evalfleet.core.report import Outcomes, Rejection, Report, shortened
from evalfleet.core.spec import Setup
from evalfleet.engines import compiled
from evalfleet.engines.engine import Engine, Pulse, StandsAside
from evalfleet.engines.environment import Environment
from evalfleet.engines.gymnasium import GymnasiumEngine
from evalfleet.policies.network import Architecture

# Jobs that share a worker take turns, and none should pay for a rebuild at each turn.
WARM_SETUPS = 8


class Prepared:
    """A setup's environment and network. The engine is built when an episode first needs it."""

    def __init__(self, setup: Setup, environment: Environment) -> None:
        assert isinstance(setup.policy, Architecture)
        self._setup = setup
        self.environment = environment
        self.network = setup.policy.network(environment.interface)
        self.warning = ""
        self._engine: Engine | None = None

    def engine(self) -> Engine:
        if self._engine is None:
            self._engine = self._choose()
        return self._engine

    def _choose(self) -> Engine:
        setup = self._setup
        if setup.engine == "compiled" or (setup.engine == "auto" and compiled.covers(setup.env)):
            try:
                return compiled.CompiledEngine(setup, self.environment, self.network)
            except StandsAside as why:
                if setup.engine == "compiled":
                    raise InvalidJobError(
                        f"engine: 'compiled' cannot run {setup.env}: {why}"
                    ) from None
                self.warning = f"{setup.env} runs on the slower Gymnasium engine: {why}"
        return GymnasiumEngine(setup, self.environment, self.network)


class Runner:
    """Runs batches, one at a time."""

    def __init__(self) -> None:
        self._warm: dict[Setup, Prepared] = {}  # The most recently used comes last.

    def run(self, batch: Batch, pulse: Pulse) -> Report | Rejection:
        try:
            prepared = self._prepare(batch.setup)
            num_params = prepared.network.num_params
            if not batch.candidates:
                return Report(Outcomes.blank(0), num_params=num_params)
            if batch.weights.shape[1] != num_params:
                raise InvalidJobError(_wrong_shape(batch, num_params))
            engine = prepared.engine()
        except InvalidJobError as error:
            return Rejection(shortened(str(error)))
        began = perf_counter()
        outcomes = engine.run(batch, pulse) if len(batch) else Outcomes.blank(0)
        seconds = perf_counter() - began
        return Report(outcomes, engine.name, num_params, seconds, shortened(prepared.warning))

    def close(self) -> None:
        while self._warm:
            self._warm.popitem()[1].environment.keep_at_most(0)

    def _prepare(self, setup: Setup) -> Prepared:
        self._make_room(setup)
        prepared = self._warm.pop(setup, None) or Prepared(setup, self._environment(setup))
        self._warm[setup] = prepared
        if len(self._warm) > WARM_SETUPS:
            oldest = self._warm.pop(next(iter(self._warm))).environment
            if all(other.environment is not oldest for other in self._warm.values()):
                oldest.keep_at_most(0)
        return prepared

    def _make_room(self, setup: Setup) -> None:
        """`max_batch` counts all of a worker's environments, idle ones of other jobs too."""
        if setup.max_batch is not None:
            for other, prepared in self._warm.items():
                if not _same_environment(other, setup):
                    prepared.environment.keep_at_most(0)

    def _environment(self, setup: Setup) -> Environment:
        for other, prepared in self._warm.items():
            if _same_environment(other, setup):
                return prepared.environment
        return Environment(setup.env, setup.env_kwargs_json)


def _same_environment(one: Setup, other: Setup) -> bool:
    return (one.env, one.env_kwargs_json) == (other.env, other.env_kwargs_json)


def _wrong_shape(batch: Batch, num_params: int) -> str:
    candidates = batch.candidates
    return (
        f"weights: expected shape ({candidates}, {num_params}) for this policy on "
        f"{batch.setup.env}, got ({candidates}, {batch.weights.shape[1]})"
    )
