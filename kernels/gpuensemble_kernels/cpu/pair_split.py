"""The fast search: squared error or Gini, where two integers say all about a row.

That is one regression output, or a node with two classes. `channel_split` finds the same cuts.
"""

from typing import NamedTuple

from gpuensemble_kernels.common.compile import Array, Key, u64
from gpuensemble_kernels.common.gain import (
    NO_CUT,
    cut_score,
    middle_bin,
    random_bin,
    squared_contrast,
)
from gpuensemble_kernels.common.nodes import pack_test
from gpuensemble_kernels.common.records import LAST_BIN, MISSING, SQUARED, Table
from gpuensemble_kernels.cpu.compile import inlined
from gpuensemble_kernels.cpu.histogram import gather_codes
from gpuensemble_kernels.cpu.intrinsics import lowest_bit
from gpuensemble_kernels.cpu.vectors import add_pair, code_range, sum_pairs_up_to, take_flags


class PairNode(NamedTuple):
    """A node's summed loads, and the limits on its children."""

    first: int
    second: int
    two_classes: bool
    count_bits: int  # how many low bits of a first integer count rows
    min_leaf_weight: int
    min_leaf_rows: int  # 0 if rows are not counted


@inlined
def _score(node: PairNode, first: int, second: int) -> float:
    """The score of the cut whose left side has these sums."""
    rest, count_mask = node.first - first, (1 << node.count_bits) - 1
    left_weight, right_weight = first >> node.count_bits, rest >> node.count_bits
    if min(left_weight, right_weight) < node.min_leaf_weight:
        return NO_CUT
    if node.count_bits and min(first & count_mask, rest & count_mask) < node.min_leaf_rows:
        return NO_CUT
    right = node.second - second
    terms = squared_contrast(second, right, left_weight, right_weight)
    if node.two_classes:
        others = left_weight - second, right_weight - right
        terms += squared_contrast(others[0], others[1], left_weight, right_weight)
    return cut_score(SQUARED, terms, left_weight, right_weight)


@inlined
def unbeatable_score(node: PairNode) -> float:
    """The score of parting two classes cleanly, where rounding cannot lift another cut above it."""
    exact = node.two_classes and node.count_bits == 0 and node.first < 2**13
    return _score(node, node.second, node.second) if exact else NO_CUT


@inlined
def _left_is_heavier(node: PairNode, first: int) -> bool:
    return (first >> node.count_bits) > ((node.first - first) >> node.count_bits)


@inlined
def best_pair_cut(
    node: PairNode,
    feature: int,
    column: Array,
    rows: Array,
    loads: Array,
    histogram: Array,
    occupied: Array,
    floor: float,
) -> tuple[float, int]:
    """The score and test of a feature's best cut, if it scores above `floor`."""
    for i in range(u64(len(rows))):
        code = column[rows[i]]
        add_pair(histogram, code, loads, i)
        occupied[code] = 1
    missing_first, missing_second = histogram[MISSING, 0], histogram[MISSING, 1]
    best, best_below, best_above, best_first, missing_left = floor, 0, 0, 0, False
    first, second, below = 0, 0, 0
    for word in range(4):
        flags = take_flags(occupied, word)
        while flags:
            above = 64 * word + lowest_bit(flags)
            flags &= flags - 1
            score = _score(node, first, second)
            if score > best:
                best, best_below, best_above, best_first = score, below, above, first
                missing_left = False
            if missing_first and first:
                score = _score(node, first + missing_first, second + missing_second)
                if score > best:
                    best, best_below, best_above, missing_left = score, below, above, True
            first += histogram[u64(above), 0]
            second += histogram[u64(above), 1]
            histogram[u64(above), 0], histogram[u64(above), 1] = 0, 0
            below = above
    if not missing_first:
        missing_left = _left_is_heavier(node, best_first)
    last_left = LAST_BIN if best_above == MISSING else middle_bin(best_below, best_above)
    return best, pack_test(feature, last_left, missing_left)


@inlined
def random_pair_cut(
    table: Table,
    node: PairNode,
    key: Key,
    feature: int,
    column: Array,
    rows: Array,
    loads: Array,
    codes: Array,
) -> tuple[float, int]:
    """The score and test of a feature's drawn cut. No histogram is needed."""
    gather_codes(column, rows, codes)
    lowest, past_highest, top = code_range(codes, len(rows))
    highest, has_missing = past_highest - 1, top == MISSING
    missing_first, missing_second = 0, 0
    if has_missing:
        first, second = sum_pairs_up_to(codes, loads, LAST_BIN)
        missing_first, missing_second = node.first - first, node.second - second
    best, test = NO_CUT, 0
    if lowest < highest:
        last_left = random_bin(table, key, feature, lowest, highest)
        first, second = sum_pairs_up_to(codes, loads, last_left)
        best, missing_left = _score(node, first, second), _left_is_heavier(node, first)
        if missing_first:
            score = _score(node, first + missing_first, second + missing_second)
            best, missing_left = max(score, best), score > best
        test = pack_test(feature, last_left, missing_left)
    if missing_first:
        score = _score(node, node.first - missing_first, node.second - missing_second)
        if score > best:
            best, test = score, pack_test(feature, LAST_BIN, False)
    return best, test
