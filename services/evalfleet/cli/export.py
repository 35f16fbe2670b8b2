"""`evalfleet export`."""

import click

from evalfleet.cli import model_source, options, output
from evalfleet.client import local
from evalfleet.importers.onnx_export import save_onnx


@click.command()
@click.argument("model", type=click.Path(exists=True))
@click.option("--out", required=True, metavar="FILE", help="The ONNX file to write.")
@click.option("--env", metavar="ID", help="The environment.  [default: the model's own]")
@options.env_module
def export(model: str, out: str, env: str | None, env_module: tuple[str, ...]) -> None:
    """Write a model file, or the best policy of a run's folder, as an ONNX model."""
    source = model_source.find(model, None, env_module)
    job = source.job(env := source.env(env), {})
    with local(workers=0, env_modules=env_module) as fleet:
        shaping = {name: job.get(name) for name in ("env_kwargs", "atari", "wrappers")}
        spaces = fleet.spaces(env, **shaping)
    policy, weights = source.arguments
    save_onnx(out, policy, weights, spaces, source.metadata | {"env": env, "options": job})
    output.echo(f"Wrote {out}.")
