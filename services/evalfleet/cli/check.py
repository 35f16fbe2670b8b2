"""`evalfleet check`, which is also the chart's test."""

from typing import Any

import click
from click.core import ParameterSource

from evalfleet.cli import options
from evalfleet.cli.options import Seconds, option
from evalfleet.cli.output import echo
from evalfleet.client import connect
from evalfleet.policies import MLP
from evalfleet.spec.errors import EvalfleetError
from evalfleet.spec.options import DEFAULT_POOL

ENV, EPISODES, FULL_MARKS = "CartPole-v1", 8, 500
POLICY = MLP(bias=False)
# The first pushes the cart under the pole, and never drops it. The second pushes it away.
WEIGHTS = [
    [0, 0, 0, 0, 0.5, 1, 10, 2],
    [0.5, 1, 10, 2, 0, 0, 0, 0],
]


@click.command()
@option("--pool", "A pool to check. Repeatable.", multiple=True, default=[DEFAULT_POOL])
@option(
    "--compiled",
    "An environment whose compiled form must agree with Gymnasium there. Repeatable.",
    metavar="ENV",
    multiple=True,
)
@option("--timeout", "Give a pool this long to start and answer.", type=Seconds(1), default=280)
@option("--device", "Check this machine's GPU against its CPU: cuda, or cuda:N.", default="cpu")
@options.connection
def check(
    pool: tuple[str, ...], compiled: tuple[str, ...], timeout: float, device: str, **flags: Any
) -> None:
    """Score two policies of known fitness on a service, and fail if the answer is wrong.

    With --device, try each way of using that GPU, and say what is missing. A service is then
    checked only if --connect names one.
    """
    if device != "cpu":
        from evalfleet.cli.device_check import check_device

        check_device(device)
        if click.get_current_context().get_parameter_source("connect") is ParameterSource.DEFAULT:
            return
    with connect(flags.pop("connect"), patience=timeout, **flags) as fleet:
        jobs = {
            name: fleet.submit(ENV, POLICY, WEIGHTS, episodes=EPISODES, pool=name, deadline=timeout)
            for name in pool
        }
        for name, job in jobs.items():
            try:
                result = job.result()
                for env in compiled:
                    row = [0] * fleet.num_params(env, POLICY, pool=name)
                    settings: Any = {"max_steps": 1, "pool": name, "deadline": timeout}
                    fleet.submit(env, POLICY, row, engine="compiled", **settings).result()
            except EvalfleetError as error:
                raise click.ClickException(f"pool {name}: {error}") from None
            good, bad = result.fitness
            if good != FULL_MARKS or bad >= 20:
                raise click.ClickException(
                    f"pool {name}: expected fitness {FULL_MARKS} and under 20 on {ENV}, "
                    f"got {good:g} and {bad:g}"
                )
            echo(f"Pool {name} works: fitness {good:g} on {ENV} ({result.engine} engine).")
            for env in compiled:
                echo(f"Pool {name}: the compiled form of {env} agrees with Gymnasium.")
