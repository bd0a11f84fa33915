"""A folder of Parquet files that a cluster's workers read. The client opens only their footers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuensemble.cli.files import files_of, opened, parquet_dataset
from gpuensemble.cli.problem import Problem, Request
from gpuensemble.cli.tally import Tally
from gpuensemble.core.extras import optional_module
from gpuensemble.distributed.cluster import Cluster
from gpuensemble.distributed.partitions import Pieces, constant, merged, task

_CELLS_PER_PIECE = 2**22  # unless one row group has more
_ROWS_FOR_NOTICES = 1000


@dataclass(frozen=True)
class _RowGroups:
    path: str
    partition: Any  # the values that the names of its folders give
    numbers: list[int]
    n_rows: int

    def read(self, schema: Any, names: list[str]) -> Any:
        arrow, files, datasets = (
            optional_module(name, "cli") for name in ("pyarrow", "pyarrow.fs", "pyarrow.dataset")
        )
        try:
            fragment = datasets.ParquetFileFormat().make_fragment(
                self.path, files.LocalFileSystem(), self.partition, self.numbers
            )
            return fragment.to_table(schema, names, use_threads=False)
        except (OSError, arrow.ArrowException) as error:
            remedy = " Each needs the folder at that path." * isinstance(error, FileNotFoundError)
            raise ValueError(f"A worker cannot read {self.path}: {error}.{remedy}") from None


def _in_pieces(dataset: Any) -> Iterator[_RowGroups]:
    most_rows = _CELLS_PER_PIECE // len(dataset.schema.names)
    for file in files_of(dataset):
        numbers: list[int] = []
        n_rows = 0
        for group in file.row_groups:
            if n_rows and n_rows + group.num_rows > most_rows:
                yield _RowGroups(file.path, file.partition_expression, numbers, n_rows)
                numbers, n_rows = [], 0
            numbers.append(group.id)
            n_rows += group.num_rows
        if n_rows:
            yield _RowGroups(file.path, file.partition_expression, numbers, n_rows)


def _features(request: Request, schema: Any, groups: _RowGroups) -> Any:
    names = [name for name in schema.names if name == request.target or name not in request.drop]
    table = groups.read(schema, names)
    X, (_, is_there) = request.features(table), request.targets(table)
    return X if is_there.all() else X.filter(is_there)


def _targets(request: Request, schema: Any, groups: _RowGroups) -> np.ndarray:
    return request.targets(groups.read(schema, [request.target]))[0]


def _take(table: Any, rows: np.ndarray) -> Any:
    return table.take(rows)


@dataclass(frozen=True)
class LazyTable(Pieces):
    cluster: Cluster
    column_names: list[str]

    def take(self, rows: np.ndarray) -> Any:
        """A sample, as an Arrow table."""
        starts, order = np.cumsum([0, *self.lengths]), np.argsort(rows)
        by_piece = np.split(rows[order], np.searchsorted(rows[order], starts[1:-1]))
        tasks = [
            task(_take, piece, own - first)
            for piece, own, first in zip(self.delayed, by_piece, starts, strict=False)
            if len(own)
        ]
        found = self.cluster.results(self.cluster.compute(tasks))
        return optional_module("pyarrow", "cli").concat_tables(found).take(np.argsort(order))


def read_folder(cluster: Cluster, request: Request) -> Problem:
    """The problem that `read_problem` finds, with X and y left where they are."""
    with opened(request.path, request.dialect) as rows:
        request, all_groups = request.as_named_in(rows), [*_in_pieces(parquet_dataset(rows.path))]
    if not all_groups:
        raise ValueError(f"{request.path} has no rows.")
    names = request.features(rows.schema.empty_table()).column_names
    shared = constant(request), constant(rows.schema)
    X, y = (
        [task(read, *shared, constant(groups)) for groups in all_groups]
        for read in (_features, _targets)
    )
    summaries = merged(Tally.merged, [task(Tally.of, own) for own in y]), [task(len, n) for n in y]
    tally, lengths = cluster.result_of(task(list, summaries))
    table = LazyTable(X, lengths, cluster, names)
    n_left_out = sum(groups.n_rows for groups in all_groups) - len(table)
    numbered = request.announce(
        table.take(np.arange(min(len(table), _ROWS_FOR_NOTICES))), n_left_out
    )
    asked, sent = tally.task(request.target, request.task), constant(tally)
    typed = Pieces([task(Tally.typed, sent, own, asked) for own in y], lengths)
    by_role = {}
    if request.roles:
        wanted = [*{request.target, *request.roles.values()}]
        read = [task(_RowGroups.read, constant(own), shared[1], wanted) for own in all_groups]
        arrow = optional_module("pyarrow", "cli")
        by_role = request.by_role(arrow.concat_tables(cluster.results(cluster.compute(read))))
    return Problem(table, typed, request.target, asked, numbered, by_role)
