"""Numba's reason for refusing a function, in a few lines."""

import re
from collections.abc import Callable
from typing import Any


def refusal(error: Exception, function: Callable[..., Any]) -> str:
    """Its account can run to pages. It says first what went wrong, and later where."""
    account = re.sub(r"\x1b\[\d+m|Failed in nopython.*", "", str(error))
    account = re.sub(r"Record\(.*?True\)", "env", account)
    reason = " ".join(account.split('File "')[0].split())[:500]
    line = re.search(r'File ".*", line \d+', account)
    return f"{reason} ({line[0] if line else function.__code__.co_filename})"
