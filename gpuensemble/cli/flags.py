"""Flags that several commands take."""

import enum
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from gpuensemble.backends.choice import DEVICES, is_device


def _checked_device(device: str) -> str:
    if not is_device(device):
        raise typer.BadParameter(f"{device!r} is not one of {DEVICES}.")
    return device


def roles(**columns: str | None) -> dict[str, str]:
    return {role: name for role, name in columns.items() if name is not None}


class Task(enum.StrEnum):
    auto = "auto"
    classification = "classification"
    regression = "regression"


DataFile = Annotated[
    Path, typer.Argument(metavar="FILE", help="CSV, a workbook, Parquet, or a Parquet folder.")
]
Target = Annotated[str, typer.Option("--target", metavar="COLUMN", help="The column to predict.")]
TaskFlag = Annotated[Task, typer.Option("--task", help="By default, judged from the target.")]
DeviceFlag = Annotated[
    str,
    typer.Option(
        "--device", metavar="DEVICE", callback=_checked_device, help="auto, cpu, cuda or cuda:N."
    ),
]
Drop = Annotated[
    list[str] | None, typer.Option("--drop", metavar="COLUMN", help="Leave it out; repeatable.")
]
Categorical = Annotated[
    list[str] | None,
    typer.Option("--categorical", metavar="COLUMN", help="It holds categories; repeatable."),
]
Numeric = Annotated[
    list[str] | None,
    typer.Option("--numeric", metavar="COLUMN", help="It holds numbers; repeatable."),
]
Weight = Annotated[
    str | None, typer.Option("--weight", metavar="COLUMN", help="Weighs rows, in fits and scores.")
]
Group = Annotated[
    str | None, typer.Option("--group", metavar="COLUMN", help="No split divides a group.")
]
Time = Annotated[
    str | None, typer.Option("--time", metavar="COLUMN", help="Train on the past, score on later.")
]
Scorer = Annotated[
    str | None, typer.Option("--scoring", help="A scikit-learn scorer, for neg_log_loss or r2.")
]
Seed = Annotated[int, typer.Option("--seed", min=0, max=2**32 - 1, help="For splits and models.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Train on this Dask cluster.")
]

Encoding = Annotated[str, typer.Option("--encoding", help="CSV: such as cp1252.")]
Delimiter = Annotated[str | None, typer.Option("--delimiter", help="CSV: found by default.")]
Skip = Annotated[int | None, typer.Option("--skip", min=0, help="CSV: rows above the names.")]
Decimal = Annotated[str | None, typer.Option("--decimal", help="'.' or ','; found by default.")]
Thousands = Annotated[str, typer.Option("--thousands", help="The mark between thousands.")]
DateFormat = Annotated[
    str | None, typer.Option("--date-format", help="Such as %d/%m/%Y; found by default.")
]
Missing = Annotated[
    list[str] | None, typer.Option("--na", metavar="TEXT", help="It means missing; repeatable.")
]
Sheet = Annotated[str | None, typer.Option("--sheet", help="Of a workbook: its name or number.")]
OmitLine = Annotated[
    list[int] | None, typer.Option("--omit-line", metavar="N", help="Leave it out; repeatable.")
]
KeepCase = Annotated[bool, typer.Option("--keep-case", help="Yes and yes are different names.")]


@dataclass(frozen=True)
class Dialect:
    """The flags that say how a file is written."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    skip: int | None = None
    decimal: str | None = None
    thousands: str = ""
    date_format: str | None = None
    na: list[str] | None = None
    sheet: str | None = None
    omit_line: list[int] | None = None
    keep_case: bool = False

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> "Dialect":
        dialect = cls(*(arguments[field.name] for field in fields(cls)))
        decimal = dialect.decimal or {".": ",", ",": "."}.get(dialect.thousands)
        if decimal not in (None, ".", ",") or decimal == dialect.thousands:
            raise ValueError("--decimal must be '.' or ',', and not the same as --thousands.")
        delimiter = "\t" if dialect.delimiter == r"\t" else dialect.delimiter
        if delimiter is not None and len(delimiter) != 1:
            raise ValueError(f"--delimiter must be one character; got {delimiter!r}.")
        return replace(dialect, decimal=decimal, delimiter=delimiter)
