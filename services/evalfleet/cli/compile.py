"""`evalfleet compile`."""

import click
import numpy as np
from numpy.typing import NDArray

from evalfleet.cli import options
from evalfleet.cli.output import echo
from evalfleet.client import local
from evalfleet.envs.compiled.custom.registration import registered
from evalfleet.policies import CTRNN, GRU, MLP, Chain, Dense
from evalfleet.populations import Population
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.policy import Policy


@click.command("compile")
@click.argument("envs", metavar="[ENV]...", nargs=-1)
@options.env_module
def compile_kernels(envs: tuple[str, ...], env_module: tuple[str, ...]) -> None:
    """Compile these environments, or all, and check each against Gymnasium.

    The kernels are kept under $NUMBA_CACHE_DIR, or else ~/.cache/evalfleet, so that no job on a
    processor of this kind waits for them. An image's build runs this. The kernels of a CNN are
    left to its first job.
    """
    from evalfleet.envs.compiled.catalogue import BUILT_IN

    with local(workers=0, env_modules=env_module) as fleet:
        # The other recurrent policies share the GRU's kernel, and all chains have one.
        families = CTRNN(1), GRU(1), Chain([Dense()])
        for family in families:
            # As a seed, so that the kernels which rebuild a population are compiled too.
            row = Population.of_chains([[0]], 0.1, fleet.num_params("Pendulum-v1", family))
            fleet.evaluate(
                "Pendulum-v1", family, row, epsilon=0.5, moments=True, max_steps=1, progress=False
            )
        policy, own = MLP(), registered()
        for env in envs or [*own, *BUILT_IN]:
            try:
                weights = np.zeros(fleet.num_params(env, policy))
            except InvalidJobError as error:
                if envs or env in own:
                    raise
                echo(f"{env}: skipped: {error}")  # Its extra is not installed.
                continue
            rows: list[tuple[Policy, NDArray[np.float64]]] = [(policy, weights)]
            if env in BUILT_IN:  # Beside Python or MuJoCo, each family has a further kernel.
                rows += [(one, np.zeros(fleet.num_params(env, one))) for one in families]
            for one, zeros in rows:
                for engine in ("compiled", "gymnasium"):
                    fleet.evaluate(env, one, zeros, engine=engine, max_steps=1, progress=False)
            echo(f"{env}: compiled")
