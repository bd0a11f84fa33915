"""Flags that several commands take."""

import enum
import functools
import inspect
import shlex
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from gpuensemble.backends.choice import DEVICES, is_device


def _valid_device(device: str) -> str:
    if not is_device(device):
        raise typer.BadParameter(f"{device!r} is not one of {DEVICES}.")
    return device


def option(text: str, metavar: str | None = None, *names: str, **limits: Any) -> Any:
    """A flag with this help text. Without `names`, it is named after its parameter."""
    return typer.Option(*names, help=text, metavar=metavar, **limits)


class Task(enum.StrEnum):
    auto = "auto"
    classification = "classification"
    regression = "regression"


class Effort(enum.StrEnum):
    fast = "fast"
    balanced = "balanced"
    best = "best"


DataFile = Annotated[
    Path, typer.Argument(metavar="FILE", help="CSV, a workbook, Parquet, or a Parquet folder.")
]
Target = Annotated[str, option("The column to predict.", "COLUMN")]
DeviceFlag = Annotated[str, option("auto, cpu, cuda or cuda:N.", "DEVICE", callback=_valid_device)]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


@dataclass(frozen=True)
class TrainingFlags:
    """The flags that `train` and `compare` share, in the order of their help."""

    effort: Annotated[Effort | None, option("Of auto; balanced by default.")] = None
    time_limit: Annotated[float | None, option("Of each fit of auto.", "SECONDS", min=0)] = None
    scoring: Annotated[str | None, option("A scikit-learn scorer, for neg_log_loss or r2.")] = None
    weight: Annotated[str | None, option("Weighs rows, in fits and scores.", "COLUMN")] = None
    group: Annotated[str | None, option("No split divides a group.", "COLUMN")] = None
    time: Annotated[str | None, option("Train on the past, score on later.", "COLUMN")] = None
    task: Annotated[Task, option("By default, judged from the target.")] = Task.auto
    drop: Annotated[list[str] | None, option("Leave it out; repeatable.", "COLUMN")] = None
    categorical: Annotated[
        list[str] | None, option("It holds categories; repeatable.", "COLUMN")
    ] = None
    numeric: Annotated[list[str] | None, option("It holds numbers; repeatable.", "COLUMN")] = None
    seed: Annotated[int, option("For splits and models.", min=0, max=2**32 - 1)] = 0
    device: DeviceFlag = "auto"
    scheduler: Annotated[str | None, option("Train on this Dask cluster.", "ADDRESS")] = None
    json: Json = False

    @property
    def roles(self) -> dict[str, str]:
        """The columns of weights, groups and times, where they are given."""
        names = {"weight": self.weight, "group": self.group, "time": self.time}
        return {role: name for role, name in names.items() if name is not None}


@dataclass
class Dialect:
    """The flags that say how a file is written."""

    encoding: Annotated[str, option("CSV: such as cp1252.")] = "utf-8"
    delimiter: Annotated[str | None, option("CSV: found by default.")] = None
    skip: Annotated[int | None, option("CSV: rows above the names.", min=0)] = None
    decimal: Annotated[str | None, option("'.' or ','; found by default.")] = None
    thousands: Annotated[str, option("The mark between thousands.")] = ""
    date_format: Annotated[str | None, option("Such as %d/%m/%Y; found by default.")] = None
    na: Annotated[list[str] | None, option("It means missing; repeatable.", "TEXT")] = None
    sheet: Annotated[str | None, option("Of a workbook: its name or number.")] = None
    omit_line: Annotated[list[int] | None, option("Leave it out; repeatable.", "N")] = None
    keep_case: Annotated[
        bool, typer.Option("--keep-case", help="Yes and yes are different names.")
    ] = False

    def __post_init__(self) -> None:
        self.decimal = self.decimal or {".": ",", ",": "."}.get(self.thousands)
        if self.decimal not in (None, ".", ",") or self.decimal == self.thousands:
            raise ValueError("--decimal must be '.' or ',', and not the same as --thousands.")
        self.delimiter = "\t" if self.delimiter == r"\t" else self.delimiter
        if self.delimiter is not None and len(self.delimiter) != 1:
            raise ValueError(f"--delimiter must be one character; got {self.delimiter!r}.")


def command_line(words: list[object], *groups: Any) -> str:
    """The words, and the flags of these groups that are not at their defaults, for a shell."""
    for group in groups:
        for field in fields(group):
            flag, value = "--" + field.name.replace("_", "-"), getattr(group, field.name)
            for each in () if value == field.default else value if type(value) is list else [value]:
                words = [*words, flag] if each is True else [*words, flag, each]
    return shlex.join(map(str, words))


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with a flag for each field of any parameter that is a dataclass.

    Typer has no way to share flags among commands, and reads them from the signature.
    """
    flags, groups = list[inspect.Parameter](), dict[str, Any]()
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flags += inspect.signature(groups[name]).parameters.values()
        else:
            flags.append(parameter)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(*(values.pop(field.name) for field in fields(group)))
        command(**values)

    keywords = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    return run
