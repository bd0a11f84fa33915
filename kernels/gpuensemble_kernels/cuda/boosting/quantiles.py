"""Weighted quantiles on CUDA: a radix selection, which finds a few bits of each at a time."""

import numpy as np

from gpuensemble_kernels.common.binning import MAGNITUDE, ordinal
from gpuensemble_kernels.common.boosting.quantiles import (
    GroupedRows,
    from_ordinal,
    group_of,
    huber_pull,
    wanted_weight,
)
from gpuensemble_kernels.common.compile import Array, i64
from gpuensemble_kernels.cuda.atomics import add_to
from gpuensemble_kernels.cuda.toolchain import cuda, kernel

MOST_DIGITS = 256
PREFIX, WANTED = range(2)  # of a group: the bits found so far, and the weight to reach among those
_SIGN = ~MAGNITUDE  # flipped in an ordinal, so that its digits sort as the values do


@kernel
def count_digits(rows: GroupedRows, search: Array, shift: int, bits: int, counts: Array) -> None:
    """Sum counts[group, digit] over the rows that agree with their group's prefix.

    With one group, where all threads would meet on a few cells, a block sums in shared memory.
    """
    in_block = cuda.shared.array(MOST_DIGITS, np.int64)
    for digit in range(cuda.threadIdx.x, MOST_DIGITS, cuda.blockDim.x):
        in_block[digit] = 0
    cuda.syncthreads()
    for row in range(i64(cuda.grid(1)), len(rows.values), i64(cuda.gridsize(1))):
        group, amount = group_of(rows, row), rows.amounts[row]
        key = ordinal(rows.values[row]) ^ _SIGN
        if amount and (shift + bits == 64 or (key ^ search[group, PREFIX]) >> (shift + bits) == 0):
            own = (key >> shift) & ((1 << bits) - 1)
            if len(rows.groups):
                cuda.atomic.add(counts, (group, own), amount)
            else:
                add_to(in_block, own, amount)
    cuda.syncthreads()
    for digit in range(cuda.threadIdx.x, MOST_DIGITS, cuda.blockDim.x):
        if in_block[digit]:
            cuda.atomic.add(counts, (0, digit), in_block[digit])


@kernel
def choose_digits(
    counts: Array,
    quantile: float,
    shift: int,
    bits: int,
    search: Array,
    found: Array,
    weights: Array,
) -> None:
    """A thread adds a digit to its group's prefix, and clears the group's counts."""
    group, n_digits = i64(cuda.grid(1)), counts.shape[1]
    if group >= len(counts):
        return
    if shift + bits == 64:
        total = i64(0)
        for digit in range(n_digits):
            total += counts[group, digit]
        weights[group], search[group, WANTED] = total, wanted_weight(total, quantile)
    wanted, chosen, reached, below = search[group, WANTED], i64(0), i64(0), i64(0)
    for digit in range(n_digits):
        reached += counts[group, digit]
        counts[group, digit] = 0
        if reached < wanted:
            chosen, below = chosen + 1, reached
    search[group, PREFIX] |= chosen << shift
    search[group, WANTED] = wanted - below
    if shift == 0 and weights[group]:
        found[group] = from_ordinal(search[group, PREFIX] ^ _SIGN)


@kernel
def sum_pulls(
    rows: GroupedRows, copies: Array, centres: Array, factors: Array, sums: Array
) -> None:
    """A thread owns a row."""
    row = i64(cuda.grid(1))
    if row < len(rows.values) and rows.amounts[row]:
        cuda.atomic.add(sums, rows.groups[row], huber_pull(rows, copies, centres, factors, row))
