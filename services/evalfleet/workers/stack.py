"""Where the user's code was when its worker crashed or hung, as `faulthandler` tells it."""

import contextlib
import faulthandler
import functools
import os
import re
import signal
import time
from pathlib import Path

from evalfleet.processes.memory import new_descriptor
from evalfleet.spec.report import TRACEBACK

ANSWER_SECONDS = 0.5
MOST_BYTES = 2**16
_OURS = str(Path(__file__).parent.parent)
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)


@functools.cache
def write_stack_to(descriptor: int) -> None:
    """In the child: on a fatal signal, and when the parent asks."""
    faulthandler.enable(descriptor, all_threads=False)
    faulthandler.register(signal.SIGUSR2, descriptor, all_threads=False)


class Stack:
    """The parent's end."""

    def __init__(self) -> None:
        self.descriptor = new_descriptor(0)

    def ask(self, child: int) -> None:
        """Only of a child that is about to be killed."""
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, signal.SIGUSR2)
        give_up = time.monotonic() + ANSWER_SECONDS
        while "runpy" not in self._text() and time.monotonic() < give_up:  # The outermost frame
            time.sleep(0.005)

    def read(self) -> str:
        frames = [
            f'  File "{file}", line {line}, in {name}'
            for file, line, name in _FRAME.findall(self._text())
            if not file.startswith((_OURS, "<frozen"))
        ]
        return TRACEBACK + "\n".join(frames[:20][::-1]) if frames else ""

    def close(self) -> None:
        os.close(self.descriptor)

    def _text(self) -> str:
        return os.pread(self.descriptor, MOST_BYTES, 0).decode(errors="replace")
