"""A folder of Parquet files that a cluster's workers read. The client gets footers and levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuensemble.cli.libraries import arrow, compute, summed_counts, value_counts
from gpuensemble.cli.parquet_files import ParquetFolder, RowGroups
from gpuensemble.cli.problem import Problem, ProblemReader, Request
from gpuensemble.cli.targets import TargetSummary
from gpuensemble.distributed.cluster import Cluster
from gpuensemble.distributed.partitions import Pieces, constant, merged, task

_CELLS_PER_PIECE = 2**22
#: For the columns of text that change: their distinct values, and what each becomes.
_Recodings = dict[str, tuple[Any, Any]]


def _read(reader: ProblemReader, schema: Any, groups: RowGroups, names: list[str]) -> Any:
    """Those rows of some row groups that have a target."""
    wanted = arrow.schema([field for field in schema if field.name in (reader.target, *names)])
    try:
        return reader.with_targets(arrow.concat_tables(groups.tables(wanted, groups.n_rows)))
    except ValueError as error:
        is_absent = isinstance(error.__cause__, FileNotFoundError)
        remedy = " Each needs the folder at that path." if is_absent else ""
        raise ValueError(f"A worker cannot read the folder: {error}.{remedy}") from None


def _counts(table: Any, names: list[str]) -> list[Any]:
    return [value_counts(table[name]) for name in names]


def _summed(all_counts: list[list[Any]]) -> list[Any]:
    return [summed_counts(arrow.concat_tables(counts)) for counts in zip(*all_counts, strict=True)]


def _converted(reader: ProblemReader, recodings: _Recodings, table: Any, names: list[str]) -> Any:
    def column(name: str) -> Any:
        if name in recodings:
            return recodings[name][1].take(compute.index_in(table[name], recodings[name][0]))
        return table[name] if table[name].type == "large_string" else reader.column(table, name)

    return arrow.table({name: column(name) for name in names})


def _targets(reader: ProblemReader, recodings: _Recodings, table: Any) -> np.ndarray:
    return np.asarray(_converted(reader, recodings, table, [reader.target])[0])


def _take(table: Any, rows: np.ndarray) -> Any:
    return table.take(rows)


@dataclass(frozen=True)
class LazyTable(Pieces):
    """A table whose pieces are Dask tasks."""

    cluster: Cluster  # which runs them
    column_names: list[str]  # as an Arrow table has them

    def take(self, rows: np.ndarray) -> Any:
        """A sample, as an Arrow table."""
        starts, order = np.cumsum([0, *self.lengths]), np.argsort(rows)
        by_piece = np.split(rows[order], np.searchsorted(rows[order], starts[1:-1]))
        tasks = [
            task(_take, piece, chosen - first)
            for piece, chosen, first in zip(self.delayed, by_piece, starts, strict=False)
            if len(chosen)
        ]
        found = self.cluster.results(self.cluster.compute(tasks))
        return arrow.concat_tables(found).take(np.argsort(order))


def read_folder(cluster: Cluster, request: Request) -> Problem:
    """The problem that `read_problem` finds, with X and y left where they are."""
    with request.opened() as source:
        reader, folder = ProblemReader(request, source), ParquetFolder(source.path)
    if not (pieces := [*folder.pieces(_CELLS_PER_PIECE)]):
        raise ValueError(f"{request.path} has no rows.")
    sent, schema, recodings = constant(reader), constant(folder.schema), {}

    def tables(names: list[str]) -> list[Any]:
        return [task(_read, sent, schema, constant(piece), names) for piece in pieces]

    texts = [field.name for field in folder.schema if field.type == "large_string"]
    texts = [name for name in texts if name in (reader.target, *reader.features)]
    counted = [task(_counts, table, texts) for table in tables(texts)]
    all_counts = cluster.result_of(merged(_summed, counted)) if texts else []
    for name, counts in zip(texts, all_counts, strict=True):
        values = counts["values"]
        recoded = reader.column(arrow.table({name: values}), name, counts["counts"])
        if not recoded.equals(values):
            recodings[name] = values.combine_chunks(), recoded
    shared = sent, constant(recodings)
    X = [task(_converted, *shared, table, reader.features) for table in tables(reader.features)]
    y = [task(_targets, *shared, table) for table in tables([reader.target])]
    summary = merged(TargetSummary.merged, [task(TargetSummary.of, piece) for piece in y])
    summary, lengths = cluster.result_of(task(list, (summary, [task(len, piece) for piece in y])))
    if not any(lengths):
        raise ValueError(f"No row of {request.path} has a {reader.target!r}.")
    by_role = {}
    if reader.roles:
        found = cluster.results(cluster.compute(tables([*reader.roles.values()])))
        by_role = reader.by_role(arrow.concat_tables(found))
    table = LazyTable(X, lengths, cluster, reader.features)
    n_left_out = sum(piece.n_rows for piece in pieces) - sum(lengths)
    problem = reader.problem(table, summary, n_left_out, by_role)
    typed = [task(TargetSummary.typed, constant(summary), piece, problem.task) for piece in y]
    return problem._replace(y=Pieces(typed, lengths))
