import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from gpuensemble.model_selection import Bootstrap, bootstrap_score, holdout_split
from support.members import coarse_problem, ours


@pytest.mark.parametrize("seed", range(5))
def test_a_hold_out_is_stratified(seed):
    X, y = np.arange(1000)[:, None], np.repeat([0, 1], 500)
    X_train, X_test, y_train, y_test = holdout_split(X, y, 0.2, random_state=seed)
    assert [np.bincount(own).tolist() for own in (y_train, y_test)] == [[400, 400], [100, 100]]
    assert_array_equal(np.sort(np.r_[X_train, X_test], axis=0), X)
    assert_array_equal(y[X_test[:, 0]], y_test)


def test_values_rare_labels_and_frames_are_split_too():
    frame, values = pd.DataFrame({"a": range(100)}), pd.Series(np.arange(100.0))
    _, X_test, _, y_test = holdout_split(frame, values, 10)
    assert sorted(y_test // 10) == list(range(10))
    assert_array_equal(X_test.index, y_test.index)
    assert len(holdout_split(frame, ["rare"] + ["common"] * 99)[3]) == 20
    plain = [holdout_split(frame, values, 10, stratify=False, random_state=0)[3] for _ in "12"]
    assert plain[0].equals(plain[1])
    assert sorted(plain[0] // 10) != list(range(10))


@pytest.mark.parametrize(
    ("y", "test_size", "message"),
    [([0, 1, 0], 3, "no rows to train"), ([0, 1], 0.5, "2"), ([0, 1, 0], 1.5, "test_size")],
)
def test_a_hold_out_that_cannot_be_made_is_refused(y, test_size, message):
    with pytest.raises(ValueError, match=message):
        holdout_split(np.eye(3), y, test_size)


def test_a_bootstrap_tests_on_the_rows_that_it_never_drew():
    splits = list(Bootstrap(20, random_state=0).split(np.zeros((2000, 1))))
    for train, test in splits:
        assert len(train) == 2000
        assert_array_equal(test, np.setdiff1d(range(2000), train))
    assert np.mean([len(test) / 2000 for _, test in splits]) == pytest.approx(0.368, abs=0.005)
    assert [len(test) for _, test in Bootstrap(9).split(np.eye(2))] == [1] * 9


def test_the_bootstrap_estimates_follow_their_definitions():
    (X, y), model = coarse_problem("Classifier"), ours("RandomForest", "Classifier")
    scores = [
        clone(model).fit(X[train], y[train]).score(X[test], y[test])
        for train, test in Bootstrap(4, random_state=1).split(X)
    ]
    found = bootstrap_score(model, X, y, n_splits=4, random_state=1)
    assert (found.oob, found.apparent) == (np.mean(scores), model.fit(X, y).score(X, y))
    assert found.point632 == pytest.approx(0.632 * found.oob + 0.368 * found.apparent)
