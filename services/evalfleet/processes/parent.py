"""Ends a process when its parent ends, however the parent does."""

import ctypes
import os
import signal
import sys
import threading
import time

_PR_SET_PDEATHSIG = 1


def die_with(parent: int, how: signal.Signals = signal.SIGKILL) -> None:
    """On Linux "parent" means the thread that started this process, so that thread must last."""
    if sys.platform == "linux":
        # The kernel does it, so it works on a process that is stopped or stuck in C.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(how))
    else:
        threading.Thread(target=_watch, args=(parent, how), daemon=True).start()
    if os.getppid() != parent:
        os._exit(1)


def _watch(parent: int, how: signal.Signals) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.kill(os.getpid(), how)
