"""Weighted quantiles, from integer weights. Those of a round need no wait for the device."""

import numpy as np

from gpuensemble.core.arrays import module_of, scalar
from gpuensemble_kernels.common.arithmetic import SUM_BITS
from gpuensemble_kernels.common.compile import Array


def _running(amounts: Array) -> Array:
    """Running sums of the amounts: before each place, and after the last."""
    xp = module_of(amounts)
    return xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(amounts)])


def _quantiles(ordered: Array, before: Array, bounds: Array, quantile: float) -> Array:
    """In each run of `ordered`, the lowest value with that share of the weight at or below it."""
    xp = module_of(ordered)
    start = before[bounds[:-1]]
    total = before[bounds[1:]] - before[bounds[:-1]]
    wanted = xp.minimum(xp.maximum(xp.ceil(total * quantile).astype(np.int64), 1), total)
    places = xp.searchsorted(before, start + wanted) - 1
    return ordered[xp.maximum(places, 0)] + 0.0  # equal zeros may be sorted either way


def weighted_quantile(values: Array, amounts: Array, quantile: float) -> Array:
    """The weighted quantile of the values, as an array of one element."""
    xp, order = module_of(values), module_of(values).argsort(values)
    return _quantiles(values[order], _running(amounts[order]), xp.arange(2) * len(values), quantile)


def heaviest_value_share(values: Array, amounts: Array) -> float:
    """The largest share of the weight that lies on one value."""
    xp, order = module_of(values), module_of(values).argsort(values)
    ordered, before = values[order] + 0.0, _running(amounts[order])
    up_to_each = before[1:] - before[xp.searchsorted(ordered, ordered)]
    return scalar(up_to_each.max()) / scalar(before[-1])


def leaf_quantiles(
    residuals: Array,
    amounts: Array,
    leaves: Array,
    n_nodes: int,
    quantile: float,
    huber_delta: Array | None,
    copies: Array | None = None,
) -> Array:
    """For each node, the quantile of the rows whose leaf it is; anything if there is none.

    With Huber's δ, the mean of the rows' distances from that, each at most δ, is added.
    """
    xp = module_of(residuals)
    order = xp.argsort(residuals)
    keys = leaves[order].astype(np.uint16 if n_nodes < 2**16 else np.int32)  # a radix sort
    by_leaf = xp.argsort(keys, kind="stable")
    order, keys = order[by_leaf], keys[by_leaf]
    ordered, amounts = residuals[order], amounts[order]
    bounds = xp.searchsorted(keys, xp.arange(n_nodes + 1, dtype=keys.dtype))
    before = _running(amounts)
    values = _quantiles(ordered, before, bounds, quantile)
    if huber_delta is None:
        return values
    distances = xp.minimum(xp.maximum(ordered - values[keys], -huber_delta), huber_delta)
    reach = xp.where(huber_delta > 0, huber_delta, 1.0)
    scale = 2.0**SUM_BITS / xp.maximum(before[-1:], 1)
    repeats = 1 if copies is None else xp.maximum(copies[order], 1)  # each is rounded by itself
    pulls = xp.where(amounts > 0, distances / reach, 0.0) * scale * (amounts / repeats)
    pulled, weights = _running(xp.rint(pulls).astype(np.int64) * repeats)[bounds], before[bounds]
    mean = (pulled[1:] - pulled[:-1]) / xp.maximum(weights[1:] - weights[:-1], 1)
    return values + mean / scale * reach
