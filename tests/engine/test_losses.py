import math

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from gpuensemble_kernels.common.boosting import losses
from gpuensemble_kernels.common.boosting.losses import loss_of, slopes_of

STEP, PARAMETER = 1e-5, 0.7
values, labels = st.floats(-5, 5), st.sampled_from([0.0, 1.0])

#: the targets, the share of `loss_of` that is differentiated, and whether its Hessian is used
LOSSES = {
    "SQUARED_ERROR": (values, 0.5, True),
    "ABSOLUTE_ERROR": (values, 1, False),
    "HUBER": (values, 1, False),
    "QUANTILE": (values, 1, False),
    "POISSON": (st.floats(0, 30), 0.5, True),
    "BINARY": (labels, 0.5, True),
    "EXPONENTIAL": (labels, 1, True),
}


def slope(function, raw):
    return (function(raw + STEP) - function(raw - STEP)) / (2 * STEP)


@pytest.mark.parametrize("name", LOSSES)
@given(data=st.data(), raw=values)
def test_slopes_match_finite_differences(name, data, raw):
    (targets, share, is_smooth), code = LOSSES[name], getattr(losses, name)
    target = data.draw(targets)
    assume(is_smooth or min(abs(abs(target - raw) - kink) for kink in (0, PARAMETER)) > 2 * STEP)
    gradient, hessian = slopes_of(code, target, raw, PARAMETER)
    expected = -share * slope(lambda at: loss_of(code, target, at, PARAMETER), raw)
    assert gradient == pytest.approx(expected, abs=1e-6)
    curvature = -slope(lambda at: slopes_of(code, target, at, PARAMETER)[0], raw)
    assert hessian == pytest.approx(curvature if is_smooth else 1, abs=1e-6)


@pytest.mark.parametrize("raw", [40.0, 300.0])
def test_a_confident_row_keeps_its_tiny_loss_and_slopes(raw):
    tiny = pytest.approx(math.exp(-raw), rel=1e-12, abs=0)
    assert loss_of(losses.BINARY, 1.0, raw, 0.0) / 2 == tiny
    assert slopes_of(losses.BINARY, 1.0, raw, 0.0) == (tiny, tiny)
