"""Writing batches of predictions. Text stays text in a spreadsheet and in a terminal."""

import csv
import json
import math
from collections.abc import Iterable
from typing import IO, Any

from gpuensemble.core.text import printable

Columns = dict[str, list[Any]]

_FORMULA_STARTS = ("=", "+", "-", "@")


def _inert(value: Any, is_shown: bool) -> Any:
    """The value, escaped so that a spreadsheet or a terminal does not run it."""
    if not isinstance(value, str):
        return value
    is_number = value[1:].replace(".", "", 1).isdecimal() and value[0] == "-"
    is_formula = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))
    value = "'" + value if is_formula and not is_number else value
    return printable(value) if is_shown else value


def write_csv(batches: Iterable[Columns], file: IO[str]) -> int:
    """Writes a header and the rows, and returns their number."""
    writer, is_shown, n_rows = csv.writer(file, lineterminator="\n"), file.isatty(), 0
    for columns in batches:
        if n_rows == 0:
            writer.writerow(_inert(name, is_shown) for name in columns)
        cells = [[_inert(value, is_shown) for value in column] for column in columns.values()]
        writer.writerows(zip(*cells, strict=True))
        n_rows += len(cells[0])
    return n_rows


def as_json(value: Any) -> str:
    """The value as JSON, with null for numbers that are not finite."""

    def plain(part: Any) -> Any:
        if isinstance(part, dict):
            return {name: plain(item) for name, item in part.items()}
        if isinstance(part, list):
            return list(map(plain, part))
        return None if isinstance(part, float) and not math.isfinite(part) else part

    return json.dumps(plain(value), default=str)


def write_json(batches: Iterable[Columns], file: IO[str]) -> None:
    """Writes one array, with an object on each line."""
    before = "[\n"
    for columns in batches:
        for row in zip(*columns.values(), strict=True):
            file.write(before + as_json(dict(zip(columns, row, strict=True))))
            before = ",\n"
    file.write("\n]\n")
