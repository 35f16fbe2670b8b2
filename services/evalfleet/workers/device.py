"""The device that a worker's policies run on."""

import importlib.util

from evalfleet.devices import names
from evalfleet.devices.device import Device, Processor
from evalfleet.devices.link import Link
from evalfleet.devices.local import LocalDevice
from evalfleet.spec.errors import InvalidJobError, how_to_install
from evalfleet.workers.worker import WorkerConfig


def device_of(config: WorkerConfig) -> Device:
    if config.device_sockets:
        return Link(names.parse(config.device)[0], *config.device_sockets)
    return LocalDevice(_own_cpu)


def _own_cpu() -> Processor:
    if not importlib.util.find_spec("torch"):
        raise InvalidJobError(
            "engine: the torch engine needs the 'torch' extra where the workers run. "
            + how_to_install("torch")
        )
    from evalfleet.actors.torch.processor import TorchProcessor

    return TorchProcessor("cpu")
