"""Finding targets and weights that no single fixed point can hold, such as one sentinel's."""

from typing import NamedTuple

import numpy as np

from gpuensemble.core.arrays import module_of, scalar, sized_by_data, to_device_of, to_host
from gpuensemble.data.targets import rows_that_count
from gpuensemble_kernels.common.compile import Array

_SAMPLE_ROWS = 2048
_ENOUGH_DISTINCT = 256  # a sample with fewer may have missed the rows that matter
_CLIP_WIDTHS = 32
_CLIP_MEDIANS = 1024


class _Cluster(NamedTuple):
    """The shortest interval that holds a quarter of an output's distinct values."""

    low: float
    high: float


def _least_share(n_terms: int) -> float:
    """The share of the largest value below which a value counts as tiny.

    Less is beyond ordinary data, or under 2**12 units of a long sum.
    """
    return max(2.0**-26, n_terms * 2.0**-50)


def _sample(values: Array) -> np.ndarray:
    """A sample of values[output, row] that includes the extremes, on the host."""
    step = -(-values.shape[1] // _SAMPLE_ROWS)
    if step == 1:
        return to_host(values)
    extremes = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
    return to_host(module_of(values).concatenate([values[:, ::step], *extremes], axis=1))


def _distinct_values(targets: Array, rows: Array | None) -> list[np.ndarray]:
    """Some of each output's, in ascending order from the least to the greatest."""
    counted = targets if rows is None else targets[:, rows]
    by_output = [np.unique(sample) for sample in _sample(counted)]
    for output, distinct in enumerate(by_output):
        if counted.shape[1] > _SAMPLE_ROWS and len(distinct) < _ENOUGH_DISTINCT:
            by_output[output] = np.unique(_sample(sized_by_data("unique", counted[output])[None]))
    return by_output


def _cluster(distinct: np.ndarray, centred: bool) -> _Cluster:
    """The `_Cluster` of sorted distinct values. Without centring, it is measured from zero."""
    step = min(max(1, len(distinct) // 4), len(distinct) - 1)
    if not centred:
        return _Cluster(0.0, float(distinct[step]))
    first = np.argmin(distinct[step:] / 2 - distinct[: len(distinct) - step] / 2)
    return _Cluster(float(distinct[first]), float(distinct[first + step]))


def spreads_of(low: np.ndarray, high: np.ndarray, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """The centres of these ranges, and the greatest distances from them."""
    centres = np.clip(0.0, low, high) + 0.0 if centred else np.zeros(low.shape)
    return centres, np.maximum(high - centres, centres - low)


def has_wide_targets(
    targets: Array, rows: Array | None, centred: bool = True, n_terms: int = 0
) -> bool:
    """Whether many of targets[output, rows] differ by next to nothing beside the largest."""
    by_output = _distinct_values(targets, rows)
    low, high = np.array([distinct[[0, -1]] for distinct in by_output]).T
    least = float(spreads_of(low, high, centred)[1].max()) * _least_share(n_terms)
    clusters = (_cluster(distinct, centred) for distinct in by_output)
    return any(0 < cluster.high - cluster.low < least for cluster in clusters)


def has_wide_weights(weights: Array, n_rows: int) -> bool:
    """Whether most of the `n_rows` that count weigh next to nothing beside the heaviest."""
    is_heavy = weights > weights.max() * _least_share(n_rows)
    return 2 * scalar(module_of(weights).count_nonzero(is_heavy)) <= n_rows


def clipped_targets(targets: Array, weights: Array | None) -> Array:
    """A copy with the outliers clipped to near the other values."""
    by_output = _distinct_values(targets, rows_that_count(weights))
    clusters = [_cluster(distinct, True) for distinct in by_output]
    reaches = [_CLIP_WIDTHS * (high - low) for low, high in clusters]
    limits = np.array(clusters) + np.outer(reaches, [-1, 1])
    xp, limits = module_of(targets), to_device_of(targets, limits)
    return xp.minimum(xp.maximum(targets, limits[:, :1]), limits[:, 1:])


def clipped_weights(weights: Array) -> Array:
    """A copy with the outliers clipped to near the other values."""
    ordered = np.sort(to_host(weights))
    ordered = ordered[ordered > 0]
    median = float(ordered[(len(ordered) - 1) // 2])
    return module_of(weights).minimum(weights, _CLIP_MEDIANS * median)
