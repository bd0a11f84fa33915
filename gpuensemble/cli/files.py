"""A user's data file, as Arrow tables. The columns of a CSV file or a sheet are text."""

import math
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from gpuensemble.cli import parquet_files
from gpuensemble.cli.flags import Dialect
from gpuensemble.cli.libraries import arrow
from gpuensemble.cli.readers import CsvReader, SheetReader
from gpuensemble.cli.records import TableExtractor, folded
from gpuensemble.core.extras import optional_module
from gpuensemble.core.text import listed

_BATCH_CELLS = 2**21
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
_WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_OTHER_FORMATS = ".zip", ".xz", ".json", ".jsonl"
_HEADER_HINT = " If those are not its names, it needs a row of them, --delimiter or --encoding."


class OpenFile(NamedTuple):
    """A data file that is open for reading."""

    path: Path  # as messages name it
    dialect: Dialect  # the flags that it is read with
    names: list[str]  # of its columns
    tables: Iterator[Any]  # its rows, in batches
    untyped: Collection[str]  # the columns whose text may stand for numbers or dates
    delimiter: str | None = None  # of a CSV file

    def column_named(self, wanted: str) -> str:
        """The file's name for a column.

        Capitals, spaces and underscores count only where they tell columns apart.
        """
        alike = [name for name in self.names if folded(name) == folded(wanted)]
        if wanted in self.names or len(alike) == 1:
            return wanted if wanted in self.names else alike[0]
        raise ValueError(
            f"{self.path} has no column {wanted!r}, only {listed(self.names)}."
            + _HEADER_HINT * bool(self.delimiter)
        )


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Puts the file's name in errors."""
    try:
        yield
    except (ValueError, OSError, arrow.ArrowException) as error:
        raise ValueError(f"{path} cannot be read: {error}") from None


@contextmanager
def opened(
    path: Path,
    dialect: Dialect,
    wanted: Collection[str],
    known: Collection[str] = (),
    whole: bool = False,
) -> Iterator[OpenFile]:
    """Opens a data file, to read in batches or `whole`.

    The `wanted` column names show which row is the header. `known` are a model's categories.
    """
    optional_module("pyarrow", "cli")
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if (suffix := path.suffix.lower()) in _OTHER_FORMATS:
        raise ValueError(f"{path} cannot be read. Save it as CSV, Parquet or a workbook.")
    if dialect.sheet is not None and suffix not in _WORKBOOKS:
        raise ValueError(f"--sheet needs a workbook, which {path} is not.")

    def named(tables: Iterator[Any]) -> Iterator[Any]:
        with _naming(path):
            yield from filter(len, tables)

    with ExitStack() as stack:
        with _naming(path):
            if path.is_dir() or suffix in (".parquet", ".pq", ".parq"):
                folder = parquet_files.ParquetFolder(path)
                tables = named(folder.tables(_BATCH_CELLS))
                source = OpenFile(path, dialect, folder.names, tables, folder.untyped)
            else:
                if suffix in _WORKBOOKS:
                    dialect = replace(dialect, decimal=dialect.decimal or ".")
                    reader: Any = SheetReader(path, dialect, wanted)
                else:
                    stream = arrow.input_stream(path.open("rb"), _COMPRESSIONS.get(suffix))
                    reader = CsvReader(stack.enter_context(stream), dialect, wanted)
                records = TableExtractor(reader.read, dialect, wanted, known)
                tables = named(records.tables(math.inf if whole else _BATCH_CELLS))
                names = [*records.places]
                source = OpenFile(path, dialect, names, tables, {*names}, reader.delimiter)
        yield source
