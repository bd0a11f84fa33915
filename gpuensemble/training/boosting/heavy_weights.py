"""A few weights so heavy that gradient boosting's fixed point would lose all the others."""

import numpy as np

from gpuensemble.core.arrays import module_of, scalar, sized_by_data, to_device_of, to_host
from gpuensemble.core.collective import Collective
from gpuensemble_kernels.common.arithmetic import SUM_BITS
from gpuensemble_kernels.common.compile import Array

_LEAST_BITS = 14  # that the median weight should have in fixed point
_NARROWEST_GAP = 8  # in powers of two
_MANTISSA_BITS, _N_EXPONENTS = 52, 2048


def with_narrower_gaps(
    weights: Array, heaviest: float, n_rows: int, collective: Collective
) -> tuple[Array, float]:
    """The weights and their largest, with wide gaps above the median narrowed until it fits.

    Rows across such a gap still decide each leaf that they are in. `n_rows` weigh over zero.
    """
    xp, spare_bits = module_of(weights), SUM_BITS - n_rows.bit_length() - _LEAST_BITS
    n_heavy = collective.sum(scalar(xp.count_nonzero(weights > heaviest * 2.0**-spare_bits)))
    if 2 * n_heavy > n_rows:
        return weights, heaviest
    bits = (weights + 0.0).view(np.int64)  # -0.0 has a sign bit
    exponents = bits >> _MANTISSA_BITS
    counts = sized_by_data("bincount", exponents, (weights > 0).astype(np.float64), _N_EXPONENTS)
    counts = to_host(collective.sum(counts))
    upper = np.flatnonzero((counts > 0) & (2 * np.cumsum(counts) >= n_rows))
    gaps, widths = np.diff(upper), range(spare_bits, _NARROWEST_GAP - 1, -1)
    widest = next((w for w in widths if np.minimum(gaps, w).sum() <= spare_bits), _NARROWEST_GAP)
    shifts = np.zeros(_N_EXPONENTS, np.int64)
    shifts[upper[1:]] = np.cumsum(np.maximum(gaps - widest, 0)) << _MANTISSA_BITS
    narrowed = (bits - to_device_of(weights, shifts)[exponents]).view(np.float64)
    return narrowed, collective.max(scalar(narrowed.max()))
