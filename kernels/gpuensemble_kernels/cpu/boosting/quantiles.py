"""Weighted quantiles on the CPU: rows are gathered by group, and each group is a quickselect."""

import numpy as np

from gpuensemble_kernels.common.binning import ordinal
from gpuensemble_kernels.common.boosting.quantiles import (
    GroupedRows,
    from_ordinal,
    group_of,
    huber_pull,
    wanted_weight,
)
from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.cpu.compile import inlined, kernel
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, stack_array

_SAMPLED = 15


@kernel
def count_groups(rows: GroupedRows, first: int, end: int, counts: Array) -> None:
    assume_no_overlap()
    for row in range(u64(first), u64(end)):
        counts[u64(group_of(rows, row))] += 1


@kernel
def gather_groups(
    rows: GroupedRows, first: int, end: int, places: Array, keys: Array, amounts: Array
) -> None:
    """Copy each row to places[its group], which moves on."""
    assume_no_overlap()
    for row in range(u64(first), u64(end)):
        group = u64(group_of(rows, row))
        at = u64(places[group])
        keys[at], amounts[at] = ordinal(rows.values[row]), rows.amounts[row]
        places[group] += 1


@inlined
def _pivot(keys: Array, first: int, end: int, share: float) -> int:
    """The key at about this share of the sorted keys, judged from a few."""
    sample, n = stack_array(_SAMPLED, np.int64), min(_SAMPLED, end - first)
    for number in range(n):
        key, at = keys[u64(first + (2 * number + 1) * (end - first) // (2 * n))], number
        while at and sample[at - 1] > key:
            sample[at], at = sample[at - 1], at - 1
        sample[at] = key
    return sample[min(i64(share * n), n - 1)]


@inlined
def _select(keys: Array, amounts: Array, first: int, end: int, total: int, wanted: int) -> int:
    """The lowest key with the wanted weight at or below it. It overwrites its range."""
    while True:
        pivot, below, above = _pivot(keys, first, end, wanted / total), 0, 0
        for at in range(u64(first), u64(end)):
            below += amounts[at] * i64(keys[at] < pivot)
            above += amounts[at] * i64(keys[at] > pivot)
        if below < wanted <= total - above:
            return pivot
        flip, kept = -i64(wanted > below), first  # flipping all bits reverses the order
        for at in range(u64(first), u64(end)):
            key = keys[at]
            keys[u64(kept)], amounts[u64(kept)] = key, amounts[at]
            kept += i64((key ^ flip) < (pivot ^ flip))
        end, wanted, total = kept, wanted - (flip & (total - above)), above if flip else below


@kernel
def select_quantiles(
    keys: Array, amounts: Array, bounds: Array, quantile: float, found: Array, weights: Array
) -> None:
    """Fill each group's weight, and its quantile if it has any weight."""
    assume_no_overlap()
    for group in range(len(bounds) - 1):
        first, end, total = bounds[group], bounds[group + 1], 0
        for at in range(u64(first), u64(end)):
            total += amounts[at]
        weights[group] = total
        if total:
            wanted = wanted_weight(total, quantile)
            found[group] = from_ordinal(_select(keys, amounts, first, end, total, wanted))


@kernel
def sum_pulls(
    rows: GroupedRows,
    copies: Array,
    centres: Array,
    factors: Array,
    first: int,
    end: int,
    sums: Array,
) -> None:
    assume_no_overlap()
    for row in range(u64(first), u64(end)):
        sums[u64(rows.groups[row])] += huber_pull(rows, copies, centres, factors, row)
