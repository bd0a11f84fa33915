"""The bins of a table whose rows lie on many workers, from summaries that can be merged."""

import copy
import operator
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gpuensemble.backends.calls import running_on
from gpuensemble.backends.choice import training_backend
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.table import Bins, Kind, LevelName
from gpuensemble.data import edges
from gpuensemble.data.binning import CONTENTS, NamedColumns, bin_with, infinity_error
from gpuensemble.data.edges import ColumnSummary, SlabScan
from gpuensemble.data.features import Features, column_label
from gpuensemble.data.levels import LevelCounts, count_levels
from gpuensemble.data.reading import as_table, names_of, read_features
from gpuensemble.data.schema import check_not_mixed, zones_of
from gpuensemble.data.targets import read_weights
from gpuensemble.distributed.cluster import Cluster
from gpuensemble.distributed.partitions import Partition, constant, merged, rows_between, task
from gpuensemble.distributed.quantile_sample import sampled_rows
from gpuensemble_kernels.common.binning import HIGH, LOW, NO_VALUE, SET_SLOTS

_SAMPLE_COLUMNS = 32  # that one task finds quantiles for


def header_of(X: Any) -> Any:
    """A copy of the table's first row, which carries its column names and types."""
    return copy.deepcopy(rows_between(nw.to_native(as_table(X), pass_through=True), 0, 1))


def counted_rows(weights: Any, n_rows: int) -> np.ndarray | None:
    """The rows whose weight is above zero; None is all."""
    checked = read_weights(CpuBackend(), weights, n_rows)
    return None if checked is None or checked.all() else np.flatnonzero(checked)


class Reading(NamedTuple):
    """How each worker reads its rows."""

    device: str
    categories: frozenset[int]

    def backend(self) -> Backend:
        return training_backend(self.device, 1)

    def features(self, X: Any, weights: Any) -> Features:
        features = read_features(as_table(X), self.categories)
        rows = counted_rows(weights, features.shape[0])
        return features if rows is None else features.take(rows)

    def scans(self, features: Features) -> Iterator[SlabScan]:
        """A scan of each slab of columns, in which category columns count as missing."""
        backend, is_named = self.backend(), features.kinds() == Kind.CATEGORY
        blanked: dict[int, Any] = {
            n: {} for n in {*self.categories, *np.flatnonzero(is_named).tolist()}
        }
        for slab in features.slabs(backend, blanked, features.shape[1], reread=False):
            yield SlabScan(backend, slab, None)


class _Summary(NamedTuple):
    """What binning needs to know of some partitions. Summaries can be merged."""

    n_rows: list[int]  # that count, in each part
    holds: np.ndarray  # bool [feature, kind]: whether it has values of that kind
    kinds: np.ndarray  # also of blank columns
    levels: dict[int, Counter[LevelName]]
    orders: dict[int, set[tuple[LevelName, ...]]]  # of ordered types
    column_summary: ColumnSummary
    zones: set[tuple[int, bool]]  # columns with dates, and whether those have a time zone


def _summary(reading: Reading, X: Any, weights: Any, max_bins: int) -> _Summary:
    features = reading.features(X, weights)
    (n_rows, n_features), kinds, by_slab = features.shape, features.kinds(), []
    kinds[list(reading.categories)] = Kind.CATEGORY
    with running_on(reading.device):
        for scan in reading.scans(features) if n_rows else ():
            try:
                by_slab.append(scan.column_summary(max_bins))
            except edges.InfiniteValueError:
                raise infinity_error(features, scan.slab) from None
    by_slab = by_slab or [ColumnSummary.of_nothing(n_features)]
    column_summary = ColumnSummary(*map(np.concatenate, zip(*by_slab, strict=True)))
    counts = {
        feature: count_levels(features.column(feature), features.label(feature))
        for feature in np.flatnonzero(kinds == Kind.CATEGORY).tolist()
    }
    levels = {feature: Counter(found.count_of) for feature, found in counts.items()}
    orders = {feature: {tuple(found.order)} for feature, found in counts.items() if found.order}
    has_values = column_summary.n_distinct > 0
    has_values[list(levels)] = list(map(bool, levels.values()))
    holds = (kinds[:, None] == np.arange(len(Kind))) & has_values[:, None]
    zones = {(j, zone) for j, found in zones_of(as_table(X)).items() for zone in found.of_values}
    return _Summary([n_rows], holds, kinds, levels, orders, column_summary, zones)


def _merged_summaries(summaries: list[_Summary]) -> _Summary:
    if len({len(part.kinds) for part in summaries}) > 1:
        raise ValueError("The partitions of X have different numbers of columns.")
    levels: dict[int, Counter[LevelName]] = {}
    for part in summaries:
        for feature, counts in part.levels.items():
            levels.setdefault(feature, Counter()).update(counts)
    orders = {j: {order for part in summaries for order in part.orders.get(j, ())} for j in levels}
    distinct = np.sort(np.hstack([part.column_summary.distinct for part in summaries]))
    distinct[:, 1:][distinct[:, 1:] == distinct[:, :-1]] = NO_VALUE
    distinct = np.sort(distinct)[:, :SET_SLOTS]
    extremes = _merged_extremes([part.column_summary.extremes for part in summaries])
    return _Summary(
        [count for part in summaries for count in part.n_rows],
        np.any([part.holds for part in summaries], axis=0),
        np.max([part.kinds for part in summaries], axis=0),
        levels,
        orders,
        ColumnSummary(extremes, distinct, np.count_nonzero(distinct != NO_VALUE, axis=1)),
        {pair for part in summaries for pair in part.zones},
    )


def _merged_extremes(all_extremes: list[np.ndarray]) -> np.ndarray:
    stacked = np.stack(all_extremes)
    return np.stack([stacked[..., LOW].min(axis=0), stacked[..., HIGH].max(axis=0)], axis=-1)


def _cells_and_sample(
    reading: Reading, X: Any, weights: Any, asked: tuple[np.ndarray, np.ndarray, int], rows: Any
) -> tuple[np.ndarray, np.ndarray]:
    (columns, scales, n_cells), cells, samples = asked, [], []
    with running_on(reading.device):
        for scan in reading.scans(reading.features(X, weights)):
            slab, on_device = scan.slab, scan.backend.asarray
            if (in_slab := (slab.first <= columns) & (columns < slab.end)).any():
                cells.append(scan.cells(columns[in_slab] - slab.first, scales[in_slab], n_cells))
                sample = slab.sample(on_device(rows), on_device(columns[in_slab] - slab.first))
                samples.append(to_host(sample))
    return np.concatenate(cells), np.concatenate(samples)


def _columns_of_sample(found: tuple[np.ndarray, np.ndarray], first: int) -> np.ndarray:
    return found[1][first : first + _SAMPLE_COLUMNS].copy()


def _quantile_edges(samples: list[np.ndarray], budgets: np.ndarray, most: int) -> np.ndarray:
    return edges.quantile_edges(CpuBackend(1), np.hstack(samples), budgets, most)


class _ClusterScan:
    """One pass over the rows gives both the cells and the sample, which stays on the workers."""

    def __init__(
        self, cluster: Cluster, parts: list[Partition], reading: Any, summary: _Summary
    ) -> None:
        self._cluster, self._parts, self._reading, self._summary = cluster, parts, reading, summary
        self._found: list[Any] = []

    def column_summary(self, max_bins: int) -> ColumnSummary:
        return self._summary.column_summary

    def cells(self, columns: np.ndarray, scales: np.ndarray, n_cells: int) -> np.ndarray:
        asked = constant((columns, scales, n_cells))
        self._found = self._cluster.compute(
            [
                task(_cells_and_sample, self._reading, part.X, part.weights, asked, rows)
                for part, rows in sampled_rows(self._cluster, self._parts, self._summary.n_rows)
            ]
        )
        all_cells = [task(operator.getitem, found, 0) for found in self._found]
        return self._cluster.result_of(merged(_merged_extremes, all_cells))

    def quantile_edges(self, columns: np.ndarray, budgets: np.ndarray, most: int) -> np.ndarray:
        tasks = [
            task(
                _quantile_edges,
                [task(_columns_of_sample, found, first) for found in self._found],
                budgets[first : first + _SAMPLE_COLUMNS],
                most,
            )
            for first in range(0, len(columns), _SAMPLE_COLUMNS)
        ]
        return np.concatenate(self._cluster.results(self._cluster.compute(tasks)))


def _counts(summary: _Summary, column: int, header: Any) -> LevelCounts:
    count_of, orders = summary.levels[column], summary.orders.get(column, set())
    order = next(iter(orders), None)
    if len(orders) > 1 or (order and count_of.keys() - order):
        label = column_label(names_of(as_table(header)), column)
        raise ValueError(f"The {label} is ordered, but its levels differ between partitions.")
    return LevelCounts(count_of, order)


def find_bins(
    cluster: Cluster, parts: list[Partition], header: Any, reading: Reading, max_bins: int
) -> Bins:
    """Find the bins that one machine would, from the rows whose weight is above zero."""
    sent = constant(reading)
    summaries = [task(_summary, sent, part.X, part.weights, max_bins) for part in parts]
    summary = cluster.result_of(merged(_merged_summaries, summaries))
    if not any(summary.n_rows):
        raise ValueError("Sample weights must contain at least one non-zero number.")
    mixed = sorted(j for j, zone in summary.zones if (j, not zone) in summary.zones)
    check_not_mixed(mixed, as_table(header))
    for feature in np.flatnonzero(summary.holds.sum(axis=1) > 1)[:1].tolist():
        first, second, *_ = (
            CONTENTS[Kind(kind)] for kind in np.flatnonzero(summary.holds[feature]).tolist()
        )
        label = column_label(names_of(as_table(header)), feature)
        raise ValueError(f"The {label} holds {first} in some partitions, and {second} in others.")
    kinds = np.where(summary.holds.any(axis=1), summary.holds.argmax(axis=1), summary.kinds)
    named = NamedColumns.counted(
        {j: _counts(summary, j, header) for j in np.flatnonzero(kinds == Kind.CATEGORY).tolist()}
    )
    scan = _ClusterScan(cluster, parts, sent, summary)
    found = edges.find_edges(scan, max_bins, kinds != Kind.CATEGORY)
    return named.bins(named.edges(found, 0), kinds)


def codes_of(X: Any, bins: Bins, device: str) -> np.ndarray:
    """Bin a table, and return its codes on the host as uint8 [feature, row]."""
    with running_on(device):
        features = read_features(as_table(X), bins.levels)
        table = bin_with(training_backend(device, 1), features, bins, is_dense=True)
        return np.ascontiguousarray(to_host(table.arrays.codes))
