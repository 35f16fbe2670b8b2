"""The Gymnasium engine's way with environments, and torch for the policy."""

from contextlib import closing

from evalfleet.engines.device import Device, OutOfMemory, patiently, persevere
from evalfleet.engines.engine import Pulse
from evalfleet.engines.environment import Environment
from evalfleet.engines.gymnasium.engine import Dealer, seats_for
from evalfleet.engines.torch.actors import TorchActors
from evalfleet.engines.torch.blueprint import Blueprint, Facts, Layout
from evalfleet.policies.network import Network
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.job import Batch
from evalfleet.spec.options import Setup
from evalfleet.spec.planning import TORCH_BATCH
from evalfleet.spec.report import Outcomes


class TorchEngine:
    """Raises InvalidJobError if the device cannot build the network. Only a module has none."""

    name = "torch"

    def __init__(
        self,
        setup: Setup,
        environment: Environment,
        network: Network | None,
        device: Device,
        pulse: Pulse,
    ) -> None:
        interface = environment.interface
        layout = Layout.of(network) if network else None
        constants = network.program.constants.tobytes() if network else b""
        blueprint = Blueprint(
            setup.policy, interface.shape, interface.pixels, interface.outputs, constants, layout
        )

        def ask() -> Facts:
            with closing(device.open(blueprint, {}, pulse.busy)) as session:
                return Facts(*session.facts)

        try:
            cells, self.warning = patiently(ask, pulse)
        except OutOfMemory as error:
            raise InvalidJobError(f"policy: the device has no memory for it: {error}") from None
        self.num_params: int = network.num_params if network else cells
        self.device = device.name
        seats = seats_for(setup, TORCH_BATCH, interface.inputs)
        actors = TorchActors(device, blueprint, interface, network, seats)
        self._dealer = Dealer(setup, environment, actors)

    def run(self, batch: Batch, pulse: Pulse) -> Outcomes:
        return persevere(self._dealer.run, batch, pulse)
