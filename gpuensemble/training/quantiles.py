"""Weighted quantiles, from integer weights. Those of a round need no wait for the device."""

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import module_of, scalar, to_device_of, to_host
from gpuensemble.core.collective import Collective
from gpuensemble_kernels.common.arithmetic import SUM_BITS
from gpuensemble_kernels.common.boosting.quantiles import GroupedRows
from gpuensemble_kernels.common.compile import Array

_SIGN = np.uint64(2**63)


def _running(amounts: Array) -> Array:
    """Running sums of the amounts: before each place, and after the last."""
    xp = module_of(amounts)
    return xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(amounts)])


def _selected_over_shards(
    ordered: np.ndarray,
    before: np.ndarray,
    bounds: np.ndarray,
    wanted: np.ndarray,
    collective: Collective,
) -> np.ndarray:
    """Each run's lowest value with the wanted weight at or below it, found a byte at a time."""
    bits = (ordered + 0.0).view(np.uint64)
    keys = np.where(bits & _SIGN, ~bits, bits | _SIGN)  # which sort as the values do
    runs, found = np.flatnonzero(wanted), np.zeros(np.count_nonzero(wanted), np.uint64)
    for shift in range(56, -8, -8):
        highest = found[:, None] | (np.arange(256, dtype=np.uint64) << shift) | ((1 << shift) - 1)
        at_most = [
            before[first + np.searchsorted(keys[first:end], by_byte, "right")] - before[first]
            for first, end, by_byte in zip(bounds[runs], bounds[runs + 1], highest, strict=True)
        ]
        is_short = collective.sum(np.array(at_most)) < wanted[runs, None]
        found |= is_short.sum(axis=1).astype(np.uint64) << shift
    values = np.zeros(len(wanted))
    values[runs] = np.where(found & _SIGN, found ^ _SIGN, ~found).view(np.float64)
    return values


def _quantiles(
    ordered: Array, before: Array, bounds: Array, quantile: float, collective: Collective
) -> Array:
    """In each run of `ordered`, the lowest value with that share of the weight at or below it."""
    xp = module_of(ordered)
    start = before[bounds[:-1]]
    total = collective.sum(before[bounds[1:]] - start)
    wanted = xp.minimum(xp.maximum(xp.ceil(total * quantile).astype(np.int64), 1), total)
    if collective.size > 1:
        on_host = to_host(ordered), to_host(before), to_host(bounds), to_host(wanted)
        return to_device_of(ordered, _selected_over_shards(*on_host, collective))
    places = xp.searchsorted(before, start + wanted) - 1
    return ordered[xp.maximum(places, 0)] + 0.0  # equal zeros may be sorted either way


def weighted_quantile(
    values: Array, amounts: Array, quantile: float, collective: Collective
) -> Array:
    """The weighted quantile of the values, as an array of one element."""
    xp, order = module_of(values), module_of(values).argsort(values)
    bounds = xp.arange(2) * len(values)
    return _quantiles(values[order], _running(amounts[order]), bounds, quantile, collective)


def has_heavy_value(values: Array, amounts: Array, share: float, collective: Collective) -> bool:
    """Whether one value has at least this share of the weight, but not all of it."""
    xp, order = module_of(values), module_of(values).argsort(values)
    ordered, before = values[order] + 0.0, _running(amounts[order])
    up_to_each, total = before[1:] - before[xp.searchsorted(ordered, ordered)], scalar(before[-1])
    if collective.size == 1:
        return share <= scalar(up_to_each.max()) / total < 1
    ordered, before = to_host(ordered), to_host(before)
    here = np.unique(ordered[to_host(up_to_each) > total * share / 2])  # it is heavy on some shard
    listed = np.zeros((collective.size, 1 + collective.max(len(here))), np.int64)
    listed[collective.rank, : len(here)] = here.view(np.int64)
    candidates = collective.sum(listed).view(np.float64)
    first, end = np.searchsorted(ordered, candidates), np.searchsorted(ordered, candidates, "right")
    return (
        share <= int(collective.sum(before[end] - before[first]).max()) / collective.sum(total) < 1
    )


def _over_shards(
    rows: GroupedRows, n_groups: int, quantile: float, collective: Collective
) -> tuple[Array, Array]:
    """`group_quantiles` from sorted rows, which serve all the round trips."""
    xp = module_of(rows.values)
    order, bounds = xp.argsort(rows.values), xp.arange(2) * len(rows.values)
    if len(rows.groups):
        keys = rows.groups[order].astype(np.uint16 if n_groups < 2**16 else np.int32)
        by_group = xp.argsort(keys, kind="stable")  # a radix sort
        order = order[by_group]
        bounds = xp.searchsorted(keys[by_group], xp.arange(n_groups + 1, dtype=keys.dtype))
    before = _running(rows.amounts[order])
    found = _quantiles(rows.values[order], before, bounds, quantile, collective)
    return found, before[bounds[1:]] - before[bounds[:-1]]


def group_quantiles(
    backend: Backend, rows: GroupedRows, n_groups: int, quantile: float, collective: Collective
) -> tuple[Array, Array]:
    """Each group's quantile, or 0 if it has no weight; and its weight in this process's rows."""
    if collective.size > 1:
        return _over_shards(rows, n_groups, quantile, collective)
    found, weights = backend.xp.zeros(n_groups), backend.xp.zeros(n_groups, np.int64)
    backend.group_quantiles(rows, float(quantile), found, weights)
    return found, weights


def leaf_quantiles(
    backend: Backend,
    residuals: GroupedRows,
    n_nodes: int,
    quantile: float,
    huber_delta: Array | None,
    copies: Array | None,
    collective: Collective,
) -> Array:
    """For each node, the quantile of the rows whose leaf it is.

    With Huber's δ, the mean of the rows' distances from that, each at most δ, is added.
    """
    xp = backend.xp
    values, weights = group_quantiles(backend, residuals, n_nodes, quantile, collective)
    if huber_delta is None:
        return values
    weights, reach = collective.sum(weights), xp.where(huber_delta > 0, huber_delta, 1.0)
    scale = 2.0**SUM_BITS / xp.maximum(weights.sum(keepdims=True), 1)
    copies = xp.empty(0, np.int64) if copies is None else copies
    factors = xp.concatenate([huber_delta, reach, scale])
    pulled = collective.sum(backend.sum_pulls(residuals, copies, values, factors))
    return values + pulled / xp.maximum(weights, 1) / scale * reach
