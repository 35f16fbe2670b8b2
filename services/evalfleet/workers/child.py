"""A worker process's whole life: import, then run batches until the pipe closes."""

import contextlib
import faulthandler
import gc
import os
import socket
import sys

from evalfleet.processes import descendants
from evalfleet.processes.allocator import keep_buffers
from evalfleet.processes.parent import die_with
from evalfleet.processes.pipe import Pipe
from evalfleet.spec.errors import ConfigurationError
from evalfleet.spec.heartbeat import PREPARING
from evalfleet.spec.job import Batch
from evalfleet.workers.heartbeat import SharedHeartbeat
from evalfleet.workers.stack import write_stack_to
from evalfleet.workers.worker import OUTDATED, Abandoned, WorkerConfig, WorkerLost


def serve(pipe: Pipe, heartbeat: SharedHeartbeat, stack: int) -> None:
    gc.disable()  # Imports make much that lasts and little garbage.
    # Imported only now, so that its end is tied to its parent during this slow step.
    from evalfleet.rollout.runner import Runner
    from evalfleet.spec.errors import describe
    from evalfleet.workers.device import device_of
    from evalfleet.workers.software import LoadedSoftware

    gc.freeze()
    gc.enable()
    config: WorkerConfig = pipe.receive()
    if config.device_sockets:  # No environment's module may take the GPU for itself.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    device = device_of(config)
    try:
        software = LoadedSoftware(config)
    except ConfigurationError as error:
        return pipe.send(error)
    keep_buffers()
    pipe.send(software.text)
    with contextlib.closing(Runner(device, config.folder)) as runner:
        setup = None
        while True:
            fields = pipe.receive()
            setup = fields.setdefault("setup", setup)
            batch = Batch(**fields)
            if batch.setup.code:
                write_stack_to(stack)
            reply: object
            try:
                reply = runner.run(batch, heartbeat)
            except Abandoned:
                reply = None
            except Exception as error:
                reply = WorkerLost(describe(error), heartbeat.episode)
            pipe.send(WorkerLost(OUTDATED, PREPARING) if software.is_outdated() else reply)


if __name__ == "__main__":
    parent, end, shared, stack = map(int, sys.argv[1:])
    del sys.argv[1:]  # A simulator may parse them.
    die_with(parent)
    faulthandler.enable()
    os.set_inheritable(end, False)
    descendants.end_with_this_process()
    with contextlib.suppress(EOFError, ConnectionError):
        serve(Pipe(socket.socket(fileno=end)), SharedHeartbeat(shared), stack)
