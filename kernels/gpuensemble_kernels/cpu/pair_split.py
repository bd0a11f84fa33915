"""The fast search: squared error or Gini, where two integers say all about a row.

That is one regression output, or a node with two classes. `channel_split` finds the same cuts.
"""

from typing import NamedTuple

from gpuensemble_kernels.common.arithmetic import choose
from gpuensemble_kernels.common.compile import Array, Key, i64, u64
from gpuensemble_kernels.common.gain import (
    NO_CUT,
    cut_score,
    middle_bin,
    random_bin,
    squared_contrast,
)
from gpuensemble_kernels.common.nodes import pack_test
from gpuensemble_kernels.common.records import LAST_BIN, MISSING, SQUARED
from gpuensemble_kernels.cpu.compile import inlined
from gpuensemble_kernels.cpu.intrinsics import add_pair, highest_bit, lowest_bit, opaque, take_flags

_NOT_MISSING = 2**63 - 1  # the bins among the last 64 codes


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
def _sums_up_to(codes: Array, loads: Array, last: int) -> tuple[int, int]:
    first, second = 0, 0
    for i in range(u64(len(loads))):
        inside = opaque((i64(codes[i]) - last - 1) >> 63)
        first += loads[i, 0] & inside
        second += loads[i, 1] & inside
    return first, second


@inlined
def _occupied_range(occupied: Array) -> tuple[int, int, bool]:
    """The lowest and highest flagged bins, and whether the missing code is flagged. Clears all."""
    has_missing, lowest, highest = occupied[MISSING] != 0, MISSING, 0
    for word in range(4):
        flags = take_flags(occupied, word) & (_NOT_MISSING if word == 3 else -1)
        lowest = choose((flags != 0) & (lowest == MISSING), 64 * word + lowest_bit(flags), lowest)
        highest = choose(flags != 0, 64 * word + highest_bit(flags), highest)
    return lowest, highest, has_missing


@inlined
def random_pair_cut(
    node: PairNode,
    key: Key,
    feature: int,
    column: Array,
    rows: Array,
    loads: Array,
    codes: Array,
    occupied: Array,
) -> tuple[float, int]:
    """The score and test of a feature's drawn cut. No histogram is needed."""
    for i in range(u64(len(rows))):
        code = column[rows[i]]
        codes[i], occupied[code] = code, 1
    lowest, highest, has_missing = _occupied_range(occupied)
    missing_first, missing_second = 0, 0
    if has_missing:
        first, second = _sums_up_to(codes, loads, LAST_BIN)
        missing_first, missing_second = node.first - first, node.second - second
    best, test = NO_CUT, 0
    if lowest < highest:
        last_left = random_bin(key, feature, lowest, highest)
        first, second = _sums_up_to(codes, loads, last_left)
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
