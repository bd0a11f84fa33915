import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import ensemble
from sklearn.ensemble._iforest import _average_path_length
from sklearn.metrics import roc_auc_score

import gpuensemble
from gpuensemble import IsolationForest
from gpuensemble.inspection import error_curve, shap_values
from support.equality import assert_same_bits
from support.families import mixed_frame


def forest(**options):
    return IsolationForest(**{"random_state": 0} | options)


def test_scores_are_scikit_learns_but_for_chance():
    rng = np.random.default_rng(0)
    X, is_rare = np.exp(rng.normal(size=(1500, 4))), np.arange(1500) < 30
    X[is_rare, rng.integers(0, 4, 30)] *= 30
    ours, theirs = (
        kind(n_estimators=300, random_state=0).fit(X).score_samples(X)
        for kind in (IsolationForest, ensemble.IsolationForest)
    )
    assert np.abs(ours - theirs).mean() < 0.005
    assert roc_auc_score(is_rare, -ours) == pytest.approx(roc_auc_score(is_rare, -theirs), abs=0.01)


def test_cuts_are_even_by_value_even_beyond_a_bins_resolution():
    X = np.r_[np.arange(254.0), 1e6, 1e9][:, None]
    model = forest(n_estimators=400).fit(X)
    assert stats.kstest([tree.tree_.threshold[0] / 1e9 for tree in model], "uniform").pvalue > 0.01
    assert (np.diff(model.score_samples(X[-3:])) < -0.02).all()


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, None),
        ({"max_features": 3, "bootstrap": True}, None),
        ({"max_samples": 0.5}, np.arange(400) % 3),
        ({"max_samples": 1}, None),
    ],
)
def test_members_hold_the_rows_that_they_drew_and_give_the_score(options, weights):
    X = mixed_frame(400)[0]
    model, lengths = forest(n_estimators=20, **options).fit(X, sample_weight=weights), []
    members = model, model.estimators_samples_, model.estimators_features_
    for tree, rows, columns in zip(*members, strict=True):
        own, sizes = X.iloc[:, columns], tree.tree_.n_node_samples
        assert len(rows) == model.max_samples_
        assert weights is None or weights[rows].all()
        assert_array_equal(tree.decision_path(own.iloc[rows]).sum(axis=0).A1, sizes)
        depths = tree.decision_path(own).sum(axis=1).A1 - 1
        lengths.append(depths + _average_path_length(sizes[tree.apply(own)]))
    mean, usual = np.mean(lengths, axis=0), _average_path_length([model.max_samples_])[0]
    assert_allclose(model.score_samples(X), -(2 ** -(mean / usual if usual else 1.0)), atol=1e-8)
    result = shap_values(model, X)
    assert_allclose(result.values.sum(axis=1) + result.base_values, mean, atol=1e-7)


def test_rare_and_new_categories_and_rare_gaps_are_outliers():
    rng = np.random.default_rng(0)
    names = [*rng.choice(["a", "c", "d", "z"], 995), *["m"] * 3, None, None]
    X = pd.DataFrame({"name": names, "size": rng.random(1000)})
    new = pd.DataFrame({"name": ["a", "c", "d", "z", "m", "new", None], "size": 0.5})
    scores = forest().fit(X).score_samples(new)
    assert scores[4:].max() < scores[:4].min() - 0.05
    X = np.r_[np.ones(99), np.nan][:, None]
    assert forest().fit(X).predict(X).tolist() == [1] * 99 + [-1]


def test_threads_sparse_input_warm_starts_and_files_change_no_bit(tmp_path):
    X = sparse.random_array((2000, 80), density=0.04, format="csr", rng=0)
    model = forest(n_estimators=30, n_jobs=2).fit(X.toarray())
    grown = forest(n_estimators=7, warm_start=True, n_jobs=1).fit(X)
    gpuensemble.save(grown.set_params(n_estimators=30).fit(X), tmp_path / "model")
    loaded = gpuensemble.load(tmp_path / "model")
    assert_same_bits(loaded.score_samples(X), model.score_samples(X.toarray()))
    assert_same_bits(loaded.score_samples(X[:1]), model.score_samples(X)[:1])


def test_a_warm_start_with_new_levels_keeps_the_earlier_trees(tmp_path):
    first, second = mixed_frame()[0], mixed_frame(150, seed=2)[0]
    model = forest(n_estimators=5, warm_start=True, max_features=4).fit(first)
    columns = model.estimators_features_[4]
    before = model[4].predict(second.iloc[:, columns])
    gpuensemble.save(model.set_params(n_estimators=9).fit(second), tmp_path / "model")
    model = gpuensemble.load(tmp_path / "model")
    assert_array_equal(model[4].predict(second.iloc[:, columns]), before)
    alone = forest(n_estimators=9, max_features=4).fit(second)
    own = second.iloc[:, alone.estimators_features_[8]]
    assert_array_equal(model[8].predict(own), alone[8].predict(own))


def test_contamination_is_the_share_of_the_weight_called_outliers():
    X, weights = np.random.default_rng(0).normal(size=(1000, 2)), np.arange(1000) % 5
    assert np.sum(forest(contamination=0.1).fit_predict(X) == -1) == 100
    is_outlier = forest(contamination=0.1).fit_predict(X, sample_weight=weights) == -1
    assert np.average(is_outlier, weights=weights) == pytest.approx(0.1, abs=0.003)


def test_equal_rows_and_huge_values():
    assert (forest().fit(np.ones((300, 2))).decision_function([[1, 1], [5, 0]]) == 0).all()
    X = np.r_[-1.7e308, np.arange(50.0), 1.7e308][:, None]
    assert {*forest().fit(X).score_samples(X).argsort()[:2]} == {0, 51}


def test_bad_input_is_named():
    X = np.zeros((100_000, 2))
    X[5, 1] = np.inf
    for table in (X, pd.DataFrame(X), sparse.csr_array(X)):
        with pytest.raises(ValueError, match="infinity, in column 1"):
            forest(n_estimators=1).fit(table)
    with pytest.raises(ValueError, match="max_features must be <= n_features"):
        forest(max_features=3).fit(X[:5])
    with pytest.warns(UserWarning, match="greater than the number of rows"):
        model = forest(max_samples=9).fit(X[:5])
    assert model.max_samples_ == 5
    for export in (gpuensemble.to_onnx, gpuensemble.to_treelite):
        with pytest.raises(ValueError, match="export of anomaly scores"):
            export(model)
    for judge in (error_curve, gpuensemble.weighted_errors):
        with pytest.raises(TypeError, match="IsolationForest"):
            judge(model, X[:5], np.ones(5))


def test_a_search_can_score_it_against_known_outliers():
    X, y = np.random.default_rng(0).normal(size=(200, 2)), np.where(np.arange(200) % 20, 1, -1)
    X[y < 0] += 6
    search = gpuensemble.model_selection.GridSearchCV(
        forest(n_estimators=20), {"max_samples": [1, 64]}, scoring="roc_auc", cv=2
    )
    assert search.fit(X, y).best_score_ > 0.95
