"""The settings of a whole process that policies often change, and that the next must not meet."""

import sys
from collections.abc import Callable

import numpy as np


def saved() -> Callable[[], None]:
    """Gives the function that puts them back."""
    errors, torch = np.geterr(), sys.modules.get("torch")
    dtype, has_grad = (
        (torch.get_default_dtype(), torch.is_grad_enabled()) if torch else (None, None)
    )

    def restore() -> None:
        if np.geterr() != errors:
            np.seterr(**errors)
        if torch and (torch.get_default_dtype(), torch.is_grad_enabled()) != (dtype, has_grad):
            torch.set_default_dtype(dtype)
            torch.set_grad_enabled(has_grad)

    return restore
