"""A Parquet file, or a folder of them as one table."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuensemble.cli.libraries import arrow, datasets, parquet
from gpuensemble.cli.spellings import WHOLE
from gpuensemble.data.arrow import in_plain_types, is_view_or_uuid


def _by_number(path: str) -> list[Any]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", path))]


def _plain_type(kind: Any) -> Any:
    """One type for all ways to store text, so that files can be joined."""
    types = arrow.types
    if types.is_dictionary(kind) and kind.ordered:
        return kind
    values = kind.value_type if types.is_dictionary(kind) else kind
    is_text = values in (arrow.string(), arrow.large_string()) or is_view_or_uuid(kind)
    return arrow.large_string() if is_text else kind


def _widened(kind: Any) -> Any:
    if arrow.types.is_date(kind):
        return arrow.timestamp("ms")
    if arrow.types.is_timestamp(kind) and kind.tz:
        return arrow.timestamp(kind.unit, "UTC")
    return arrow.float64() if arrow.types.is_decimal(kind) else kind


def _joined_schema(schemas: Collection[Any]) -> Any:
    """A schema that holds the values of all these.

    Arrow alone does not join two zones, dates with timestamps, or decimals with integers.
    """
    typed = {(field.name, field.type) for schema in schemas for field in schema}
    n_types = Counter(name for name, _ in typed)

    def widened(field: Any) -> Any:
        return field.with_type(_widened(field.type)) if n_types[field.name] > 1 else field

    wide = [arrow.schema(map(widened, schema)) for schema in schemas]
    return arrow.unify_schemas(wide, promote_options="permissive")


@contextmanager
def _naming(path: str) -> Iterator[None]:
    """Puts the file's name in errors, since Arrow does not say which file is damaged."""
    try:
        yield
    except (OSError, arrow.ArrowException) as error:
        raise ValueError(f"{error} ({path})") from error


def _schema_of(path: str) -> Any:
    with _naming(path):
        stored = parquet.read_schema(path)
        return arrow.schema([(field.name, _plain_type(field.type)) for field in stored])


@dataclass(frozen=True)
class RowGroups:
    """Consecutive row groups of one Parquet file."""

    path: str  # of the file
    partition: dict[str, Any]  # the values that the names of its folders give
    numbers: list[int]  # of the row groups
    n_rows: int  # in all of them

    def tables(self, schema: Any, most_rows: int) -> Iterator[Any]:
        with _naming(self.path), parquet.ParquetFile(self.path) as file:
            stored = [name for name in schema.names if name in file.schema_arrow.names]
            for batch in file.iter_batches(most_rows, self.numbers, stored, use_threads=False):
                yield arrow.table([self._column(batch, field) for field in schema], schema=schema)

    def _column(self, batch: Any, field: Any) -> Any:
        if field.name not in batch.schema.names:
            value = arrow.scalar(self.partition.get(field.name))
            return arrow.repeat(value, len(batch)).cast(field.type)
        return in_plain_types(batch[field.name]).cast(field.type)


class ParquetFolder:
    """One or more Parquet files, as one table.

    Its columns are those of all files, each in a type that holds every file's values.
    """

    def __init__(self, path: Path) -> None:
        self._partitions = self._find_files(str(path.absolute()), path.is_dir())
        schemas = dict.fromkeys(map(_schema_of, self._partitions))
        if not schemas:
            raise ValueError("it holds no Parquet file.")
        columns = {
            field.name: field.type
            for field in _joined_schema(schemas)
            if not field.name.startswith("__index_level_")
        }
        #: The partitions' columns that are not plain whole numbers.
        self.untyped = set[str]()
        partitions = self._partitions.values()
        for key in (key for partition in partitions for key in partition if key not in columns):
            if all(re.fullmatch(WHOLE, partition.get(key) or "0") for partition in partitions):
                columns[key] = arrow.int64()
            else:
                columns[key] = arrow.large_string()
                self.untyped.add(key)
        self.schema, self.names = arrow.schema(columns), [*columns]

    @staticmethod
    def _find_files(path: str, is_folder: bool) -> dict[str, dict[str, str]]:
        """The files in the order of their numbers, with their partitions' values as text."""
        if not is_folder:
            return {path: {}}
        files = datasets.dataset(path, arrow.schema([]), partitioning=None).files
        inner = {file: file[len(path) :] for file in files}
        keys = (key for end in inner.values() for key in re.findall(r"/([^/=]+)=[^/]*(?=/)", end))
        schema = arrow.schema(dict.fromkeys(keys, arrow.string()))
        hive = datasets.partitioning(schema, flavor="hive")
        files.sort(key=_by_number)
        return {file: datasets.get_partition_keys(hive.parse(inner[file])) for file in files}

    def pieces(self, most_cells: int) -> Iterator[RowGroups]:
        """Runs of row groups. A run has over `most_cells` only if a single row group does."""
        for path, partition in self._partitions.items():
            footer, numbers, n_rows = parquet.read_metadata(path), list[int](), 0
            for number in range(footer.num_row_groups):
                more = footer.row_group(number).num_rows
                if n_rows and (n_rows + more) * len(self.names) > most_cells:
                    yield RowGroups(path, partition, numbers, n_rows)
                    numbers, n_rows = [], 0
                numbers.append(number)
                n_rows += more
            if n_rows:
                yield RowGroups(path, partition, numbers, n_rows)

    def tables(self, most_cells: int) -> Iterator[Any]:
        for piece in self.pieces(most_cells):
            yield from piece.tables(self.schema, max(1, most_cells // max(len(self.names), 1)))
