"""A Parquet file, or a folder of them as one table."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuensemble.cli.libraries import arrow, datasets, parquet
from gpuensemble.cli.names import WHOLE
from gpuensemble.data.arrow import in_plain_types, is_view_or_uuid


def _by_number(path: str) -> list[Any]:
    return [int(own) if n % 2 else own for n, own in enumerate(re.split(r"(\d+)", path))]


def _plain_type(kind: Any) -> Any:
    """One for all ways to store text, so that files can be joined."""
    types = arrow.types
    if types.is_dictionary(kind) and kind.ordered:
        return kind
    values = kind.value_type if types.is_dictionary(kind) else kind
    is_text = values in (arrow.string(), arrow.large_string()) or is_view_or_uuid(kind)
    return arrow.large_string() if is_text else kind


@contextmanager
def _naming(path: str) -> Iterator[None]:
    """Arrow's errors do not say which of a folder's files is damaged."""
    try:
        yield
    except (OSError, arrow.ArrowException) as error:
        raise ValueError(f"{error} ({path})") from error


def _schema_of(path: str) -> Any:
    with _naming(path):
        return arrow.schema(
            [(own.name, _plain_type(own.type)) for own in parquet.read_schema(path)]
        )


@dataclass(frozen=True)
class RowGroups:
    """Some of one file's."""

    path: str
    partition: dict[str, Any]  # the values that the names of its folders give
    numbers: list[int]
    n_rows: int

    def tables(self, schema: Any, most_rows: int) -> Iterator[Any]:
        with _naming(self.path), parquet.ParquetFile(self.path) as file:
            stored = [name for name in schema.names if name in file.schema_arrow.names]
            for batch in file.iter_batches(most_rows, self.numbers, stored, use_threads=False):
                yield arrow.table([self._column(batch, own) for own in schema], schema=schema)

    def _column(self, batch: Any, field: Any) -> Any:
        if field.name not in batch.schema.names:
            return arrow.repeat(arrow.scalar(self.partition.get(field.name)), len(batch)).cast(
                field.type
            )
        return in_plain_types(batch[field.name]).cast(field.type)


class Folder:
    """Its columns are those of all files, each in a type that holds every file's values."""

    def __init__(self, path: Path) -> None:
        self._partitions = self._find_files(str(path.absolute()), path.is_dir())
        schemas = dict.fromkeys(map(_schema_of, self._partitions))
        if not schemas:
            raise ValueError("it holds no Parquet file.")
        stored = arrow.unify_schemas([*schemas], promote_options="permissive")
        columns = {
            own.name: own.type for own in stored if not own.name.startswith("__index_level_")
        }
        #: The partitions' columns that are not plain whole numbers.
        self.written = set[str]()
        for key in dict.fromkeys(
            key for own in self._partitions.values() for key in own if key not in columns
        ):
            values = (own.get(key) or "0" for own in self._partitions.values())
            self.written |= set() if all(re.fullmatch(WHOLE, own) for own in values) else {key}
            columns[key] = arrow.large_string() if key in self.written else arrow.int64()
        self.schema, self.names = arrow.schema(columns), [*columns]

    @staticmethod
    def _find_files(path: str, is_folder: bool) -> dict[str, dict[str, str]]:
        """In the order of their numbers, with their partitions' values as they are written."""
        if not is_folder:
            return {path: {}}
        keys = datasets.dataset(path, arrow.schema([]), partitioning=None).files
        names = dict.fromkeys(
            name for file in keys for name in re.findall(r"/([^/=]+)=[^/]*(?=/)", file[len(path) :])
        )
        hive = datasets.partitioning(
            arrow.schema(dict.fromkeys(names, arrow.string())), flavor="hive"
        )
        return {
            file: datasets.get_partition_keys(hive.parse(file[len(path) :]))
            for file in sorted(keys, key=_by_number)
        }

    def pieces(self, most_cells: int) -> Iterator[RowGroups]:
        """A piece has more cells only if one row group does."""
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
