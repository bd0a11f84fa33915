"""Writing to the terminal, where text is never markup or a control sequence."""

import functools
from typing import Any

import typer
from rich.console import Console

from gpuensemble.core.recorder import Function


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str = "", stderr: bool = False) -> None:
    shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    console(stderr).print(shown, soft_wrap=True)


def with_plain_errors(command: Function) -> Function:
    """A mistake, or a limit of the machine, ends the command with one line."""

    @functools.wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        try:
            command(*arguments, **options)
        except typer.Exit:
            raise
        except (ValueError, OSError, MemoryError, RuntimeError) as error:
            say(f"Error: {' '.join(str(error).splitlines())}", stderr=True)
            raise typer.Exit(1) from None

    return run  # type: ignore[return-value]
