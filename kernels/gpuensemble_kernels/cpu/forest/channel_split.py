"""The general split search of a forest's node, for every criterion and constraint."""

from gpuensemble_kernels.common.compile import Array, Record, i64, u64
from gpuensemble_kernels.common.gain import (
    channel_term,
    middle_bin,
    monotonic_middle,
    sides_allowed,
    split_score,
)
from gpuensemble_kernels.common.nodes import pack_test
from gpuensemble_kernels.common.records import LAST_BIN, MISSING, Split
from gpuensemble_kernels.cpu.compile import inlined
from gpuensemble_kernels.cpu.forest.records import LABEL, ROWS, WEIGHT, Workspace
from gpuensemble_kernels.cpu.intrinsics import lowest_bit
from gpuensemble_kernels.cpu.vectors import take_flags


@inlined
def _list_occupied(occupied: Array, bins: Array) -> int:
    n_bins = 0
    for word in range(4):
        flags = take_flags(occupied, word)
        while flags:
            bins[u64(n_bins)] = 64 * word + lowest_bit(flags)
            flags &= flags - 1
            n_bins += 1
    return n_bins


@inlined
def _move_bin(sums: Array, channels: Array, gpair_kind: int, left: Array) -> None:
    """Add a bin to the left side and clear it."""
    class_weight = 0
    for k in range(u64(len(channels))):
        column = channels[k]
        class_weight += sums[column]
        left[column] += sums[column]
        sums[column] = 0
    left[WEIGHT] += class_weight if gpair_kind == LABEL else sums[WEIGHT]
    left[ROWS] += sums[ROWS]
    sums[WEIGHT], sums[ROWS] = 0, 0


@inlined
def best_channel_split(
    tree: Record,
    node: Record,
    feature: int,
    direction: int,
    channels: Array,
    work: Workspace,
    best: Split,
) -> Split:
    """The better of `best` and the splits in `work.histogram`, without its gain.

    Only occupied bins are read, and the histogram is left cleared.
    """
    histogram, totals, left, bins = work.histogram, work.totals, work.left, work.codes
    criterion, gpair_kind, missing = tree.criterion, node.gpair_kind, histogram[MISSING]
    n_bins = _list_occupied(work.occupied, bins)
    has_missing = bins[n_bins - 1] == MISSING
    left[WEIGHT], left[ROWS] = 0, 0
    for column in channels:
        left[column] = 0
        if has_missing and gpair_kind == LABEL:
            missing[WEIGHT] += missing[column]

    for index in range(n_bins):
        below = bins[u64(index)]
        _move_bin(histogram[below], channels, gpair_kind, left)
        if index + 1 == n_bins:
            break
        above = bins[u64(index + 1)]
        last_left = LAST_BIN if above == MISSING else middle_bin(below, above)
        for with_missing in range(1 + i64(has_missing)):
            left_weight = left[WEIGHT] + with_missing * missing[WEIGHT]
            left_rows = left[ROWS] + with_missing * missing[ROWS]
            right_weight, right_rows = totals[WEIGHT] - left_weight, totals[ROWS] - left_rows
            if not sides_allowed(tree, left_weight, right_weight, left_rows, right_rows):
                continue
            terms, left_sum, right_sum = 0.0, 0, 0
            for k in range(u64(len(channels))):
                column = channels[k]
                left_sum = left[column] + with_missing * missing[column]
                right_sum = totals[column] - left_sum
                terms += channel_term(criterion, left_sum, right_sum, left_weight, right_weight)
            score = split_score(criterion, terms, left_weight, right_weight)
            if score <= best.score:
                continue
            middle = 0.0
            if direction:  # the last channel is the target, or the positive class
                middle = monotonic_middle(
                    direction, node, left_sum, right_sum, left_weight, right_weight
                )
            if middle == middle:
                missing_left = with_missing == 1 if has_missing else left_weight > right_weight
                best = Split(score, 0.0, middle, pack_test(feature, last_left, missing_left))
    return best
