"""`evalfleet compile`."""

import click
import numpy as np

from evalfleet.client import local
from evalfleet.core.errors import InvalidJobError
from evalfleet.policies import MLP


@click.command("compile")
def compile_kernels() -> None:
    """Compile the kernels now, so that no job waits for them.

    They are kept under $NUMBA_CACHE_DIR, or else ~/.cache/evalfleet, and serve on processors of
    this kind. An image's build runs this.
    """
    from evalfleet.engines.compiled.catalogue import MODULES

    policy = MLP()  # Every policy runs in the same kernels.
    with local(workers=0) as fleet:
        for env in MODULES:
            try:
                weights = np.zeros(fleet.num_params(env, policy))
            except InvalidJobError as error:  # Its extra is not installed.
                click.echo(f"{env}: skipped: {error}")
                continue
            for engine in ("compiled", "gymnasium"):
                fleet.evaluate(env, policy, weights, engine=engine, max_steps=1, progress=False)
            click.echo(f"{env}: compiled")
