"""Splitting a forest's node on a sparse table, from the stored entries alone.

A large node reads the columns of the features that it draws, and a small one reads its own rows.
Either way a feature's zero bin is what is left of the node's totals.
"""

from typing import NamedTuple

import numpy as np

from gpuensemble_kernels.common.compile import Array, Record, i64, u64
from gpuensemble_kernels.common.forest.rows import row_channel
from gpuensemble_kernels.common.gain import NO_SPLIT, log_likelihood, split_gain
from gpuensemble_kernels.common.keys import FEATURE_ORDER, derive, drawn_feature, position_of
from gpuensemble_kernels.common.nodes import feature_of
from gpuensemble_kernels.common.records import SQUARED, RowTargets, SparseColumns, Split, Table
from gpuensemble_kernels.cpu.compile import inlined
from gpuensemble_kernels.cpu.forest.channel_split import best_channel_split
from gpuensemble_kernels.cpu.forest.grow import tree_grower
from gpuensemble_kernels.cpu.forest.histogram import (
    fill_histogram,
    keep_only_drawn_split,
    sum_channels,
)
from gpuensemble_kernels.cpu.forest.partition import partition
from gpuensemble_kernels.cpu.forest.records import FIRST_CHANNEL, LABEL, ROWS, WEIGHT, Workspace
from gpuensemble_kernels.cpu.forest.split import count_bits_of
from gpuensemble_kernels.cpu.sparse import NO_TURN, expand_column, group_end, is_better
from gpuensemble_kernels.cpu.vectors import copy_pair

_COLUMN_OVERHEAD = 16  # of starting to read a column, in entries
_LISTING_COST = 8  # of an entry that is listed from its row, against one read from its column
_EARLIER, _ENTRY = range(2)


class SparseWorkspace(NamedTuple):
    """A sparse table, with one thread's scratch memory for searching it."""

    table: Table  # whose codes are `SparseCodes`
    columns: SparseColumns  # the same entries by feature
    stamps: Array  # int64 [row]: its position in the node at hand, plus `last_stamp`; else lower
    last_stamp: Array  # int64 [1]: above all stamps of earlier nodes
    latest: Array  # int64 [feature]: its last entry in `listed`; -1 between uses
    listed: Array  # int64 [entry, 2]: the feature's earlier one; the position above the difference
    touched: Array  # int32: the features that have an entry in `listed`
    positions: Array  # int64: of the node's rows that have an entry for the feature at hand
    rows: Array  # uint32: those rows
    gpairs: Array  # int64 [row, 2]: and their gpairs
    column: Array  # uint8 [row]: the codes of the feature that is split on


def new_sparse_workspace(table: Table, columns: SparseColumns) -> SparseWorkspace:
    n_features, n_rows = table.codes.shape
    return SparseWorkspace(
        table=table,
        columns=columns,
        stamps=np.full(n_rows, -1, np.int64),
        last_stamp=np.zeros(1, np.int64),
        latest=np.full(n_features, -1, np.int64),
        listed=np.empty((len(columns.rows), 2), np.int64),
        touched=np.empty(n_features + 1, np.int32),
        positions=np.empty(n_rows + 1, np.int64),
        rows=np.empty(n_rows, np.uint32),
        gpairs=np.empty((n_rows, 2), np.int64),
        column=np.empty(n_rows, np.uint8),
    )


@inlined
def _list_entries(sparse: SparseWorkspace, rows: Array) -> int:
    """Chain the rows' entries by feature. Returns how many features have any."""
    codes, listed, n_listed, n_touched = sparse.table.codes, sparse.listed, 0, 0
    for position in range(len(rows)):
        row = i64(rows[position])
        for entry in range(u64(codes.row_start[row]), u64(codes.row_start[row + 1])):
            feature, at = u64(codes.features[entry]), u64(n_listed)
            earlier = sparse.latest[feature]
            listed[at, _EARLIER], sparse.latest[feature] = earlier, n_listed
            listed[at, _ENTRY] = (position << 8) | codes.differences[entry]
            sparse.touched[u64(n_touched)] = feature
            n_listed, n_touched = n_listed + 1, n_touched + i64(earlier < 0)
    return n_touched


@inlined
def _find_entries(sparse: SparseWorkspace, feature: int, is_listed: bool, codes: Array) -> int:
    """Fill `positions` and `codes` with the node's entries for a feature, and count them."""
    columns, zero, n = sparse.columns, sparse.table.codes.zero_codes[u64(feature)], 0
    if is_listed:
        at = sparse.latest[u64(feature)]
        while at >= 0:
            sparse.positions[u64(n)] = sparse.listed[u64(at), _ENTRY] >> 8
            codes[u64(n)] = zero ^ (sparse.listed[u64(at), _ENTRY] & 255)
            n, at = n + 1, sparse.listed[u64(at), _EARLIER]
        return n
    lowest = sparse.last_stamp[0]
    for entry in range(u64(columns.start[feature]), u64(columns.start[feature + 1])):
        position = sparse.stamps[u64(columns.rows[entry])] - lowest
        sparse.positions[u64(n)], codes[u64(n)] = position, zero ^ columns.differences[entry]
        n += position >= 0
    return n


@inlined
def _add_zeros(
    statistics: RowTargets,
    tree: Record,
    counts: Array,
    node: Record,
    rows: Array,
    gpairs: Array,
    channels: Array,
    work: Workspace,
) -> None:
    """Add the node's totals, less these rows, to the bin whose code follows theirs."""
    code, count_bits = work.codes[len(rows)], count_bits_of(tree)
    sums, work.occupied[code] = work.histogram[code], 1
    for column in channels:
        sums[column] += work.totals[column]
    sums[ROWS] += work.totals[ROWS] - len(rows)
    if node.gpair_kind == LABEL:
        for i in range(u64(len(rows))):
            sums[u64(FIRST_CHANNEL + gpairs[i, 1])] -= gpairs[i, 0] >> count_bits
        return
    sums[WEIGHT] += work.totals[WEIGHT]
    for i in range(u64(len(rows))):
        row, weight = rows[i], gpairs[i, 0] >> count_bits
        sums[WEIGHT] -= weight
        for output in range(statistics.n_outputs):
            channel, amount = row_channel(statistics, tree, output, row, counts[row], weight)
            sums[FIRST_CHANNEL + channel] -= amount


@inlined
def _find_split(
    sparse: SparseWorkspace,
    statistics: RowTargets,
    tree: Record,
    counts: Array,
    node: Record,
    rows: Array,
    gpairs: Array,
    work: Workspace,
) -> Split:
    """The split that the dense table would give."""
    table, count_bits, n_features = sparse.table, count_bits_of(tree), i64(tree.n_features)
    n_channels = sum_channels(statistics, tree, counts, node, count_bits, rows, gpairs, work)
    channels, n_entries = work.channels[:n_channels], len(sparse.listed)
    by_columns = tree.max_features * (n_entries / len(table.n_bins) + _COLUMN_OVERHEAD)
    is_listed = _LISTING_COST * len(rows) * (n_entries / len(counts)) < by_columns
    n_touched = _list_entries(sparse, rows) if is_listed else 0
    for position in range(0 if is_listed else len(rows)):
        sparse.stamps[rows[position]] = sparse.last_stamp[0] + position

    # Features are taken as they lie in memory, unless the drawn order lets the search end early.
    n_stored = n_touched if is_listed else n_features
    in_order = n_stored > tree.max_features or tree.subspace >= 0
    none, order = Split(NO_SPLIT, 0.0, 0.0, 0), derive(node.key, FEATURE_ORDER)
    best, best_turn, end = none, NO_TURN, NO_TURN
    for step in range(n_features if in_order else n_stored):
        if in_order:
            if step >= end:
                break
            turn, feature = step, drawn_feature(tree, statistics.subspaces, order, step)
        else:
            feature, turn = i64(sparse.touched[step]) if is_listed else step, 0
            if end < n_features:
                turn = position_of(order, feature, n_features, i64(tree.feature_bits))
        n = _find_entries(sparse, feature, is_listed, work.codes) if turn < end else 0
        if n == 0:
            continue
        for i in range(u64(n)):
            sparse.rows[i] = rows[u64(sparse.positions[i])]
            copy_pair(sparse.gpairs, i, gpairs, sparse.positions[i])
        stored, its_gpairs, has_zeros = sparse.rows[:n], sparse.gpairs[:n], n < len(rows)
        work.codes[n] = table.codes.zero_codes[feature]
        if tree.random_splits:
            keep_only_drawn_split(table, node.key, feature, work.codes, n + i64(has_zeros))
        fill_histogram(statistics, tree, counts, node, count_bits, stored, its_gpairs, work)
        if has_zeros:
            _add_zeros(statistics, tree, counts, node, stored, its_gpairs, channels, work)
        direction = statistics.directions[tree.lane, feature]
        split = best_channel_split(tree, node, feature, direction, channels, work, none)
        if split.score == NO_SPLIT or (split.score < best.score and end == tree.max_features):
            continue
        if not in_order:
            turn = position_of(order, feature, n_features, i64(tree.feature_bits))
        if is_better(split.score, turn, best.score, best_turn, tree.max_features):
            best, best_turn, end = split, turn, group_end(turn, tree.max_features)

    sparse.last_stamp[0] += len(rows)
    for step in range(u64(n_touched)):
        sparse.latest[u64(sparse.touched[step])] = -1
    weight, unsplit = work.totals[WEIGHT], 0.0
    if tree.criterion != SQUARED:
        for channel in channels:
            unsplit += log_likelihood(work.totals[channel], weight)
    gain = split_gain(tree, statistics.n_outputs, best.score, weight, unsplit)
    return Split(best.score, gain, best.middle, best.test)


@inlined
def _partition(
    sparse: SparseWorkspace,
    work: Workspace,
    node: Record,
    test: int,
    rows: Array,
    gpairs: Array,
    new_rows: Array,
    new_gpairs: Array,
) -> int:
    expand_column(sparse.table.codes, sparse.columns, feature_of(test), rows, sparse.column)
    return partition(test, sparse.column, rows, gpairs, new_rows, new_gpairs)


grow_tree = tree_grower(_find_split, _partition, "sparse")
