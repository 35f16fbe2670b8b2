"""Runs each batch on its engine, and keeps the recent ones warm."""

from dataclasses import replace
from operator import attrgetter
from time import perf_counter

from evalfleet.engines.device import Device
from evalfleet.engines.engine import Pulse
from evalfleet.engines.environment import Environment
from evalfleet.engines.prepared import Prepared
from evalfleet.engines.torch import OwnCpu
from evalfleet.populations.ancestors import ANCESTORS
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.job import Batch
from evalfleet.spec.options import Setup
from evalfleet.spec.report import Outcomes, Rejection, Report, shortened

# Jobs that share a worker take turns, and none should pay for a rebuild at each turn.
WARM_SETUPS = 8
_ENVIRONMENT = attrgetter("env", "env_kwargs_json", "atari")


class Runner:
    """Runs batches, one at a time."""

    def __init__(self, device: Device | None = None) -> None:
        self._device = device or OwnCpu()
        self._warm: dict[Setup, Prepared] = {}  # The most recently used comes last.

    def run(self, batch: Batch, pulse: Pulse) -> Report | Rejection:
        try:
            prepared = self._prepare(batch.setup, pulse)
            num_params = prepared.num_params
            if not batch.candidates:
                return Report(Outcomes.blank(0), num_params=num_params)
            _check_shape(batch, num_params)
            engine = prepared.engine(pulse)
        except InvalidJobError as error:
            return Rejection(shortened(str(error)))
        began = perf_counter()
        if batch.lineages and len(batch):
            weights = ANCESTORS.rebuild(batch.lineages, batch.weights, pulse.busy)
            batch = replace(batch, weights=weights, lineages=())
        outcomes = engine.run(batch, pulse) if len(batch) else Outcomes.blank(0)
        seconds = perf_counter() - began
        warning = shortened(prepared.warning)
        return Report(outcomes, engine.name, num_params, seconds, warning, engine.device)

    def close(self) -> None:
        while self._warm:
            self._warm.popitem()[1].environment.keep_at_most(0)

    def _prepare(self, setup: Setup, pulse: Pulse) -> Prepared:
        self._forget_if_replaced(setup.env)
        self._make_room(setup)
        prepared = self._warm.pop(setup, None) or Prepared(
            setup, self._environment(setup), self._device, pulse
        )
        self._warm[setup] = prepared
        if len(self._warm) > WARM_SETUPS:
            oldest = self._warm.pop(next(iter(self._warm))).environment
            if all(other.environment is not oldest for other in self._warm.values()):
                oldest.keep_at_most(0)
        return prepared

    def _forget_if_replaced(self, env_id: str) -> None:
        """In a notebook, an id is registered again each time that its cell is run."""
        for setup, prepared in list(self._warm.items()):
            if setup.env == env_id and not prepared.environment.is_current():
                self._warm.pop(setup).environment.keep_at_most(0)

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
        return Environment(setup.env, setup.env_kwargs_json, setup.atari)


def _same_environment(one: Setup, other: Setup) -> bool:
    return _ENVIRONMENT(one) == _ENVIRONMENT(other)


def _check_shape(batch: Batch, num_params: int) -> None:
    given = sum(lineage.num_params for lineage in batch.lineages) or batch.weights.shape[1]
    if given != num_params:
        raise InvalidJobError(
            f"weights: expected shape ({batch.candidates}, {num_params}) for this policy on "
            f"{batch.setup.env}, got ({batch.candidates}, {given})"
        )
