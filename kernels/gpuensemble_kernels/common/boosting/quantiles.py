"""Weighted quantiles of groups of rows, such as a tree's leaves, and Huber's step from them."""

import math
from typing import NamedTuple

from gpuensemble_kernels.common.arithmetic import from_bits, mul
from gpuensemble_kernels.common.boosting.records import HESSIAN
from gpuensemble_kernels.common.compile import Array, f64, i64, portable, u64

DELTA, REACH, SCALE = range(3)  # Huber's δ; the same, but 1 for 0; one over the unit of sums


class GroupedRows(NamedTuple):
    """Values whose quantiles are wanted."""

    values: Array  # float64 [row]
    amounts: Array  # int64 [row]: weights
    groups: Array  # int32 [row]; no rows if there is one group


@portable
def list_residuals(
    row: int,
    targets: Array,
    raw: Array,
    amounts: Array,
    gpairs: Array,
    leaves: Array,
    root: int,
    rows: GroupedRows,
) -> None:
    """A row's residual and leaf. It weighs nothing unless it is in the round's subsample."""
    at = u64(row)
    rows.values[at], rows.groups[at] = targets[at] - raw[at], leaves[at] - root
    rows.amounts[at] = amounts[at] * i64(gpairs[at, HESSIAN] > 0)


@portable
def residual_size(row: int, targets: Array, raw: Array, sizes: Array) -> None:
    sizes[u64(row)] = abs(targets[u64(row)] - raw[u64(row)])


@portable
def group_of(rows: GroupedRows, row: int) -> int:
    return i64(rows.groups[row]) if len(rows.groups) else i64(0)


@portable
def from_ordinal(key: int) -> float:
    return from_bits(key) if key >= 0 else -from_bits(-key)


@portable
def wanted_weight(total: int, quantile: float) -> int:
    """The weight that lies at or below the quantile, at least."""
    return min(max(i64(math.ceil(mul(f64(total), quantile))), 1), total)


@portable
def huber_pull(rows: GroupedRows, copies: Array, centres: Array, factors: Array, row: int) -> int:
    """A row's weighted distance from its group's centre, at most δ, in fixed point.

    Each copy of a row is rounded by itself.
    """
    amount, delta = rows.amounts[row], factors[DELTA]
    distance = min(max(rows.values[row] - centres[u64(rows.groups[row])], -delta), delta)
    repeats = max(i64(copies[row]), 1) if len(copies) else i64(1)
    share = mul(distance / factors[REACH], factors[SCALE]) if amount > 0 else 0.0
    return round(mul(share, f64(amount) / f64(repeats))) * repeats
