"""The fast split search of a forest's node: squared error or Gini, from two integers a row.

That is one regression output, or a node with two classes. `channel_split` finds the same splits.
"""

from typing import NamedTuple

import numpy as np

from gpuensemble_kernels.common.compile import Array, Key, u64
from gpuensemble_kernels.common.gain import (
    NO_SPLIT,
    middle_bin,
    random_bin,
    split_score,
    squared_contrast,
)
from gpuensemble_kernels.common.nodes import pack_test
from gpuensemble_kernels.common.records import LAST_BIN, MISSING, N_CODES, SQUARED, Table
from gpuensemble_kernels.cpu.compile import inlined
from gpuensemble_kernels.cpu.forest.histogram import gather_codes
from gpuensemble_kernels.cpu.forest.pair_scores import SPLIT_BLOCK, first_best_split
from gpuensemble_kernels.cpu.forest.records import Workspace
from gpuensemble_kernels.cpu.intrinsics import lowest_bit, stack_array
from gpuensemble_kernels.cpu.vectors import add_pair, code_range, sum_pairs_up_to, take_flags

_MAX_BINS = N_CODES + SPLIT_BLOCK


class PairNode(NamedTuple):
    """The sums of a node's pairs, and the limits on its children."""

    first: int  # the weight, above a count of rows
    second: int  # the weighted target, or the later class's weight
    two_classes: bool  # else it is regression
    count_bits: int  # how many low bits of a first integer count rows
    min_leaf_weight: int  # of each child
    min_leaf_rows: int  # 0 if rows are not counted


@inlined
def _score(node: PairNode, first: int, second: int) -> float:
    """The score of the split whose left side has these sums."""
    rest, count_mask = node.first - first, (1 << node.count_bits) - 1
    left_weight, right_weight = first >> node.count_bits, rest >> node.count_bits
    if min(left_weight, right_weight) < node.min_leaf_weight:
        return NO_SPLIT
    if min(first & count_mask, rest & count_mask) < node.min_leaf_rows:
        return NO_SPLIT
    right = node.second - second
    terms = squared_contrast(second, right, left_weight, right_weight)
    if node.two_classes:
        others = left_weight - second, right_weight - right
        terms += squared_contrast(others[0], others[1], left_weight, right_weight)
    return split_score(SQUARED, terms, left_weight, right_weight)


@inlined
def unbeatable_score(node: PairNode) -> float:
    """A score that ends the search: that of parting two classes cleanly, if it is exact."""
    exact = node.two_classes and node.count_bits == 0 and node.first < 2**13
    return _score(node, node.second, node.second) if exact else NO_SPLIT


@inlined
def _left_is_heavier(node: PairNode, first: int) -> bool:
    return (first >> node.count_bits) > ((node.first - first) >> node.count_bits)


@inlined
def best_pair_split(
    node: PairNode, feature: int, column: Array, rows: Array, pairs: Array, work: Workspace
) -> tuple[float, int]:
    """Build one feature's histogram, and return the score and test of its best split."""
    histogram, occupied = work.pair_histogram, work.occupied
    for i in range(u64(len(rows))):
        code = column[rows[i]]
        add_pair(histogram, code, pairs, i)
        occupied[code] = 1
    missing_first, missing_second = histogram[MISSING, 0], histogram[MISSING, 1]
    bins, firsts = stack_array(_MAX_BINS, np.int64), stack_array(_MAX_BINS, np.int64)
    seconds, first, second, n_bins = stack_array(_MAX_BINS, np.int64), 0, 0, 0
    for word in range(4):
        flags = take_flags(occupied, word)
        while flags:
            code, flags = u64(64 * word + lowest_bit(flags)), flags & (flags - 1)
            first, second = first + histogram[code, 0], second + histogram[code, 1]
            histogram[code, 0], histogram[code, 1] = 0, 0
            bins[u64(n_bins)], firsts[u64(n_bins)], seconds[u64(n_bins)] = code, first, second
            n_bins += 1
    if n_bins == 1:
        return NO_SPLIT, 0
    best, split = first_best_split(node, firsts, seconds, n_bins - 1)
    missing_left = (missing_first == 0) & _left_is_heavier(node, firsts[u64(split)])
    if missing_first:
        for k in range(u64(n_bins - 1)):
            firsts[k], seconds[k] = firsts[k] + missing_first, seconds[k] + missing_second
        score, other = first_best_split(node, firsts, seconds, n_bins - 1)
        if score > best or (score == best and other < split):
            best, split, missing_left = score, other, True
    below, above = bins[u64(split)], bins[u64(split + 1)]
    last_left = LAST_BIN if above == MISSING else middle_bin(below, above)
    return best, pack_test(feature, last_left, missing_left)


@inlined
def random_pair_split(
    table: Table,
    node: PairNode,
    key: Key,
    feature: int,
    column: Array,
    rows: Array,
    pairs: Array,
    codes: Array,
) -> tuple[float, int]:
    """The score and test of a feature's drawn split. No histogram is needed."""
    gather_codes(column, rows, codes)
    lowest, past_highest, top = code_range(codes, len(rows))
    highest, has_missing = past_highest - 1, top == MISSING
    missing_first, missing_second = 0, 0
    if has_missing:
        first, second = sum_pairs_up_to(codes, pairs, LAST_BIN)
        missing_first, missing_second = node.first - first, node.second - second
    best, test = NO_SPLIT, 0
    if lowest < highest:
        last_left = random_bin(table, key, feature, lowest, highest)
        first, second = sum_pairs_up_to(codes, pairs, last_left)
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
