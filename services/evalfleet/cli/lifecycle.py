"""What every long-running command shares: structured logs, and stopping on a signal."""

import json
import logging
import os
import signal
import threading
from datetime import UTC, datetime
from typing import NoReturn

from evalfleet.processes.parent import die_with

# Set by `evalfleet up` for the services that it starts.
PARENT_VARIABLE = "EVALFLEET_PARENT_PID"

_STANDARD = {*logging.makeLogRecord({}).__dict__, "message", "asctime"}
_ENCODER = json.JSONEncoder(default=str)


class JsonLines(logging.Formatter):
    """One object a line, with whatever was passed as `extra`."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **{name: value for name, value in record.__dict__.items() if name not in _STANDARD},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return _ENCODER.encode(line)


def log_as_json(level: str) -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its own lines are plain text.
    # No line shows these, and a scheduler writes two lines for each job.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("evalfleet").setLevel(level.upper())


def exit_now() -> NoReturn:
    """End the process now. Python would first wait for threads that call a peer which is away."""
    logging.shutdown()
    os._exit(0)


def stop_on_signals() -> threading.Event:
    """An event that SIGTERM, SIGHUP or Ctrl-C sets."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # For nohup.
            # From another thread, since the interrupted one may hold the event's own lock.
            signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
    if parent := os.environ.get(PARENT_VARIABLE):
        die_with(int(parent))
    return stopping
