"""The whole life of the process that owns a device."""

import contextlib
import faulthandler
import socket
import sys

from evalfleet.devices.device import Processor
from evalfleet.devices.driver import missing_driver
from evalfleet.devices.server import Server
from evalfleet.processes.parent import die_with
from evalfleet.processes.pipe import Pipe
from evalfleet.spec.errors import ConfigurationError, how_to_install
from evalfleet.workers.worker import import_env_modules


def _start(kind: str, index: int) -> Processor:
    """Its error names all that is missing: the driver, a library, or memory."""
    causes = [missing_driver() if kind == "cuda" else ""]
    try:
        from evalfleet.actors.torch.processor import TorchProcessor

        return TorchProcessor(kind, index)
    except ImportError as error:
        causes.append(f"A library is missing: {error}. {how_to_install('cuda')}")
    except Exception as error:
        causes.append(str(error).strip())
    cause = ". ".join(filter(None, causes))
    raise ConfigurationError(f"device: {kind}:{index} cannot be used: {cause}")


def main(parent: Pipe, workers: socket.socket) -> None:
    kind, index, env_modules = parent.receive()
    try:
        processor = _start(kind, index)
        import_env_modules(env_modules)
    except ConfigurationError as error:
        return parent.send(error)
    parent.send((processor.siblings, processor.memory()))
    return Server(processor, parent, workers).serve()


if __name__ == "__main__":
    parent_id, *descriptors = map(int, sys.argv[1:])
    die_with(parent_id)
    faulthandler.enable()
    to_parent, to_workers = (socket.socket(fileno=descriptor) for descriptor in descriptors)
    to_parent.set_inheritable(False)
    to_workers.set_inheritable(False)
    with contextlib.suppress(EOFError, ConnectionError):
        main(Pipe(to_parent), to_workers)
