"""A user's data file, as batches of Arrow columns. Those of a CSV file are text."""

import re
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from gpuensemble.cli.terminal import say
from gpuensemble.core.extras import optional_module
from gpuensemble.core.text import listed

_BATCH_CELLS = 2**21
_DUCKDB_MEMORY = "512MB"
_SAVE_AS = "Save it as CSV or Parquet, uncompressed."
_PADDING = " \t,;|"
_HEADER_HINT = (
    " If those are not its names, it needs a row of them, --skip for rows above them, or "
    "--delimiter, or some rows have another number of fields."
)
_OTHER_FORMATS = (".xls", ".xlsx", ".ods", ".gz", ".zip", ".bz2", ".xz", ".zst", ".json", ".jsonl")


@dataclass(frozen=True)
class Dialect:
    encoding: str
    delimiter: str | None
    skip: int | None
    decimal: str
    thousands: str
    date_format: str | None
    na: list[str] | None

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> "Dialect":
        dialect = cls(*(arguments[field.name] for field in fields(cls)))
        if dialect.decimal not in (".", ",") or dialect.decimal == dialect.thousands:
            raise ValueError("--decimal must be '.' or ',', and not the same as --thousands.")
        return dialect


class Rows(NamedTuple):
    path: Path
    schema: Any
    batches: Iterator[Any]
    is_csv: bool

    def column_named(self, wanted: str) -> str:
        """Capitals and outer spaces count only where they tell columns apart."""
        names = self.schema.names
        alike = [name for name in names if _folded(name) == _folded(wanted)]
        if wanted in names or len(alike) == 1:
            return wanted if wanted in names else alike[0]
        raise ValueError(
            f"{self.path} has no column {wanted!r}, only {listed(names)}."
            + _HEADER_HINT * self.is_csv
        )


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (".parquet", ".pq", ".parq")


@contextmanager
def opened(path: Path, dialect: Dialect) -> Iterator[Rows]:
    duckdb, arrow = (optional_module(name, "cli") for name in ("duckdb", "pyarrow"))
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if path.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"{path} cannot be read. {_SAVE_AS}")
    try:
        if is_parquet(path):
            yield _parquet_rows(path)
            return
        with tempfile.TemporaryDirectory() as folder:
            settings = {"memory_limit": _DUCKDB_MEMORY, "temp_directory": folder, "threads": 1}
            with duckdb.connect(config=settings) as database:
                yield _csv_rows(path, dialect, Path(folder, "copy.csv"), database)
    except (duckdb.Error, arrow.ArrowException) as error:
        raise ValueError(f"{path} cannot be read: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    if "sniff" in str(error).lower():
        return (
            "it is empty, or its rows differ in their number of fields or leave a quote open. "
            "--delimiter and --skip may settle it."
        )
    return re.split(r"\nPossible|\n\n", str(error).removeprefix("Invalid Input Error: "))[0]


def _batch_rows(names: Sequence[str]) -> int:
    return max(1, _BATCH_CELLS // max(len(names), 1))


def parquet_dataset(path: Path) -> Any:
    return optional_module("pyarrow.dataset", "cli").dataset(
        str(path.absolute()), partitioning="hive"
    )


def files_of(dataset: Any) -> Iterator[Any]:
    """Copies, since the data set's own keep their footers once those are read."""
    for file in dataset.get_fragments():
        yield dataset.format.make_fragment(file.path, file.filesystem, file.partition_expression)


def _parquet_rows(path: Path) -> Rows:
    dataset = parquet_dataset(path)
    names = [name for name in dataset.schema.names if not name.startswith("__index_level_")]
    batches = (  # a row group at a time, since one scan reads a gigabyte ahead of its reader
        batch
        for file in files_of(dataset)
        for group in file.split_by_row_group()
        for batch in group.to_batches(dataset.schema, names, batch_size=_batch_rows(names))
    )
    return Rows(path, dataset.scanner(columns=names).projected_schema, batches, is_csv=False)


def _csv_rows(path: Path, dialect: Dialect, copy: Path, database: Any) -> Rows:
    """DuckDB takes few encodings and one kind of line end, so it reads a copy."""
    try:
        with path.open(encoding=dialect.encoding) as text, copy.open("w", encoding="utf-8") as out:
            out.writelines(_up_to_the_last_value(text))
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} cannot be read as {dialect.encoding} text ({error}). Pass its --encoding, "
            "such as cp1252 or utf-16."
        ) from None
    table = database.read_csv(
        str(copy), header=False, all_varchar=True, quotechar='"', escapechar='"', comment="",
        delimiter=dialect.delimiter, skiprows=dialect.skip,
    )  # fmt: skip
    # As a header, DuckDB would rename columns that differ only in their capitals.
    places = _named_columns(path, next(iter(table.limit(1).fetchall()), ()))
    reader = table.to_arrow_reader(_batch_rows(table.columns))

    def named(batch: Any) -> Any:
        return batch.select([*places.values()]).rename_columns([*places])

    schema = named(reader.schema.empty_table()).schema
    return Rows(path, schema, map(named, _after_the_names(path, reader)), is_csv=True)


def _up_to_the_last_value(lines: Iterable[str]) -> Iterator[str]:
    """Spreadsheets pad a table with empty rows."""
    empty: list[str] = []
    for line in lines:
        if line.strip().strip(_PADDING):
            yield from empty
            empty.clear()
            yield line
        else:
            empty.append("\n" if line.isspace() else line)
    if n_rows := len(empty) - empty.count("\n"):
        say(f"Leaving out {n_rows:,} empty rows at the end.", stderr=True)


def _named_columns(path: Path, first_row: Sequence[str | None]) -> dict[str, int]:
    """One with no name is an index, as pandas and R write it, or padding."""
    names = [(own or "").strip() for own in first_row]
    counts = Counter(filter(None, names))
    if not counts:
        raise ValueError(f"{path} cannot be read: it is empty, or needs --skip to reach its names.")
    if (most := counts.most_common(1)[0])[1] > 1:
        raise ValueError(f"{path} has {most[1]} columns named {most[0]!r}.{_HEADER_HINT}")
    if unnamed := [str(place + 1) for place, name in enumerate(names) if not name]:
        say(f"Leaving out the columns with no name: number {', '.join(unnamed)}.", stderr=True)
    return {name: place for place, name in enumerate(names) if name}


def _after_the_names(path: Path, reader: Any) -> Iterator[Any]:
    try:
        yield reader.read_next_batch().slice(1)
        yield from reader
    except OSError as error:  # as which Arrow passes on DuckDB's
        raise ValueError(f"{path} cannot be read: {_cause(error)}") from None
