"""Runs each batch, and keeps what recent ones needed."""

from collections.abc import Hashable
from time import perf_counter

from evalfleet.code import opening
from evalfleet.devices.device import Device
from evalfleet.envs import generators
from evalfleet.envs.environment import Environment
from evalfleet.envs.pool import EnvPool, uses_generators
from evalfleet.populations.ancestors import with_rows_rebuilt
from evalfleet.rollout import sweeps
from evalfleet.rollout.rollout import Rollout
from evalfleet.spec import spaces
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.job import Batch
from evalfleet.spec.options import Setup
from evalfleet.spec.report import Outcomes, Rejection, Report, shortened

# Jobs that share a worker take turns, and none should pay for a rebuild at each turn.
WARM_SETUPS = 8
WARM_IN_A_SWEEP = 64


class Runner:
    """Runs batches, one at a time. A job's own modules are unpacked in `folder`, only once."""

    def __init__(self, device: Device, folder: str = "") -> None:
        self._device, self._folder, self._has_modules = device, folder, False
        self._environments: dict[Hashable, Environment] = {}
        self._latest: Environment | None = None
        self._warm: dict[Hashable, Rollout] = {}  # The most recently used comes last.

    def run(self, batch: Batch, heartbeat: Heartbeat) -> Report | Rejection:
        try:
            if batch.setup.code:
                self._open_code(batch.setup)
            if sweep := batch.setup.sweep:
                return sweeps.run(self._run_plain, sweep, batch, heartbeat)
            return self._run_plain(batch, heartbeat)
        except InvalidJobError as error:
            return Rejection(shortened(str(error)))

    def close(self) -> None:
        self._warm.clear()
        self._close_all_but(None)

    def _open_code(self, setup: Setup) -> None:
        for library in (library for code in setup.code for library in code.libraries):
            opening.require(library)
        if setup.env_modules and not self._has_modules:
            opening.import_modules(setup.env_modules, self._folder)
            self._has_modules = True

    def _run_plain(self, batch: Batch, heartbeat: Heartbeat) -> Report:
        environment = self._latest = self._environment(setup := batch.setup)
        if setup.spaces_only:
            return Report(Outcomes.blank(0), spaces_json=spaces.to_json(environment.spaces))
        with generators.preserved(uses_generators(environment, setup)):
            return _run(self._rollout(setup, environment, heartbeat), batch, heartbeat)

    def _environment(self, setup: Setup) -> Environment:
        own = self._environments.get(key := setup.recipe)
        if own and not own.is_current():
            self._warm = {
                k: one for k, one in self._warm.items() if one.pool.environment is not own
            }
            own = None
        elif own and own is self._latest and not setup.max_batch:
            return own
        self._close_all_but(own)
        for other in self._environments.values():
            # `max_batch` counts all of a worker's instances, and another's could disturb its own.
            if other is not own and (setup.max_batch or not other.self_contained):
                other.keep_at_most(0)
        if own is None:
            own = Environment(key)
            self._environments[key] = own
        return own

    def _close_all_but(self, wanted: Environment | None) -> None:
        """Those of the warm setups stay too."""
        needed = {wanted, *(rollout.pool.environment for rollout in self._warm.values())}
        for key in [key for key, one in self._environments.items() if one not in needed]:
            self._environments.pop(key).keep_at_most(0)

    def _rollout(self, setup: Setup, environment: Environment, heartbeat: Heartbeat) -> Rollout:
        """What a policy has learnt is quick to replace, and the probes' verdict outlasts it."""
        rollout = self._warm.pop(setup.structure, None)
        if rollout is None or (rollout.setup is not setup and rollout.setup != setup):
            pool = rollout.pool if rollout else EnvPool(environment, setup)
            rollout = Rollout(setup, pool, self._device, heartbeat)
        self._warm[setup.structure] = rollout
        alike = [key for key, one in self._warm.items() if one.setup.in_sweep == setup.in_sweep]
        if len(alike) > (WARM_IN_A_SWEEP if setup.in_sweep else WARM_SETUPS):
            del self._warm[alike[0]]
        return rollout


def _run(rollout: Rollout, batch: Batch, heartbeat: Heartbeat) -> Report:
    if not batch.candidates:
        return Report(Outcomes.blank(0), num_params=rollout.num_params)
    given = sum(lineage.num_params for lineage in batch.lineages) or batch.weights.shape[1]
    if given != (rollout.num_params or 1):  # With no weights, a row is a candidate's number.
        raise InvalidJobError(
            f"weights: expected shape ({batch.candidates}, {rollout.num_params}) for this policy "
            f"on {batch.setup.env}, got ({batch.candidates}, {given})"
        )
    choice, began = rollout.choice(heartbeat), perf_counter()
    outcomes = Outcomes.blank(0)
    if len(batch):
        outcomes = rollout.run(with_rows_rebuilt(batch, heartbeat), heartbeat)
    seconds, warning = perf_counter() - began, shortened(choice.warning)
    about = choice.engine, given, seconds, warning, choice.device, shortened(choice.fallback)
    return Report(outcomes, *about, batch=choice.batch)
