"""From raw predictions to probabilities and means, with the same bits on every device."""

from gpuensemble_kernels.common.arithmetic import exp
from gpuensemble_kernels.common.compile import Array, portable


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
    scores[row, 0] = exp(scores[row, 0])
