"""A folder of Parquet files that a cluster's workers read. The client gets footers and levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuensemble.cli.libraries import arrow, compute
from gpuensemble.cli.parquet_files import Folder, RowGroups
from gpuensemble.cli.problem import Problem, Reading, Request
from gpuensemble.cli.tally import Tally
from gpuensemble.distributed.cluster import Cluster
from gpuensemble.distributed.partitions import Pieces, constant, merged, task

_CELLS_PER_PIECE = 2**22
#: For the columns of text that change: their distinct values, and what each becomes.
_Recodings = dict[str, tuple[Any, Any]]


def _read(reading: Reading, schema: Any, groups: RowGroups, names: list[str]) -> Any:
    """The rows that have a target."""
    wanted = arrow.schema([field for field in schema if field.name in (reading.target, *names)])
    try:
        return reading.with_targets(arrow.concat_tables(groups.tables(wanted, groups.n_rows)))
    except ValueError as error:
        is_absent = isinstance(error.__cause__, FileNotFoundError)
        remedy = " Each needs the folder at that path." if is_absent else ""
        raise ValueError(f"A worker cannot read the folder: {error}.{remedy}") from None


def _counts(table: Any, names: list[str]) -> list[Any]:
    return [arrow.Table.from_struct_array(table[name].value_counts()) for name in names]


def _summed(all_counts: list[list[Any]]) -> list[Any]:
    def summed(counts: Any) -> Any:
        groups = arrow.concat_tables(counts).group_by("values")
        return groups.aggregate([("counts", "sum")]).rename_columns({"counts_sum": "counts"})

    return list(map(summed, zip(*all_counts, strict=True)))


def _converted(reading: Reading, recodings: _Recodings, table: Any, names: list[str]) -> Any:
    def column(name: str) -> Any:
        if name in recodings:
            return recodings[name][1].take(compute.index_in(table[name], recodings[name][0]))
        return table[name] if table[name].type == "large_string" else reading.column(table, name)

    return arrow.table({name: column(name) for name in names})


def _targets(table: Any) -> np.ndarray:
    return np.asarray(table[0])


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
            task(_take, piece, chosen - first)
            for piece, chosen, first in zip(self.delayed, by_piece, starts, strict=False)
            if len(chosen)
        ]
        found = self.cluster.results(self.cluster.compute(tasks))
        return arrow.concat_tables(found).take(np.argsort(order))


def read_folder(cluster: Cluster, request: Request) -> Problem:
    """The problem that `read_problem` finds, with X and y left where they are."""
    with request.opened() as rows:
        reading, folder = Reading(request, rows), Folder(rows.path)
    if not (pieces := [*folder.pieces(_CELLS_PER_PIECE)]):
        raise ValueError(f"{request.path} has no rows.")
    sent, schema, recodings = constant(reading), constant(folder.schema), {}

    def tables(names: list[str]) -> list[Any]:
        return [task(_read, sent, schema, constant(piece), names) for piece in pieces]

    used = reading.target, *reading.features
    texts = [
        field.name for field in folder.schema if field.type == "large_string" and field.name in used
    ]
    counted = [task(_counts, table, texts) for table in tables(texts)]
    all_counts = cluster.result_of(merged(_summed, counted)) if texts else []
    for name, counts in zip(texts, all_counts, strict=True):
        values = counts["values"]
        recoded = reading.column(arrow.table({name: values}), name, counts["counts"])
        if not recoded.equals(values):
            recodings[name] = values.combine_chunks(), recoded
    shared = sent, constant(recodings)
    X, y = (
        [task(_converted, *shared, table, names) for table in tables(names)]
        for names in (reading.features, [reading.target])
    )
    y = [task(_targets, table) for table in y]
    tallies = merged(Tally.merged, [task(Tally.of, piece) for piece in y])
    summaries = tallies, [task(len, piece) for piece in y]
    tally, lengths = cluster.result_of(task(list, summaries))
    if not any(lengths):
        raise ValueError(f"No row of {request.path} has a {reading.target!r}.")
    by_role = {}
    if reading.roles:
        found = cluster.results(cluster.compute(tables([*reading.roles.values()])))
        by_role = reading.by_role(arrow.concat_tables(found))
    table = LazyTable(X, lengths, cluster, reading.features)
    n_left_out = sum(piece.n_rows for piece in pieces) - sum(lengths)
    problem = reading.problem(table, None, tally, n_left_out, by_role)
    typed = [task(Tally.typed, constant(tally), piece, problem.task) for piece in y]
    return problem._replace(y=Pieces(typed, lengths))
