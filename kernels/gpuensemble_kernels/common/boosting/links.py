"""From raw predictions to probabilities and means, with the same bits on every device."""

import math

from gpuensemble_kernels.common.arithmetic import LN2, exp, log, mul
from gpuensemble_kernels.common.compile import Array, portable

_SMALLEST_NORMAL = 2.0**-1022
_SUBNORMAL_BITS = 52
_LOG_OF_SCALE = _SUBNORMAL_BITS * LN2


@portable
def softmax(row: int, scores: Array) -> None:
    top, total = scores[row, 0], 0.0
    for column in range(scores.shape[1]):
        top = max(top, scores[row, column])
    for column in range(scores.shape[1]):
        scores[row, column] = exp(scores[row, column] - top)
        total += scores[row, column]
    for column in range(scores.shape[1]):
        scores[row, column] /= total


@portable
def exponentiate(row: int, scores: Array) -> None:
    for column in range(scores.shape[1]):
        scores[row, column] = exp(scores[row, column])


@portable
def logarithms(row: int, shares: Array) -> None:
    for column in range(shares.shape[1]):
        share = shares[row, column]
        if share >= _SMALLEST_NORMAL:
            shares[row, column] = log(share)
        elif share > 0.0:
            shares[row, column] = log(mul(share, 2.0**_SUBNORMAL_BITS)) - _LOG_OF_SCALE
        elif share == 0.0:
            shares[row, column] = -math.inf
        else:
            shares[row, column] = math.nan
