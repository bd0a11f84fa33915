import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gpuensemble.core.collective import LOCAL
from gpuensemble.training.fixed_point import fixed_targets, fixed_weights
from gpuensemble_kernels.common import keys
from gpuensemble_kernels.common.arithmetic import exp, log
from gpuensemble_kernels.common.binning import ordinal
from gpuensemble_kernels.cpu.sampling import permutation_head

finite = st.floats(allow_nan=False, allow_infinity=False)


@given(st.floats(1e-300, 1e300) | st.floats(0.5, 2))
def test_log_is_within_a_few_last_places(x):
    assert abs(log(x) - math.log(x)) <= 4 * math.ulp(math.log(x))


@given(st.floats(-700, 700) | st.floats(-1, 1))
def test_exp_is_within_a_few_last_places(x):
    assert abs(exp(x) - math.exp(x)) <= 4 * math.ulp(math.exp(x))


@given(finite, finite)
def test_ordinals_sort_as_values_do(a, b):
    assert (ordinal(a) < ordinal(b), ordinal(a) == ordinal(b)) == (a < b, a == b)


@given(st.integers(0, 2**64 - 1), st.integers(1, 2**62))
def test_below_is_the_high_half_of_the_product(key, bound):
    assert keys.below(np.uint64(key), bound) == key * bound >> 64


def order_of(key, n):
    items = np.empty(n, np.int64)
    permutation_head(key, n, items)
    return items


@given(st.integers(0, 2**63 - 1), st.integers(1, 3000))
def test_a_keyed_order_is_a_permutation(key, n):
    assert sorted(order_of(key, n)) == list(range(n))


@pytest.mark.parametrize("n", [2, 3, 5, 17, 28])
def test_each_feature_is_equally_likely_at_each_position(n):
    orders = np.array([order_of(key, n) for key in range(6000)])
    for position in (0, n // 2, n - 1):
        assert stats.chisquare(np.bincount(orders[:, position], minlength=n)).pvalue > 1e-4


@pytest.mark.parametrize("n", [4, 9, 28])
def test_any_two_features_are_drawn_together_about_equally_often(n):
    together = np.zeros((n, n))
    for key in range(20_000):
        drawn = order_of(key, n)[: math.isqrt(n)]
        together[np.ix_(drawn, drawn)] += 1
    pairs = together[np.triu_indices(n, 1)]
    assert pairs.max() < 2 * pairs.min()


@given(st.lists(st.tuples(st.floats(1e-300, 1e300), finite), min_size=1, max_size=40))
def test_fixed_point_sums_cannot_overflow_and_no_row_vanishes(rows):
    weights, targets = np.transpose(rows)
    fixed = fixed_weights(weights, len(weights), LOCAL)
    assert len(weights) <= fixed.total <= 2**62
    assert fixed.values is None or fixed.values.min() >= 1
    sums = fixed_targets(targets[None], None, fixed, LOCAL, centred=True).sums[0]
    assert sum(map(abs, sums.tolist())) <= 2**62 + 2**12
