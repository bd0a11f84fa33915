"""Greedy selection with replacement (Caruana et al., 2004): weights for a mean of predictions."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from gpuensemble_kernels.common.compile import Array

#: Judges one member's predictions, or a mean of them. Higher is better.
Score = Callable[[np.ndarray], float]

N_STEPS = 30


def weighted_mean(predictions: Iterable[Array], weights: np.ndarray) -> Array:
    """For weights that add up to 1. The members are added in order, so all devices agree."""
    pairs = zip(predictions, weights.tolist(), strict=True)
    return sum(predicted * weight for predicted, weight in pairs if weight)


def _ranked(score: Score, predicted: np.ndarray) -> float:
    return float(np.nan_to_num(score(predicted), nan=-np.inf, posinf=np.inf, neginf=-np.inf))


def greedy_weights(predictions: Sequence[np.ndarray], score: Score, n_steps: int) -> np.ndarray:
    """Each step adds the member with which the mean scores best. The best step is kept.

    The first step takes the best member alone, so the result is never worse than that.
    """
    counts, mean = np.zeros(len(predictions)), np.zeros_like(predictions[0])
    best, chosen = -np.inf, None
    for step in range(1, 1 + (n_steps if len(predictions) > 1 else 1)):
        rest = mean * (1 - 1 / step)
        counts[np.argmax([_ranked(score, rest + each * (1 / step)) for each in predictions])] += 1
        mean = weighted_mean(predictions, counts / step)
        if (reached := _ranked(score, mean)) > best or chosen is None:
            best, chosen = reached, counts / step
    assert chosen is not None
    return chosen
