"""Which residuals count as small, for the losses whose leaves are quantiles.

Where many rows share a target, their residuals are zero or shrink towards it and never change
sign. Huber's δ, a quantile of the residuals, then vanishes. And a gradient that is only a sign
cannot tell those rows from the ones that are still far off, so every round grows the same tree.
"""

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import module_of, scalar
from gpuensemble.core.collective import Collective
from gpuensemble.training.losses import Loss
from gpuensemble.training.quantiles import group_quantiles, has_heavy_value
from gpuensemble_kernels.common.arithmetic import SUM_BITS
from gpuensemble_kernels.common.boosting.quantiles import GroupedRows
from gpuensemble_kernels.common.compile import Array

_TIED_SHARE = 0.05  # of the weight, on one value of the target
_OUTLIER_FACTOR = 10.0  # times the usual distance from the median


class ResidualScales:
    """One lane's scales, each an array of one. `amounts` are its rows' integer weights."""

    def __init__(
        self,
        backend: Backend,
        loss: Loss,
        targets: Array,
        amounts: Array,
        copies: Array | None,
        collective: Collective,
    ) -> None:
        self._backend, self._collective = backend, collective
        self._copies = 1 if copies is None else copies.clip(1, None)  # each is rounded by itself
        self._xp, self._alpha, self.amounts = module_of(targets), loss.parameter, amounts
        self._total, is_huber = collective.sum(scalar(amounts.sum())), loss.has_delta
        least = min(_TIED_SHARE, loss.parameter) if is_huber else _TIED_SHARE
        self.has_ties = has_heavy_value(targets, amounts, least, collective)
        if not (self.has_ties or is_huber):
            return
        with np.errstate(over="ignore"):
            distances = abs(targets - self._quantile(targets, amounts, 0.5))
        if self.has_ties:
            off_median = amounts * (distances > 0)
            self._total_off_median = collective.sum(scalar(off_median.sum()))
            self._cap = self._quantile(distances, off_median, 0.5)
            with np.errstate(over="ignore"):
                self.reach = self._cap * _OUTLIER_FACTOR
        if is_huber:
            #: Held-out rows keep this δ, since losses under different ones cannot be compared.
            self.delta_of_median = self.huber_delta(distances)

    def _quantile(self, values: Array, amounts: Array, quantile: float) -> Array:
        rows = GroupedRows(self._xp.ascontiguousarray(values), amounts, self._xp.empty(0, np.int32))
        return group_quantiles(self._backend, rows, 1, quantile, self._collective)[0]

    def huber_delta(self, sizes: Array) -> Array:
        """Huber's δ, given the size of each row's residual."""
        delta = self._quantile(sizes, self.amounts, self._alpha)
        if not self.has_ties:
            return delta
        floor = self._capped_mean(sizes, self._total_off_median) * self._alpha
        return self._xp.maximum(delta, floor)

    def smoothing_width(self, sizes: Array) -> Array:
        """The residual below which a gradient shrinks in proportion. Only if it `has_ties`."""
        return self._capped_mean(sizes, self._total)

    def _capped_mean(self, sizes: Array, weight: int) -> Array:
        """The weighted mean of the residuals' sizes, with each one capped.

        A row adds at most the usual distance from the median, and an outlier a tenth of that.
        """
        xp, scale = self._xp, 2.0**SUM_BITS / self._total
        shares = xp.where(sizes < self.reach, xp.minimum(sizes, self._cap) / self._cap, 0.1)
        each = xp.rint(shares * scale * (self.amounts / self._copies)).astype(np.int64)
        total = self._collective.sum((each * self._copies).sum().reshape(1))
        return xp.minimum(total * (1.0 / (scale * weight)), 1.0) * self._cap
