"""Isolation trees, grown on the values themselves. One step is one tree."""

import math
from typing import NamedTuple

from gpuensemble_kernels.common.arithmetic import mul
from gpuensemble_kernels.common.compile import Array, Key, f64, i64, portable, u64
from gpuensemble_kernels.common.keys import (
    BOOTSTRAP,
    FEATURE_ORDER,
    RANDOM_SPLIT,
    derive,
    drawn_position,
    index_bits,
    last_at_most,
    permuted,
)

LEAF = -1
#: A node's fields. A split's link is the distance to its right child.
COLUMN, FIRST_ROW, END_ROW, DEPTH, PARENT, LINK, MISSING_LEFT = range(N_FIELDS := 7)


class Values(NamedTuple):
    """Rows of a table, dense or as a CSR matrix."""

    data: Array  # float64
    columns: Array  # int64, along `data`; unused if dense
    row_start: Array  # int64 [row + 1]; empty if dense
    n_columns: int


class IsolationTrees(NamedTuple):
    """Trees that are being grown. Nodes are numbered depth first."""

    rows: Array  # int32 [tree, draw]; a node's lie together
    nodes: Array  # int32 [tree, node, field]
    thresholds: Array  # float64 [tree, node]
    n_nodes: Array  # int64 [tree]


@portable
def draw_positions(
    tree: int, keys: Array, n_rows: int, cumulative_weight: Array, distinct: bool, drawn: Array
) -> None:
    """List in drawn[tree] what `draw_bootstraps` would count."""
    key, bits = derive(keys[tree], BOOTSTRAP), index_bits(n_rows)
    for draw in range(drawn.shape[1]):
        if distinct:
            drawn[tree, draw] = permuted(key, draw, n_rows, bits)
        else:
            drawn[tree, draw] = drawn_position(key, draw, n_rows, cumulative_weight)


@portable
def _value(values: Values, row: int, column: int) -> float:
    if len(values.row_start) == 0:
        return values.data[u64(i64(row) * values.n_columns + column)]
    first, end = values.row_start[row], values.row_start[row + 1]
    at = last_at_most(values.columns, first - 1, end - first + 1, column)
    return values.data[at] if at >= first and values.columns[at] == column else 0.0


@portable
def _draw_split(
    values: Values, rows: Array, columns: Array, key: Key
) -> tuple[int, float, bool, bool]:
    """A column that tells some rows apart, or LEAF; a threshold; if values are missing; a side."""
    n_columns = len(columns) if len(columns) else values.n_columns
    order, ticket = derive(key, FEATURE_ORDER), derive(key, RANDOM_SPLIT)
    bits = index_bits(n_columns)
    for position in range(n_columns):
        column = permuted(order, position, n_columns, bits)
        column = i64(columns[column]) if len(columns) else column
        low, high, has_missing = math.inf, -math.inf, False
        for i in range(len(rows)):
            value = _value(values, rows[i], column)
            low, high = value if value < low else low, value if value > high else high
            has_missing = has_missing or value != value
        if low < high or (low == high and has_missing):
            share = mul(f64(ticket >> u64(11)), 2.0**-53)
            threshold = mul(low, 1.0 - share) + mul(high, share)
            missing_left = low < high and (ticket & u64(1)) == u64(1)
            return column, threshold if low <= threshold < high else low, has_missing, missing_left
    return LEAF, 0.0, False, False


@portable
def _partition(
    values: Values, rows: Array, column: int, threshold: float, missing_left: bool
) -> int:
    """Move the rows that go left to the front, and count them."""
    n_left = 0
    for i in range(len(rows)):
        value = _value(values, rows[i], column)
        if value <= threshold or (missing_left and value != value):
            rows[i], rows[n_left] = rows[n_left], rows[i]
            n_left += 1
    return n_left


@portable
def grow_isolation_tree(
    tree: int, values: Values, keys: Array, subspaces: Array, max_depth: int, grown: IsolationTrees
) -> None:
    """subspaces[tree] lists its columns, or none for all."""
    nodes, node, parent = grown.nodes[tree], 0, -1
    first, end, depth = 0, i64(grown.rows.shape[1]), 0
    while True:
        rows, own = grown.rows[tree, first:end], nodes[node]
        own[FIRST_ROW], own[END_ROW], own[DEPTH], own[PARENT] = first, end, depth, parent
        own[COLUMN], own[LINK] = LEAF, 0
        if depth < max_depth and end - first > 1:
            key = derive(derive(keys[tree], RANDOM_SPLIT), node)
            column, threshold, has_missing, side = _draw_split(values, rows, subspaces[tree], key)
            if column != LEAF:
                n_left = _partition(values, rows, column, threshold, side)
                own[COLUMN], grown.thresholds[tree, node] = column, threshold
                own[MISSING_LEFT] = side if has_missing else 2 * n_left > end - first
                node, parent, end, depth = node + 1, node, first + n_left, depth + 1
                continue
        node += 1
        while parent >= 0 and nodes[parent, LINK]:  # up to a split that lacks its right child
            parent = i64(nodes[parent, PARENT])
        if parent < 0:
            grown.n_nodes[tree] = node
            return
        nodes[parent, LINK] = node - parent
        first, end, depth = end, i64(nodes[parent, END_ROW]), i64(nodes[parent, DEPTH]) + 1
