"""What AdaBoost's members decide together, and how often each is wrong."""

from collections.abc import Iterable

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import module_of, scalar, to_device, to_host
from gpuensemble.core.collective import LOCAL
from gpuensemble.training.fixed_point import fixed_weights
from gpuensemble_kernels.common.arithmetic import from_bits
from gpuensemble_kernels.common.boosting import adaboost as passes
from gpuensemble_kernels.common.boosting.records import N_TOTALS
from gpuensemble_kernels.common.compile import Array

_WEIGHT_BITS = 61


def median_amounts(votes: np.ndarray) -> tuple[np.ndarray, int]:
    """The votes as integers, and half of their sum."""
    fixed = fixed_weights(votes, len(votes), LOCAL)
    amounts = np.ones(len(votes), np.int64) if fixed.values is None else fixed.values
    return amounts, (fixed.total + 1) // 2


def weighted_median(predictions: Array, votes: np.ndarray, resident: Array | None = None) -> Array:
    """For predictions[row, member], the lowest with half of the votes at or below it.

    `resident` is the votes' `median_amounts`, if those are on the device already.
    """
    xp, (amounts, half) = module_of(predictions), median_amounts(votes)
    amounts = to_device(xp, amounts) if resident is None else resident
    order, rows = xp.argsort(predictions, axis=1), xp.arange(len(predictions))
    n_below = (xp.cumsum(amounts[order], axis=1) < half).sum(axis=1)
    return predictions[rows, order[rows, n_below]] + 0.0  # equal zeros may be sorted either way


def errors_of_members(
    backend: Backend, all_misses: Iterable[Array], weights: Array, loss: int, resolution: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each member's weighted mean loss, and its largest miss, to which the loss is relative.

    `all_misses` holds float64 [member, row] for one group of members after another.
    """
    xp, errors, peaks = backend.xp, [], []
    fixed = fixed_weights(weights, scalar(xp.count_nonzero(weights)), LOCAL, _WEIGHT_BITS)
    amounts = (weights > 0).astype(np.int64) if fixed.values is None else fixed.values
    amounts = amounts << (_WEIGHT_BITS - fixed.total.bit_length())  # bits for fractions of a loss
    for misses in all_misses:
        totals, zeros = xp.zeros((1, len(misses), N_TOTALS), np.int64), xp.zeros(len(misses))
        state = passes.AdaBoostArrays(
            2, zeros, zeros + resolution, xp.zeros(len(weights)), xp.ascontiguousarray(misses),
            xp.tile(weights, (len(misses), 1)), xp.tile(amounts, (len(misses), 1)),
            xp.empty((0, 0), np.int64),
        )  # fmt: skip
        steps = (passes.FIND_MISSES, min(loss, passes.LINEAR)), (passes.WEIGHTED_ERRORS, loss)
        for step in steps:
            backend.row_pass(*step, state, totals, *misses.shape)(0)
        for entry in to_host(totals)[0].tolist():
            errors.append(entry[passes.ERROR] / entry[passes.TOTAL])
            peaks.append(from_bits(entry[passes.MISS_PEAK]))
    return np.array(errors), np.array(peaks)
