"""Gauss-Legendre rules, with the same bits on every machine."""

import functools

import numpy as np
from scipy.special import roots_legendre

_GRID = 2.0**30  # far coarser than the differences between machines' LAPACK
_NEWTON_STEPS = 3


@functools.cache
def gauss_legendre(n_points: int) -> np.ndarray:
    """[points, weights] on (0, 1). They integrate a polynomial of degree 2 n - 1 exactly."""
    x = np.round(roots_legendre(n_points)[0] * _GRID) / _GRID
    for _ in range(_NEWTON_STEPS):
        before, value = np.ones(n_points), x
        for n in range(2, n_points + 1):
            before, value = value, ((2 * n - 1) * x * value - (n - 1) * before) / n
        slope = n_points * (before - x * value) / (1 - x * x)
        x = x - value / slope
    return np.array([(1 + x) / 2, 1 / ((1 - x * x) * slope * slope)])
