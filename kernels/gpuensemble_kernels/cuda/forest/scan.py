"""A warp finds the best split in one feature's histogram, for a forest's node."""

from gpuensemble_kernels.common.compile import Array, Record, i32, i64, u32
from gpuensemble_kernels.common.gain import (
    NO_SPLIT,
    channel_term,
    log_likelihood,
    middle_bin,
    monotonic_middle,
    random_bin,
    sides_allowed,
    split_gain,
    split_score,
)
from gpuensemble_kernels.common.nodes import pack_test
from gpuensemble_kernels.common.records import LAST_BIN, MISSING, SQUARED, RowTargets, Table
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.forest.histogram import HistogramLayout, place_of
from gpuensemble_kernels.cuda.forest.records import Dims
from gpuensemble_kernels.cuda.toolchain import device
from gpuensemble_kernels.cuda.warp import WARP


@device
def _list_occupied(
    dims: Dims, layout: HistogramLayout, n_bins: int, sums: Array, bins: Array
) -> int:
    """List the codes that hold rows, the missing one last, and complete the weight plane."""
    n_occupied = 0
    for first in range(0, n_bins + 1, WARP):
        code, weight = first + warp.thread(), 0
        if code <= n_bins:
            code = MISSING if code == n_bins else code
            at = place_of(dims, code)
            if layout.one_label:
                for plane in range(layout.first_channel, layout.n_planes):
                    weight += sums[at + plane * dims.plane_size]
                sums[at] = weight
            else:
                weight = i64(sums[at])
        occupied = warp.ballot(weight > 0)
        if weight > 0:
            bins[n_occupied + warp.count_earlier(occupied)] = code
        n_occupied += warp.count_bits(occupied)
    warp.sync()
    return n_occupied


@device
def _accumulate(
    dims: Dims, layout: HistogramLayout, first: int, end: int, sums: Array, bins: Array
) -> None:
    """Turn each plane into running sums over the listed bins. This thread owns bins[first:end]."""
    for plane in range(layout.n_planes):
        offset, run_sum = plane * dims.plane_size, 0
        for index in range(first, end):
            run_sum += sums[offset + place_of(dims, bins[index])]
        running = warp.sum_of_earlier(run_sum, sums.itemsize == 4)
        for index in range(first, end):
            at = offset + place_of(dims, bins[index])
            running += sums[at]
            sums[at] = running
    warp.sync()


@device
def _sides(sums: Array, offset: int, at: int, right_end: int, end: int) -> tuple[int, int]:
    """One plane's sums on both sides of the split after `at`. All past `right_end` goes left."""
    right = i64(sums[u32(offset + right_end)]) - sums[u32(offset + at)]
    return i64(sums[u32(offset + end)]) - right, right


@device
def scan_feature(
    table: Table,
    statistics: RowTargets,
    tree: Record,
    dims: Dims,
    layout: HistogramLayout,
    node: Record,
    feature: int,
    sums: Array,
    bins: Array,
    middles: Array,
    result: Array,
) -> None:
    """Write the feature's best split to `result`, a `Split` as four floats. `sums` is overwritten.

    Each thread owns a run of the occupied bins, so the first thread with the best score has the
    lowest. Counters are 32 bits wide, so that the kernel's registers do not spill.
    """
    n_occupied = i32(_list_occupied(dims, layout, i64(table.n_bins[feature]), sums, bins))
    run, size, criterion = i32((n_occupied + WARP - 1) >> 5), i32(dims.plane_size), tree.criterion
    first = i32(warp.thread() * run)
    _accumulate(dims, layout, first, min(first + run, n_occupied), sums, bins)
    has_missing = bins[n_occupied - 1] == MISSING
    n_values = n_occupied - i64(has_missing)
    end = place_of(dims, bins[n_occupied - 1])
    values_end = place_of(dims, bins[max(n_values - 1, 0)])
    direction, drawn = statistics.directions[tree.lane, feature], i32(-1)
    if tree.random_splits and n_values > 1:
        drawn = i32(random_bin(table, node.key, feature, bins[0], bins[n_values - 1]))

    best, best_test = NO_SPLIT, u32(0)
    for index in range(i32(first), i32(min(first + run, n_occupied - 1))):
        below, above = i32(bins[index]), i32(bins[index + 1])
        last_left = i32(LAST_BIN if above == MISSING else middle_bin(below, above))
        if drawn >= 0 and above != MISSING:
            if not below <= drawn < above:
                continue
            last_left = drawn
        at = place_of(dims, below)
        for with_missing in range(i32(1 + has_missing)):
            right_end = values_end if with_missing else end
            left_weight, right_weight = _sides(sums, 0, at, right_end, end)
            left_rows, right_rows = _sides(sums, size, at, right_end, end)
            if not sides_allowed(tree, left_weight, right_weight, left_rows, right_rows):
                continue
            terms, left, right = 0.0, 0, 0
            for plane in range(i32(layout.first_channel), i32(layout.n_planes)):
                left, right = _sides(sums, plane * size, at, right_end, end)
                terms += channel_term(criterion, left, right, left_weight, right_weight)
            score = split_score(criterion, terms, left_weight, right_weight)
            if score <= best:
                continue
            if direction:  # the last channel is the target, or the positive class
                middle = monotonic_middle(direction, node, left, right, left_weight, right_weight)
                if middle != middle:
                    continue
                middles[warp.thread()] = middle
            missing_left = with_missing == 1 if has_missing else left_weight > right_weight
            best, best_test = score, u32(pack_test(feature, last_left, missing_left))

    if warp.thread() == warp.lowest_bit(warp.ballot(best == warp.maximum(best))):
        weight, unsplit = i64(sums[end]), 0.0
        if criterion != SQUARED:
            for plane in range(layout.first_channel, layout.n_planes):
                unsplit += log_likelihood(i64(sums[plane * size + end]), weight)
        result[0], result[3] = best, best_test
        result[1] = split_gain(tree, statistics.n_outputs, best, weight, unsplit)
        result[2] = middles[warp.thread()] if direction else 0.0
    warp.sync()
