"""The commands, and what they share."""

import sys
from typing import Annotated

import typer

import gpuensemble
from gpuensemble.cli.compare import compare
from gpuensemble.cli.compile import compile
from gpuensemble.cli.doctor import doctor
from gpuensemble.cli.flags import with_flag_groups
from gpuensemble.cli.predict import predict
from gpuensemble.cli.profile import profile
from gpuensemble.cli.terminal import say, say_problem, with_plain_errors
from gpuensemble.cli.train import train

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)
for command in (train, predict, compare, compile, profile, doctor):
    app.command()(with_plain_errors(with_flag_groups(command)))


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
    if not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        sys.exit(app(prog_name="gpuensemble", standalone_mode=len(sys.argv) == 1))
    except typer.TyperException as error:
        say_problem("Error", error.format_message())
        sys.exit(error.exit_code)
