"""Copying a data frame on threads, and the logarithm of probabilities."""

import threading

import numpy as np
import pandas as pd
import pytest

from gpuensemble import DecisionTreeRegressor
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.data import features
from gpuensemble.training.prediction import log_probabilities
from support.equality import assert_same_model
from support.problems import awkward_table


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_large_frame_is_copied_on_the_threads_allowed(monkeypatch, n_jobs):
    X, signal = awkward_table(300)
    frame = pd.DataFrame(X).astype({0: np.float32, 1: np.int8, 4: "category"})
    expected = DecisionTreeRegressor(random_state=0).fit(frame, signal)
    numbers, threads, together = features.ColumnFeatures._numbers, set(), threading.Barrier(n_jobs)

    def watched(self, feature, levels):
        threads.add(threading.get_ident())
        if feature < 2:
            together.wait(timeout=60)
        return numbers(self, feature, levels)

    monkeypatch.setattr(features, "_BYTES_WORTH_A_THREAD", 1)
    monkeypatch.setattr(features.ColumnFeatures, "_numbers", watched)
    tree = DecisionTreeRegressor(random_state=0, n_jobs=n_jobs)
    assert_same_model(tree.fit(frame, signal), expected)
    assert len(threads) == n_jobs


def test_log_probabilities_are_within_a_few_units_of_numpys():
    small = np.geomspace(5e-324, 1, 2000)
    shares = np.r_[0, 1, np.nan, small, 1 - small, np.random.default_rng(0).random(2000)][:, None]
    with np.errstate(divide="ignore"):
        expected = np.log(shares)
    np.testing.assert_allclose(log_probabilities(CpuBackend(), shares), expected, rtol=1e-15)
