"""`evalfleet compile`."""

import click
import numpy as np

from evalfleet.client import local
from evalfleet.core.errors import InvalidJobError
from evalfleet.policies import CTRNN, GRU, MLP


@click.command("compile")
def compile_kernels() -> None:
    """Compile the kernels now, so that no job waits for them.

    They are kept under $NUMBA_CACHE_DIR, or else ~/.cache/evalfleet, and serve on processors of
    this kind. An image's build runs this.
    """
    from evalfleet.engines.compiled.catalogue import MODULES

    with local(workers=0) as fleet:
        for family in (CTRNN(1), GRU(1)):  # The other recurrent policies share the GRU's kernel.
            row = np.zeros(fleet.num_params("Pendulum-v1", family))
            fleet.evaluate("Pendulum-v1", family, row, max_steps=1, progress=False)
        policy = MLP()
        for env in MODULES:
            try:
                weights = np.zeros(fleet.num_params(env, policy))
            except InvalidJobError as error:  # Its extra is not installed.
                click.echo(f"{env}: skipped: {error}")
                continue
            for engine in ("compiled", "gymnasium"):
                fleet.evaluate(env, policy, weights, engine=engine, max_steps=1, progress=False)
            click.echo(f"{env}: compiled")
