"""Runs a program as a user would: in a process of its own, perhaps on a terminal."""

import contextlib
import os
import pty
import subprocess
import sys
import termios
import textwrap

from tests.support.cluster import ENVS, clean_environment


def script(folder, source):
    """The command that runs `source` as a file."""
    path = folder / "script.py"
    path.write_text(textwrap.dedent(source))
    return [sys.executable, str(path)]


def opening(fleet_kind, request):
    """The expression that gives a script a fleet of this kind."""
    if fleet_kind == "local":
        return f"ef.local(workers=1, env_modules=[{ENVS!r}])"
    return f"ef.connect({request.getfixturevalue('service').address!r})"


def run(command, folder, status=0, **variables):
    done = subprocess.run(
        command,
        cwd=folder,
        env=clean_environment(**variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def run_on_terminal(command, folder):
    """All that the program shows there."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(command, cwd=folder, env=clean_environment(), **streams) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # How Linux says that the other end has closed.
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    assert process.returncode == 0, shown.decode()
    return shown.decode()
