"""Prediction intervals by conformal prediction, from errors on rows that were held out.

A model gives each row a centre, and a spread to either side. An interval is those spreads, plus a
floor, times one factor: the least with which enough held-out rows are covered.
"""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpuensemble.core.arrays import module_of
from gpuensemble_kernels.common.compile import Array

_FLOORS = (1 / 16, 1 / 4, 1 / 2, 1, 2)  # times the mean spread
_USUAL_COVERAGE = 0.9  # the floor is chosen at one coverage, so that intervals are nested
_ROUNDING = 2.0**-40


def check_coverage(coverage: Any) -> None:
    if not (isinstance(coverage, Real) and 0 < coverage < 1):  # type: ignore[operator]
        raise ValueError(f"coverage must be a number between 0 and 1, as 0.9 is; got {coverage!r}.")


class Calibration(NamedTuple):
    """The factor that each coverage needs."""

    floor: float
    factors: np.ndarray  # float64, ascending: what each held-out row needs to be covered
    coverages: np.ndarray  # float64, ascending: what each of those promises for a new row

    def factor(self, coverage: float) -> float:
        place, n_rows = self.coverages.searchsorted(coverage - _ROUNDING), len(self.factors)
        if place == n_rows:
            most = math.floor(1e6 * self.coverages[-1] + 1e-6) / 1e6 if n_rows else 0
            raise ValueError(
                f"Too few rows for coverage={coverage}: the {n_rows:,} held-out training rows "
                f"support at most {most:g}. It takes at least "
                f"{math.ceil(coverage / (1 - coverage) - 1e-6):,} rows, if their weights are equal."
            )
        return float(self.factors[place]) * (1 + _ROUNDING)

    def intervals(self, factor: float, centre: Array, below: Array, above: Array) -> Array:
        """float64 [row, 2]."""
        ends = centre - (below + self.floor) * factor, centre + (above + self.floor) * factor
        return module_of(centre).stack(ends, axis=1)


def _total(values: np.ndarray) -> float:
    """A sum in a fixed order, for the same bits on every machine."""
    return float(values.cumsum()[-1])


@np.errstate(over="ignore", invalid="ignore")  # targets near the largest float
def calibrate(
    errors: np.ndarray, below: np.ndarray, above: np.ndarray, weights: np.ndarray
) -> Calibration:
    """From each held-out row's target less its centre, its spreads, and its weight above zero.

    Of a few floors, it takes the one whose intervals are narrowest on average.
    """
    if not len(errors):
        return Calibration(1.0, np.empty(0), np.empty(0))
    weights = weights / weights.max()
    total = _total(weights)
    with_new_row = total + _total(weights * weights) / total
    spread = _total((below / 2 + above / 2) * (weights / total))
    unit = spread if 0 < spread < math.inf else 1.0

    def with_floor(floor: float) -> Calibration:
        factors = np.abs(errors) / (np.where(errors < 0, below, above) + floor)
        factors[np.isnan(factors)] = np.inf
        order = np.argsort(factors, kind="stable")
        return Calibration(floor, factors[order], weights[order].cumsum() / with_new_row)

    def mean_width(found: Calibration) -> float:
        return found.factor(min(_USUAL_COVERAGE, found.coverages[-1])) * (spread + found.floor)

    return min((with_floor(share * unit) for share in _FLOORS), key=mean_width)
