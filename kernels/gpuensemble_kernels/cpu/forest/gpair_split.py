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
from gpuensemble_kernels.cpu.forest.gpair_scores import SPLIT_BLOCK, first_best_split
from gpuensemble_kernels.cpu.forest.histogram import gather_codes
from gpuensemble_kernels.cpu.forest.records import Workspace
from gpuensemble_kernels.cpu.intrinsics import lowest_bit, stack_array
from gpuensemble_kernels.cpu.vectors import add_pair, code_range, sum_pairs_up_to, take_flags

_MAX_BINS = N_CODES + SPLIT_BLOCK


class GpairNode(NamedTuple):
    """The sums of a node's gpairs, and the limits on its children."""

    weight_sum: int  # the weight, above a count of rows
    target_sum: int  # the weighted target, or the later class's weight
    two_classes: bool  # else it is regression
    count_bits: int  # how many low bits of a weight sum count rows
    min_leaf_weight: int  # of each child
    min_leaf_rows: int  # 0 if rows are not counted


@inlined
def _score(node: GpairNode, weight_sum: int, target_sum: int) -> float:
    """The score of the split whose left side has these sums."""
    rest, count_mask = node.weight_sum - weight_sum, (1 << node.count_bits) - 1
    left_weight, right_weight = weight_sum >> node.count_bits, rest >> node.count_bits
    if min(left_weight, right_weight) < node.min_leaf_weight:
        return NO_SPLIT
    if min(weight_sum & count_mask, rest & count_mask) < node.min_leaf_rows:
        return NO_SPLIT
    right = node.target_sum - target_sum
    terms = squared_contrast(target_sum, right, left_weight, right_weight)
    if node.two_classes:
        others = left_weight - target_sum, right_weight - right
        terms += squared_contrast(others[0], others[1], left_weight, right_weight)
    return split_score(SQUARED, terms, left_weight, right_weight)


@inlined
def unbeatable_score(node: GpairNode) -> float:
    """A score that ends the search: that of parting two classes cleanly, if it is exact."""
    exact = node.two_classes and node.count_bits == 0 and node.weight_sum < 2**13
    return _score(node, node.target_sum, node.target_sum) if exact else NO_SPLIT


@inlined
def _left_is_heavier(node: GpairNode, weight_sum: int) -> bool:
    return (weight_sum >> node.count_bits) > ((node.weight_sum - weight_sum) >> node.count_bits)


@inlined
def best_gpair_split(
    node: GpairNode, feature: int, column: Array, rows: Array, gpairs: Array, work: Workspace
) -> tuple[float, int]:
    """Build one feature's histogram, and return the score and test of its best split."""
    histogram, occupied = work.gpair_histogram, work.occupied
    for i in range(u64(len(rows))):
        code = column[rows[i]]
        add_pair(histogram, code, gpairs, i)
        occupied[code] = 1
    missing_weight, missing_target = histogram[MISSING, 0], histogram[MISSING, 1]
    bins, weight_sums = stack_array(_MAX_BINS, np.int64), stack_array(_MAX_BINS, np.int64)
    target_sums, weight_sum, target_sum, n_bins = stack_array(_MAX_BINS, np.int64), 0, 0, 0
    for word in range(4):
        flags = take_flags(occupied, word)
        while flags:
            code, flags = u64(64 * word + lowest_bit(flags)), flags & (flags - 1)
            weight_sum, target_sum = (
                weight_sum + histogram[code, 0],
                target_sum + histogram[code, 1],
            )
            histogram[code, 0], histogram[code, 1] = 0, 0
            bins[u64(n_bins)], weight_sums[u64(n_bins)], target_sums[u64(n_bins)] = (
                code,
                weight_sum,
                target_sum,
            )
            n_bins += 1
    if n_bins == 1:
        return NO_SPLIT, 0
    best, split = first_best_split(node, weight_sums, target_sums, n_bins - 1)
    missing_left = (missing_weight == 0) & _left_is_heavier(node, weight_sums[u64(split)])
    if missing_weight:
        for k in range(u64(n_bins - 1)):
            weight_sums[k], target_sums[k] = (
                weight_sums[k] + missing_weight,
                target_sums[k] + missing_target,
            )
        score, other = first_best_split(node, weight_sums, target_sums, n_bins - 1)
        if score > best or (score == best and other < split):
            best, split, missing_left = score, other, True
    below, above = bins[u64(split)], bins[u64(split + 1)]
    last_left = LAST_BIN if above == MISSING else middle_bin(below, above)
    return best, pack_test(feature, last_left, missing_left)


@inlined
def random_gpair_split(
    table: Table,
    node: GpairNode,
    key: Key,
    feature: int,
    column: Array,
    rows: Array,
    gpairs: Array,
    codes: Array,
) -> tuple[float, int]:
    """The score and test of a feature's drawn split. No histogram is needed."""
    gather_codes(column, rows, codes)
    lowest, past_highest, top = code_range(codes, len(rows))
    highest, has_missing = past_highest - 1, top == MISSING
    missing_weight, missing_target = 0, 0
    if has_missing:
        weight_sum, target_sum = sum_pairs_up_to(codes, gpairs, LAST_BIN)
        missing_weight, missing_target = node.weight_sum - weight_sum, node.target_sum - target_sum
    best, test = NO_SPLIT, 0
    if lowest < highest:
        last_left = random_bin(table, key, feature, lowest, highest)
        weight_sum, target_sum = sum_pairs_up_to(codes, gpairs, last_left)
        best, missing_left = (
            _score(node, weight_sum, target_sum),
            _left_is_heavier(node, weight_sum),
        )
        if missing_weight:
            score = _score(node, weight_sum + missing_weight, target_sum + missing_target)
            best, missing_left = max(score, best), score > best
        test = pack_test(feature, last_left, missing_left)
    if missing_weight:
        score = _score(node, node.weight_sum - missing_weight, node.target_sum - missing_target)
        if score > best:
            best, test = score, pack_test(feature, LAST_BIN, False)
    return best, test
