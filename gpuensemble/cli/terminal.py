"""Writing to the terminal, where text is never markup or a control sequence."""

import functools
import warnings
from pathlib import Path
from typing import Any

import typer
from rich.console import Console

from gpuensemble.cli.results import as_json
from gpuensemble.core.recorder import Function
from gpuensemble.core.text import printable
from gpuensemble.io.atomic import check_writable
from gpuensemble.profiling.text import plain_table

_WIDEST = 1000
_MISTAKES = ValueError, TypeError, OverflowError, OSError, MemoryError, RuntimeError, ImportError


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str = "", stderr: bool = False) -> None:
    console(stderr).print(printable(text), soft_wrap=True)


def notify(text: str) -> None:
    """Prints to standard error, which keeps notices out of the results."""
    say(text, True)


def say_table(cells: list[tuple[str, ...]], n_labels: int) -> None:
    """Prints headings and rows. The figures, which follow the labels, are never truncated."""
    table, screen = plain_table(cells[0][:n_labels], cells[0][n_labels:]), console()
    for row in cells[1:]:
        table.add_row(*row)
    screen.width = _WIDEST
    screen.print(table)


def say_json(value: Any) -> None:
    print(as_json(value))


def say_problem(kind: str, problem: object) -> None:
    lines = [*str(problem).splitlines(), *getattr(problem, "__notes__", ())]
    notify(f"{kind}: {' '.join(line.strip() for line in lines)}")


def check_output(path: Path, *inputs: Path) -> None:
    check_writable(path)
    if path.is_file() and any(read.exists() and path.samefile(read) for read in inputs):
        raise ValueError(f"{path} is also read by this command, so it will not be overwritten.")


def with_plain_errors(command: Function) -> Function:
    """The command, reporting a mistake, a limit of the machine or a warning in one line."""

    @functools.wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        warn_once = functools.cache(functools.partial(say_problem, "Warning"))
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: warn_once(str(message))
                command(*arguments, **options)
        except (typer.Exit, BrokenPipeError):
            raise
        except _MISTAKES as error:
            say_problem("Error", error)
            raise typer.Exit(1) from None

    return run  # type: ignore[return-value]
