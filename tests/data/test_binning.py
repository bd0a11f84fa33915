import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.data.binning import bin_for_training
from gpuensemble.data.features import ArrayFeatures


def binned(column, max_bins=255):
    features = ArrayFeatures(np.asarray(column)[:, None])
    table = bin_for_training(CpuBackend(1), features, (), max_bins)
    return table.arrays.codes[0], table.bins.edges


@given(
    arrays(float, st.integers(1, 400), elements=st.floats(allow_infinity=False)),
    st.integers(2, 255),
)
def test_a_code_counts_the_edges_below_its_value(column, max_bins):
    codes, edges = binned(column, max_bins)
    assert len(edges) < max_bins
    assert (edges[1:] > edges[:-1]).all()
    assert_array_equal(codes, np.where(np.isnan(column), 255, np.searchsorted(edges, column)))
    distinct = np.unique(column[~np.isnan(column)])
    if len(distinct) <= max_bins:
        assert len(edges) == max(len(distinct) - 1, 0)
        assert_array_equal(np.searchsorted(edges, distinct), np.arange(len(distinct)))


def test_edges_of_few_values_are_midpoints():
    assert binned([10, 0, 4, 4, -2])[1].tolist() == [-1, 2, 7]


def test_neighbouring_floats_get_their_own_bins():
    assert binned([1.0, np.nextafter(1, 2), np.nextafter(1, 0)])[0].tolist() == [1, 2, 0]


@pytest.mark.parametrize("n_rows", [5000, 300_000])
def test_a_continuous_column_fills_its_bins_evenly(n_rows):
    codes, edges = binned(np.random.default_rng(0).normal(size=n_rows))
    assert len(edges) > 240
    assert np.bincount(codes).max() < 1.3 * n_rows / 222


def test_a_heavy_value_takes_one_bin_and_leaves_the_rest():
    column = np.r_[np.random.default_rng(0).normal(size=2000), np.zeros(50_000)]
    codes, edges = binned(column)
    assert len(edges) > 230
    assert_array_equal(codes == codes[-1], column == 0)


def test_a_sentinel_that_the_sample_misses_has_its_own_bin():
    column = np.random.default_rng(0).normal(size=1_000_000)
    column[123_457] = -9999
    codes, _ = binned(column)
    assert np.flatnonzero(codes == 0).tolist() == [123_457]
