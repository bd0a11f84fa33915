"""The commands, and what they share."""

from typing import Annotated

import typer

import gpuensemble
from gpuensemble.cli.doctor import doctor
from gpuensemble.cli.profile import profile
from gpuensemble.cli.terminal import say, with_plain_errors

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)
for command in (profile, doctor):
    app.command()(with_plain_errors(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        say(gpuensemble.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Print it and end."),
    ] = False,
) -> None:
    """Tree ensembles on NVIDIA GPUs and CPUs."""


def main() -> None:
    app(prog_name="gpuensemble")
