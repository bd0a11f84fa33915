"""Selected quantiles equal those of sorted rows, on both back ends."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuensemble import GradientBoostingRegressor
from gpuensemble.backends.calls import running_on
from gpuensemble.backends.choice import training_backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.collective import LOCAL
from gpuensemble.training.quantiles import group_quantiles
from gpuensemble_kernels.common.boosting.quantiles import GroupedRows
from support.equality import assert_same_bits

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
VALUES = st.floats(allow_nan=False) | st.sampled_from([0.0, -0.0, 1.0, 5e-324])
ROWS = st.lists(
    st.tuples(VALUES, st.sampled_from([0, 1, 1, 7, 2**50]), st.integers(0, 2)), min_size=1
)


def by_sorting(values, amounts, quantile):
    if not (total := int(amounts.sum())):
        return 0.0
    order, wanted = np.argsort(values), min(max(math.ceil(total * quantile), 1), total)
    return values[order][np.searchsorted(np.cumsum(amounts[order]), wanted)] + 0.0


def check(device, values, amounts, groups, n_groups, quantile):
    groups = groups.astype(np.int32) * (n_groups > 1)
    with running_on(device):
        backend = training_backend(device, 3)
        rows = GroupedRows(
            *map(backend.asarray, (values, amounts, groups[: None if n_groups > 1 else 0]))
        )
        found, weights = map(to_host, group_quantiles(backend, rows, n_groups, quantile, LOCAL))
        backend.close()
    masks = [groups == group for group in range(min(n_groups, 9))]
    assert_same_bits(found[:9], [by_sorting(values[own], amounts[own], quantile) for own in masks])
    assert weights[:9].tolist() == [amounts[own].sum() for own in masks]


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=60)
@given(ROWS, st.sampled_from([1, 4]), st.sampled_from([1e-9, 0.1, 0.5, 0.999]))
def test_odd_values_and_weights(device, rows, n_groups, quantile):
    check(device, *map(np.array, zip(*rows, strict=True)), n_groups, quantile)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("n_groups", [1, 9, 20_000])
def test_many_rows_with_ties(device, n_groups):
    rng, n_rows = np.random.default_rng(0), 200_000 if device == "cpu" else 3000
    values = np.where(rng.random(n_rows) < 0.3, 0, rng.normal(size=n_rows))
    for quantile in (0.2, 0.5):
        check(device, values, *rng.integers(0, 8, (2, n_rows)), n_groups, quantile)


@pytest.mark.gpu
@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_rounds_do_not_wait_for_the_gpu(loss):
    counters = pytest.importorskip("softgpu.report", reason="only softgpu counts these")
    X = np.random.default_rng(0).normal(size=(200, 2))

    def waits(n_rounds):
        counters.reset()
        GradientBoostingRegressor(loss=loss, n_estimators=n_rounds).fit(X, X[:, 0] ** 3)
        return counters.snapshot()["host"]["host_syncs"]

    assert waits(2) > 0
    assert waits(12) == waits(2)
