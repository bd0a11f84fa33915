"""A table, its targets and its weights, as matching runs of rows that workers can make."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse

from gpuensemble import _sklearn
from gpuensemble.core.arrays import to_host
from gpuensemble.data.arrow import in_plain_types
from gpuensemble.data.reading import MAX_ROWS, as_array, as_table
from gpuensemble.distributed.cluster import Cluster, dask_module

_CELLS_PER_PIECE = 2**22  # of a table that is in memory
_FAN_IN = 8


@dataclass(frozen=True)
class Pieces:
    """Delayed runs of rows of a kind that Dask has no collection for, such as Arrow tables."""

    delayed: list[Any]
    lengths: list[int]

    def __len__(self) -> int:
        return sum(self.lengths)


def is_lazy(given: Any) -> bool:
    return isinstance(given, Pieces) or dask_module("dask").is_dask_collection(given)


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """A delayed call, whose arguments are delayed, constants, or lists of those."""
    return dask_module("dask").delayed(function, pure=False)(*arguments)


def constant(value: Any) -> Any:
    """A delayed value. It is sent once for all tasks, and Dask does not look inside it."""
    return dask_module("dask").delayed(value, traverse=False, pure=False)


def merged(merge: Callable[[list[Any]], Any], items: list[Any]) -> Any:
    """A tree of tasks that merges the items a few at a time, so none grows with the table."""
    while len(items) > 1:
        items = [task(merge, items[n : n + _FAN_IN]) for n in range(0, len(items), _FAN_IN)]
    return items[0]


def delayed_pieces(given: Any) -> tuple[list[Any], list[float]]:
    """Runs of whole rows, and their lengths, which are NaN if they are not yet known."""
    if isinstance(given, Pieces):
        return given.delayed, [*given.lengths]
    if not is_lazy(given):
        given = in_plain_types(to_host(given))
        given = given.tocsr() if sparse.issparse(given) else given
        given = given if hasattr(given, "shape") else as_array(given)
        n_rows = _sklearn.num_samples(given)
        step = max(1, _CELLS_PER_PIECE // max([1, *given.shape[1:]]))
        spans = list(pairwise([*range(0, n_rows, step), n_rows]))
        return [constant(rows_between(given, *span)) for span in spans], [b - a for a, b in spans]
    if not hasattr(given, "to_delayed"):
        raise ValueError(f"A {type(given).__name__} is neither a Dask array nor a data frame.")
    if not hasattr(given, "chunks"):
        return given.to_delayed(), [np.nan] * given.npartitions
    if given.npartitions > given.numblocks[0]:
        given = given.rechunk(dict.fromkeys(range(1, given.ndim), -1))
    return given.to_delayed().ravel().tolist(), list(given.chunks[0])


def rows_between(table: Any, first: int, end: int) -> Any:
    if nw.dependencies.is_into_dataframe(table) or nw.dependencies.is_into_series(table):
        return nw.from_native(table, eager_only=True, allow_series=True)[first:end].to_native()
    return table[first:end]


class Run(NamedTuple):
    """Rows [first, end) of a piece."""

    piece: int
    first: int
    end: int


def runs_within(starts: np.ndarray, first: int, end: int) -> Iterator[Run]:
    """The rows [first, end) of a table whose pieces start there."""
    for piece in range(int(np.searchsorted(starts, first, "right")) - 1, len(starts) - 1):
        low, high = int(max(first, starts[piece])), int(min(end, starts[piece + 1]))
        if low >= end:
            return
        if low < high:
            yield Run(piece, low - int(starts[piece]), high - int(starts[piece]))


def _joined(pieces: list[Any], spans: list[tuple[int, int]]) -> np.ndarray:
    parts = (
        as_array(to_host(rows_between(p, *span))) for p, span in zip(pieces, spans, strict=True)
    )
    return np.concatenate(list(parts))


class Partition(NamedTuple):
    """A run of rows, as delayed values. y, weights and offset may be None."""

    X: Any
    y: Any
    weights: Any
    offset: Any
    first: int  # its first row's place in the whole table
    n_rows: int


def _measured(cluster: Cluster | None, given: Any) -> tuple[list[Any], np.ndarray]:
    pieces, lengths = delayed_pieces(given)
    if np.isnan(lengths).any():
        counting = task(list, [task(_sklearn.num_samples, piece) for piece in pieces])
        lengths = cluster.result_of(counting) if cluster else counting.compute()
    return pieces, np.cumsum([0, *lengths], dtype=np.int64)


def parts_of(
    cluster: Cluster | None, X: Any, y: Any = None, weights: Any = None, offset: Any = None
) -> list[Partition]:
    """X's non-empty partitions, with their y, weights and offsets, however those are divided."""
    if not is_lazy(X):
        as_table(X)
    tables, starts = _measured(cluster, X)
    if not 0 < starts[-1] <= MAX_ROWS:
        raise ValueError(f"X has {starts[-1]:,} rows, and must have from 1 to {MAX_ROWS:,}.")
    spans = [(n, int(a), int(b)) for n, (a, b) in enumerate(pairwise(starts)) if a < b]

    def aligned(name: str, given: Any) -> Sequence[Any]:
        if given is None or np.isscalar(given):
            return [given] * len(spans)
        pieces, given_starts = _measured(cluster, given)
        if given_starts[-1] != starts[-1]:
            raise ValueError(f"X has {starts[-1]:,} rows, and {name} has {given_starts[-1]:,}.")
        all_runs = (list(runs_within(given_starts, first, end)) for _, first, end in spans)
        return [
            task(_joined, [pieces[run.piece] for run in runs], [run[1:] for run in runs])
            for runs in all_runs
        ]

    columns = aligned("y", y), aligned("sample_weight", weights), aligned("offset", offset)
    return [
        Partition(tables[n], y, w, added, first, end - first)
        for (n, first, end), y, w, added in zip(spans, *columns, strict=True)
    ]


def gathered(cluster: Cluster, given: Any) -> Any:
    """A column or a table, which may be lazy, in memory. A frame keeps its names and types."""
    if not is_lazy(given):
        return given
    pieces = cluster.results(cluster.compute(delayed_pieces(given)[0]))
    pieces = [piece for piece in pieces if len(piece)]
    if pieces and nw.dependencies.is_into_dataframe(pieces[0]):
        return nw.concat([nw.from_native(piece, eager_only=True) for piece in pieces]).to_native()
    return np.concatenate([as_array(to_host(piece)) for piece in pieces] or [[]])
