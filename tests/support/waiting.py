import time

import psutil


def eventually(condition, timeout=60.0, interval=0.02):
    """Poll until `condition()` is true, and give its value."""
    give_up = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < give_up, f"{condition} was still {value!r} after {timeout} s"
        time.sleep(interval)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
