"""Growing a tree whose targets or weights span more than one fixed point can hold.

A node whose rows are tiny beside those that set the unit is *coarse*. Its subtree is grown again in
a finer unit, with the same draws and limits, until no node is coarse.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.batch import TreeBatch
from gpuensemble.core.forest import Forest, joined
from gpuensemble.core.subtrees import TreeLevels, made_monotonic, ranges_joined, with_subtrees
from gpuensemble.core.table import BinnedTable, Kind
from gpuensemble.data.tables import rows_of_table
from gpuensemble.training.forest.node_units import NodeRows, NodeWeights, TreeRows
from gpuensemble.training.forest.prepared_lane import PreparedLane
from gpuensemble.training.prediction import leaf_numbers
from gpuensemble.training.wide_ranges import spreads_of
from gpuensemble_kernels.common.arithmetic import SUM_BITS
from gpuensemble_kernels.common.records import POISSON

_COARSE_SHARE = 2.0**-16
_GROUP_CELLS = 2**19  # subtrees that grow together, times all their rows


def refined_tree(
    backend: Backend, table: BinnedTable, lane: PreparedLane, batch: TreeBatch, ranks: np.ndarray
) -> Forest:
    """The batch's one tree, with this order of category levels, and before any pruning."""
    counts = to_host(batch.counts[0])
    rows = np.flatnonzero(counts)
    tree_table = _ranked(backend, rows_of_table(backend, table, rows), ranks[0])
    tree = _Refinement(backend, tree_table, lane, batch, rows, counts[rows]).tree()
    if batch.trees["monotonic"][0]:
        tree = made_monotonic(tree, lane.params.directions)
    return replace(tree, ranks=ranks)


def _ranked(backend: Backend, table: BinnedTable, ranks: np.ndarray) -> BinnedTable:
    """Replace levels with their ranks, in place, so that no subtree orders them anew."""
    if not len(ranks):
        return table
    codes = table.arrays.codes
    for feature, feature_ranks in zip(table.bins.category_features.tolist(), ranks, strict=True):
        codes[feature] = backend.asarray(feature_ranks)[codes[feature]]
    bins = replace(table.bins, kinds=np.full_like(table.bins.kinds, Kind.NUMBER), levels={})
    arrays = table.arrays._replace(category_slot=backend.asarray(bins.category_slot))
    return replace(table, arrays=arrays, bins=bins)


def _groups(lengths: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """Runs of nodes, and of their rows."""
    first, start, n_rows = 0, 0, 0
    for node, length in enumerate(lengths.tolist()):
        if n_rows and (node + 1 - first) * (n_rows + length) > _GROUP_CELLS:
            yield slice(first, node), slice(start, start + n_rows)
            first, start, n_rows = node, start + n_rows, 0
        n_rows += length
    yield slice(first, None), slice(start, None)


class _Refinement:
    """Grows one tree, and then its coarse subtrees again until there are none."""

    def __init__(
        self,
        backend: Backend,
        table: BinnedTable,
        lane: PreparedLane,
        batch: TreeBatch,
        rows: np.ndarray,
        counts: np.ndarray,
    ) -> None:
        """Start from a table that has just the tree's `rows`."""
        self._backend, self._table, self._lane, self._batch = backend, table, lane, batch
        self._centred, statistics = lane.params.criterion != POISSON, batch.statistics
        given = to_host(statistics.labels if statistics.has_classes else statistics.targets)
        self._given = given.take(rows, axis=1)
        targets = np.empty((0, len(rows))) if statistics.has_classes else self._given
        self._rows = TreeRows(counts, self._weights()[rows], lane.weights.unit, targets)
        self._root = NodeRows(np.arange(len(rows)), np.array([len(rows)]))
        self._root_weights = self._rows.fixed_weights(self._root)
        #: [spread or weight, row]: the largest in the subtree that the row last grew in.
        self._scales = np.zeros((2, len(rows)))

    def _weights(self) -> np.ndarray:
        fixed, lane = self._lane.weights, self._lane.lane
        if fixed.values is None:
            return np.ones(self._batch.counts.shape[1], np.int64)
        if fixed.whole:
            return to_host(fixed.values)
        return to_host(lane.weights) * (1 if lane.copies is None else to_host(lane.copies))

    def tree(self) -> Forest:
        root = self._batch.trees.copy()
        root["max_leaves"] = 0  # pruning applies the limit, once all gains are known
        tree = self._grown(self._root, root)
        while True:
            levels, reached = TreeLevels(tree), self._leaves_reached(tree)
            order = np.argsort(reached, kind="stable")
            starts = np.r_[0, np.cumsum(np.bincount(reached, minlength=len(tree.nodes)))]
            leaves = NodeRows(order, np.diff(starts)[tree.is_leaf])
            coarse = levels.topmost(self._are_coarse(tree, levels, leaves))
            if not len(coarse):
                break
            ends, records = levels.ends[coarse], root.repeat(len(coarse))
            records["key"] = levels.keys(root["key"][0])[coarse]
            records["max_depth"] -= levels.depths[coarse]
            lengths = starts[ends] - starts[coarse]
            nodes = NodeRows(order[ranges_joined(starts[coarse], lengths)], lengths)
            tree = with_subtrees(tree, coarse, ends, self._grown(nodes, records))
        if self._batch.statistics.has_classes:
            return tree
        return replace(tree, values=self._rows.means(leaves))

    def _leaves_reached(self, tree: Forest) -> np.ndarray:
        return to_host(leaf_numbers(tree, self._backend, self._table))[:, 0]

    def _extremes(self, nodes: NodeRows) -> np.ndarray:
        """[node, ...]: the greatest of each output, of its negative, and of the weights."""
        targets = self._rows.targets.take(nodes.rows, axis=1)
        values = np.vstack([targets, -targets, self._rows.weights[nodes.rows]])
        return nodes.reduced(np.maximum, values).T

    def _scales_of(self, extremes: np.ndarray) -> np.ndarray:
        high, minus_low = np.split(extremes.T[:-1], 2)
        spreads = spreads_of(-minus_low, high, self._centred)[1]
        return np.stack([spreads.max(axis=0, initial=0.0), extremes[:, -1]])

    def _are_coarse(self, tree: Forest, levels: TreeLevels, leaves: NodeRows) -> np.ndarray:
        def by_node(of_leaves: np.ndarray) -> np.ndarray:
            values = np.zeros((len(tree.nodes), of_leaves.shape[1]))
            values[tree.is_leaf] = of_leaves
            return levels.greatest_below(values)

        scales = self._scales_of(by_node(self._extremes(leaves)))
        # A node above the latest subtrees is at least as large as the least of them.
        grown_at = -by_node(leaves.reduced(np.maximum, -self._scales[:, leaves.rows]).T).T
        by_targets, by_weights = (scales > 0) & (scales < _COARSE_SHARE * grown_at)
        return by_targets | (by_weights & self._lane.has_wide_weights)

    def _grown(self, nodes: NodeRows, records: np.ndarray) -> Forest:
        self._scales[:, nodes.rows] = nodes.by_row(self._scales_of(self._extremes(nodes)))
        groups = (
            self._grown_together(NodeRows(nodes.rows[places], nodes.lengths[group]), records[group])
            for group, places in _groups(nodes.lengths)
        )
        return joined(groups, len(records))

    def _set_limits(self, records: np.ndarray, weights: NodeWeights) -> np.ndarray:
        """Rescale the limits that refer to the whole tree's weight. Returns each node's share."""
        root = self._root_weights
        ratios = np.maximum(weights.units / root.units, 2.0**-900)
        shares = ratios * (weights.totals / root.totals)
        records["weight_unit"], records["total_weight"] = weights.units, weights.totals
        with np.errstate(over="ignore"):
            records["min_gain"] /= shares
        records["min_split_share"] /= shares
        if self._lane.params.min_weight_fraction_leaf:
            least = self._lane.min_leaf_weight(int(root.totals[0])) / ratios
            records["min_leaf_weight"] = np.minimum(least, 2.0**SUM_BITS)
        return shares

    def _grown_together(self, nodes: NodeRows, records: np.ndarray) -> Forest:
        backend, statistics = self._backend, self._batch.statistics
        weights = self._rows.fixed_weights(nodes)
        shares = self._set_limits(records, weights)
        arrays = {"weights": weights.values[None]}
        if statistics.has_classes:
            arrays["labels"] = self._given.take(nodes.rows, axis=1)
        else:
            fixed = self._rows.fixed_targets(nodes, weights, self._centred, one_unit=True)
            records["target_unit"] = fixed.units[0]
            # A node whose sums are all equal must look pure, or it would split at zero gain.
            arrays |= {"targets": fixed.rounded, "sums": fixed.sums[None]}
            arrays["centres"] = np.zeros((1, statistics.n_outputs))
        statistics = statistics._replace(**{k: backend.asarray(v) for k, v in arrays.items()})
        table = rows_of_table(backend, self._table, nodes.rows)
        owners, counts = nodes.by_row(np.arange(len(records))), self._rows.counts[nodes.rows]
        size = self._batch.size._replace(n_rows=int(nodes.lengths.max()))

        def grow(first: int, end: int) -> Forest:
            node_counts = backend.asarray((owners == np.arange(first, end)[:, None]) * counts)
            return backend.grow(table, TreeBatch(records[first:end], node_counts, statistics, size))

        with closing(backend.in_batches(grow, len(records), table, size)) as batches:
            forest = joined(batches, len(records))
        return replace(forest, gain=forest.gain * np.repeat(shares, np.diff(forest.node_start)))
