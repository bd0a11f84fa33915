"""A user's data file, as Arrow tables. The columns of a CSV file or a sheet are text."""

import codecs
import csv
import datetime
import io
import math
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from gpuensemble.cli import parquet_files
from gpuensemble.cli.libraries import arrow, calamine, webencodings
from gpuensemble.cli.records import HEAD_ROWS, Records, find_names, folded, usual_width
from gpuensemble.cli.terminal import say
from gpuensemble.core.extras import optional_module
from gpuensemble.core.text import listed

_BATCH_CELLS = 2**21
_READ_BYTES, _MOST_FIELD_CHARACTERS = 2**20, 2**24
_DELIMITERS, _NO_DELIMITER = "\t;|,", "\x1f"
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
_WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_OTHER_FORMATS = ".zip", ".xz", ".json", ".jsonl"
_HEADER_HINT = " If those are not its names, it needs a row of them, --delimiter or --encoding."


@dataclass(frozen=True)
class Dialect:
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


class Rows(NamedTuple):
    path: Path
    dialect: Dialect
    names: list[str]
    tables: Iterator[Any]
    written: Collection[str]  # the columns whose text may stand for numbers or dates
    delimiter: str | None = None

    def column_named(self, wanted: str) -> str:
        """Capitals, spaces and underscores count only where they tell columns apart."""
        alike = [name for name in self.names if folded(name) == folded(wanted)]
        if wanted in self.names or len(alike) == 1:
            return wanted if wanted in self.names else alike[0]
        raise ValueError(
            f"{self.path} has no column {wanted!r}, only {listed(self.names)}."
            + _HEADER_HINT * bool(self.delimiter)
        )


@contextmanager
def _naming(path: Path) -> Iterator[None]:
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
) -> Iterator[Rows]:
    """The `wanted` names show which row has the names. `known` are a model's categories."""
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
                folder = parquet_files.Folder(path)
                rows = Rows(
                    path, dialect, folder.names, folder.tables(_BATCH_CELLS), folder.written
                )
            else:
                if suffix in _WORKBOOKS:
                    dialect = replace(dialect, decimal=dialect.decimal or ".")
                    reader: Any = _SheetReader(path, dialect, wanted)
                else:
                    stream = stack.enter_context(
                        arrow.input_stream(path.open("rb"), _COMPRESSIONS.get(suffix))
                    )
                    reader = _CsvReader(_lines(stream, dialect.encoding), dialect, wanted)
                records = Records(reader, dialect.skip, wanted, dialect.omit_line or (), known)
                tables = records.tables(math.inf if whole else _BATCH_CELLS)
                rows = Rows(
                    path, dialect, [*records.places], tables, records.places, reader.delimiter
                )
        yield rows._replace(tables=named(rows.tables))


def _lines(stream: Any, encoding: str) -> Iterator[str]:
    """A byte-order mark overrules the encoding."""
    rest, blocks = "", iter(partial(stream.read, _READ_BYTES), b"")
    try:
        given = webencodings.Encoding(encoding, codecs.lookup(encoding))
        for text in webencodings.iter_decode(blocks, given, "strict")[0]:
            *lines, rest = io.StringIO(rest + text, newline="").readlines()
            yield from io.StringIO("".join(lines), newline=None)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"it is not {encoding} text ({error}). Pass its --encoding, such as cp1252."
        ) from None
    yield from io.StringIO(rest, newline=None)


def _delimiter(lines: list[str], wanted: Collection[str]) -> str:
    """The one that gives the wanted names, or else the most rows of one width."""

    def merit(delimiter: str) -> tuple[int, bool, int]:
        head: list[list[str]] = []
        with suppress(csv.Error):
            head += csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        (row, n_found), (width, n_rows) = find_names(head, wanted), usual_width(head)
        is_split = bool(head) and len(head[row]) > 1
        return n_found, is_split or delimiter == _NO_DELIMITER, n_rows * is_split * (width > 1)

    return max(_DELIMITERS + _NO_DELIMITER, key=merit)


class _CsvReader:
    def __init__(self, lines: Iterator[str], dialect: Dialect, wanted: Collection[str]) -> None:
        head = list(islice(lines, HEAD_ROWS + (dialect.skip or 0)))
        csv.field_size_limit(_MOST_FIELD_CHARACTERS)
        self.delimiter = dialect.delimiter or _delimiter(head[dialect.skip :], wanted)
        self._rows = csv.reader(
            chain(head, lines), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )

    @property
    def line_num(self) -> int:
        return self._rows.line_num

    def __iter__(self) -> Iterator[list[str]]:
        last = self.line_num
        try:
            for row in self._rows:
                yield row
                last = self._rows.line_num
        except csv.Error as error:
            raise ValueError(
                f"a quote in line {last + 1} is not closed where its field ends ({error})."
            ) from None


class _SheetReader:
    """Gives a sheet's cells as the text that a clean CSV file would have."""

    delimiter = None

    def __init__(self, path: Path, dialect: Dialect, wanted: Collection[str]) -> None:
        self._mark, self.line_num = dialect.decimal or ".", 0
        try:
            book = calamine.CalamineWorkbook.from_path(path)
            names = book.sheet_names
            if dialect.sheet is not None:
                names = [
                    own
                    for n, own in enumerate(names, 1)
                    if folded(dialect.sheet) == folded(own)
                    or (dialect.sheet == str(n) and dialect.sheet not in names)
                ]
            sheets = {own: book.get_sheet_by_name(own) for own in names}
        except calamine.CalamineError as error:
            raise ValueError(f"it is no sound workbook ({error}).") from None
        heads = {
            name: [*map(self._texts, own.to_python(False, HEAD_ROWS))]
            for name, own in sheets.items()
            if own.height
        }
        found = {name: find_names(head, wanted)[1] for name, head in heads.items()}
        best = [name for name, n_found in found.items() if n_found == max(found.values())]
        if len(best) != 1:
            raise ValueError(
                f"pass --sheet, to choose a table among {listed(best or book.sheet_names)}."
            )
        if len(heads) > 1:
            say(f"Reading the sheet {best[0]!r}.", stderr=True)
        self._rows = iter(sheets[best[0]].to_python(False))

    def _text(self, cell: Any) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", self._mark)
        if isinstance(cell, datetime.timedelta):
            return f"{cell // datetime.timedelta(hours=1)}:{str(cell).split(':', 1)[1]}"
        return str(cell)

    def _texts(self, row: list[Any]) -> list[str]:
        return list(map(self._text, row))

    def __iter__(self) -> Iterator[list[str]]:
        for row in self._rows:
            self.line_num += 1
            yield self._texts(row)
