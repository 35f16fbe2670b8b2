"""A result's columns as a pandas table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec.errors import ConfigurationError, how_to_install

if TYPE_CHECKING:
    import pandas


def as_frame(columns: Mapping[str, NDArray[Any] | None]) -> pandas.DataFrame:
    """Each column is `(candidates, episodes, ...)`, or None to leave it out."""
    try:
        import pandas
    except ModuleNotFoundError as error:
        message = f"to_frame needs the 'pandas' extra. {how_to_install('pandas')}"
        raise ConfigurationError(message) from error
    return pandas.DataFrame(
        {
            ".".join([name, *map(str, index)]): values[:, :, *index].ravel()
            for name, values in columns.items()
            if values is not None
            for index in np.ndindex(values.shape[2:])
        }
    )
