"""One setup, made ready to run: its environment, its policies, its loop and its recorders."""

import contextlib

import numpy as np

from evalfleet import recorders
from evalfleet.actors import sizing
from evalfleet.actors.kernels.exploration import first_noise
from evalfleet.actors.kernels.own import own_forward
from evalfleet.actors.torch.actor import model_info
from evalfleet.devices.device import Device
from evalfleet.devices.retries import run_with_retries
from evalfleet.envs.pool import EnvPool
from evalfleet.policies.cnn import CNN
from evalfleet.policies.team import Team
from evalfleet.rollout import endings, select
from evalfleet.rollout.loop import Recording
from evalfleet.spec import checks
from evalfleet.spec.episodes import Episodes
from evalfleet.spec.errors import PlayAgain
from evalfleet.spec.heartbeat import PREPARING, Heartbeat
from evalfleet.spec.job import Batch
from evalfleet.spec.options import Setup
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import Columns


class Rollout:
    """Raises InvalidJobError if the policy does not fit. The loop is built when first needed."""

    def __init__(self, setup: Setup, pool: EnvPool, device: Device, heartbeat: Heartbeat) -> None:
        self.setup, self.pool, self._device = setup, pool, device
        self._agents = [agent.name for agent in pool.environment.agents]
        self._policies = sizing.size(setup, pool.environment.interface, pool.environment.agents)
        names = [*setup.recorders, *(["agent_returns"] if self._agents else [])]
        self._recorders = [recorders.named(name) for name in names]
        self._signals = frozenset(s for kind in self._recorders for s in kind.signals_for(setup))
        self._choice: select.Choice | None = None
        sizes = [self._row_size(sized, _Preparing(heartbeat)) for sized in self._policies]
        self.num_params = sum(sizes) if isinstance(setup.policy, Team) else sizes[0]

    def choice(self, heartbeat: Heartbeat) -> select.Choice:
        if self._choice is None:
            parts = self.setup, self.pool, self._policies, self._device, _Preparing(heartbeat)
            self._choice = select.choose(select.Parts(*parts))
        return self._choice

    def run(self, batch: Batch, heartbeat: Heartbeat) -> Outcomes:
        """Play each episode once. One that fails is marked, and the rest go on."""
        while True:
            with contextlib.suppress(PlayAgain):
                return run_with_retries(self._run, batch, heartbeat)

    def _run(self, batch: Batch, heartbeat: Heartbeat) -> Outcomes:
        setup, environment = self.setup, self.pool.environment
        networks = [one.network for one in self._policies if batch.resume]
        memories = [network.memory if network else 0 for network in networks]
        episodes = Episodes(batch, first_noise(batch.seeds, len(self._policies)), memories)
        active = [kind(setup, episodes, self._agents) for kind in self._recorders]

        def add(steps: Columns) -> None:
            for recorder in active:
                recorder.add(steps)

        recording = Recording(self._signals, add)
        limit, outcomes = environment.step_limit(setup.max_steps), episodes.outcomes
        if batch.resume:
            endings.resume(episodes, batch.resume, environment, limit)
        loop = self.choice(heartbeat).loop
        with loop.load(batch.weights, episodes, recording, heartbeat) as play:
            if setup.stint:
                endings.play_stint(play, episodes, batch.seeds, limit, setup.stint)
            else:
                endings.play_once(play, episodes, limit, environment.longest)
        for recorder in active:
            if episodes.ok.any():
                recorder.write(outcomes)
        for values in outcomes.columns.values() if outcomes.causes else ():
            values[~episodes.ok] = np.nan
        return outcomes.first(episodes.kept)

    def _row_size(self, sized: sizing.SizedPolicy, heartbeat: Heartbeat) -> int:
        if sized.network and sized.network.forward:
            own_forward(sized.network.forward)  # So that a dry run meets Numba's refusal too.
        if sized.network or sized.is_called:
            return sized.num_params
        if self._agents:
            expected = "a policy other than a CNN or a TorchModule for an agent of a team"
            raise checks.invalid("policy", expected, sized.policy)
        if isinstance(cnn := sized.policy, CNN):
            return cnn.row_size(sized.interface.shape, sized.interface.outputs) + sized.context
        self.choice(heartbeat)  # So that an engine that cannot run it is named before torch loads.
        return model_info(sized, self._device, heartbeat.busy).cells + sized.context


class _Preparing:
    """A heartbeat that blames no episode."""

    def __init__(self, heartbeat: Heartbeat) -> None:
        self._heartbeat = heartbeat

    def busy(self, episode: int = PREPARING) -> None:
        self._heartbeat.busy(PREPARING)

    stepping = turn = busy
