"""Host tables reach the GPU in pinned pieces, and give the CPU's model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from gpuensemble import DecisionTreeClassifier
from support.equality import assert_same_bits, assert_same_model
from support.gpu_memory import memory_limit
from support.problems import awkward_table

pytestmark = pytest.mark.gpu

X, SIGNAL = awkward_table(1500)
FORMS = {
    "by row": X,
    "by column": np.asfortranarray(X, np.float32),
    "strided": np.repeat(X, 2, axis=1)[::-1, ::2],
    "integers": np.nan_to_num(50 * X).astype(np.int16),
    "frame": pd.DataFrame(X).astype({0: np.float32}),
}


def assert_equals_cpu(tree, table, y):
    on_cpu = clone(tree).set_params(device="cpu").fit(table, y)
    assert_same_model(tree.fit(table, y), on_cpu)
    assert_same_bits(tree.predict_proba(table), on_cpu.predict_proba(table))


@pytest.mark.parametrize("kept", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_many_pieces_change_nothing(tune, monkeypatch, form, kept):
    tune(upload_bytes=1500)
    monkeypatch.setattr("gpuensemble.data.edges.SAMPLE_ROWS", 700)
    if not kept:
        monkeypatch.setattr("gpuensemble.data.features._KEPT_SHARE", 0)
    tree = DecisionTreeClassifier(max_depth=4, random_state=0, categorical_features=[4])
    assert_equals_cpu(tree, FORMS[form], SIGNAL > 1)


def test_an_infinity_in_the_last_piece_is_named(tune):
    tune(upload_bytes=1500)
    tree, spoilt = DecisionTreeClassifier(max_depth=1).fit(X, SIGNAL > 1), X.copy()
    spoilt[-1, 2] = np.inf
    for call in (tree.predict, lambda table: tree.fit(table, SIGNAL > 1)):
        with pytest.raises(ValueError, match="infinity, in column 2"):
            call(spoilt)


def test_the_floats_need_not_fit_on_the_device(cupy):
    table = np.random.default_rng(0).normal(size=(20_000, 64))
    with memory_limit(cupy, table.nbytes * 3 // 4):
        tree = DecisionTreeClassifier(max_depth=2, random_state=0)
        assert_equals_cpu(tree, table, table[:, 63] > table[:, 0])


def test_a_table_that_fits_crosses_once(counters, tune):
    tune(upload_bytes=2**16)
    table = np.random.default_rng(0).normal(size=(20_000, 16))
    counters.reset()
    DecisionTreeClassifier(max_depth=1).fit(table, table[:, 0] > 0)
    host = counters.snapshot()["host"]
    assert table.nbytes <= host["h2d_bytes"] < 1.1 * table.nbytes
    assert host["h2d_copies"] > table.nbytes / 2**16
