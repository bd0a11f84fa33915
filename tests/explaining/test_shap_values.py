import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import NotFittedError

import gpuensemble
from gpuensemble import to_matrix, to_shap
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.inspection import shap_values
from gpuensemble.inspection.shap import forests, values
from gpuensemble.inspection.shap.models import TreesExplainer
from support import auto, levels
from support.equality import assert_same_bits, raw_output
from support.families import FAMILIES, TASKS, fitted, mixed_frame, refusal
from support.members import ours
from support.shapley import brute_force

ROWS = mixed_frame(60, seed=3)[0]


def assert_adds_up(model, X, output, atol=1e-10):
    result, pairs = shap_values(model, X), shap_values(model, X, interactions=True)
    assert result.values.shape == (*X.shape, *output.shape[1:])
    assert_allclose(result.values.sum(axis=1) + result.base_values, output, atol=atol, rtol=0)
    assert_array_equal(pairs.values, pairs.values.swapaxes(1, 2))
    assert_allclose(pairs.values.sum(axis=2), result.values, atol=atol, rtol=0)
    return result


@pytest.mark.parametrize(
    ("family", "task"),
    [
        ("RandomForest", "value"),
        ("RandomForest", "two classes"),
        ("ExtraTrees", "three classes"),
        ("GradientBoosting", "value"),
    ],
)
def test_values_are_shapleys_with_categories_statistics_and_gaps(family, task):
    X, y = levels.problem(task, 300)
    X = X.drop(columns=["clerk", "order"]).mask(np.random.default_rng(0).random((300, 5)) < 0.1)
    model = ours(family, "Regressor" if task == "value" else "Classifier", max_depth=7)
    model.set_params(n_estimators=2).fit(X, y, np.linspace(0.5, 2, 300))
    assert len(model._model.bins.sources), "a column has several features"
    factor = getattr(model, "learning_rate", 1 / 2)
    base, expected, pairs = brute_force(np.ravel(model.estimators_), factor, X[:40])
    result = shap_values(model, X[:40])
    assert_allclose(result.values.reshape(expected.shape), expected, atol=1e-11)
    assert_allclose(shap_values(model, X[:40], True).values.reshape(pairs.shape), pairs, atol=1e-11)
    start = model.init_.constant_ if hasattr(model, "init_") else 0
    assert_allclose(result.base_values.reshape(base.shape), base + start)


def test_values_are_the_shap_packages_at_depth_30():
    shap = pytest.importorskip("shap")
    rng = np.random.default_rng(0)
    X = (rng.random((1500, 60)) < 0.03) * rng.integers(1, 4, (1500, 60)).astype(float)
    y = X @ rng.normal(size=60)
    X[::11, 3] = np.nan
    model = ours("RandomForest", "Regressor", n_estimators=2, max_depth=30).fit(X, y)
    assert model[0].get_depth() == 30
    explainer, close = shap.TreeExplainer(to_shap(model)), {"atol": 1e-8 * np.ptp(y), "rtol": 0}
    result = assert_adds_up(model, X[:30], model.predict(X[:30]))
    assert_allclose(result.values, explainer.shap_values(X[:30]), **close)
    pairs = shap_values(model, X[:2], interactions=True).values
    assert_allclose(pairs, explainer.shap_interaction_values(X[:2]), **close)


def test_the_shap_package_takes_dates_and_two_categories():
    shap = pytest.importorskip("shap")
    X, y = mixed_frame()
    X = X.assign(shop=X["shop"].astype(int) > 40, town=X["town"].str[-1].map({"1": "a", "2": "b"}))
    model = ours("ExtraTrees", "Regressor", categorical_features=["shop"]).fit(X, y)
    theirs = shap.TreeExplainer(to_shap(model)).shap_values(to_matrix(model, X))
    assert_allclose(shap_values(model, X).values, theirs, atol=1e-10)
    assert np.abs(theirs).max(axis=0).all()


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_values_add_up_or_the_model_is_refused_by_name(family, task):
    model = fitted(family, task)
    if reason := refusal(family, task):
        with pytest.raises(ValueError, match=f"weighted sum of trees.*({reason})"):
            shap_values(model, ROWS)
    elif hasattr(model, "decision_function"):
        assert_adds_up(model, ROWS, model.decision_function(ROWS))
    else:
        assert_adds_up(model, ROWS, raw_output(model, ROWS))


@pytest.mark.parametrize("task", TASKS)
def test_an_auto_ensembles_values_add_up_to_its_prediction(task):
    model = auto.fitted(task, "balanced" if task == "value" else "fast")
    X = auto.problem(task, 40, seed=2)[0]
    assert any(len(columns) == 2 for columns in model._model.feature_columns)
    assert {member.link.inverse for member in model._model.members} - {"identity"}
    result = assert_adds_up(model, X, raw_output(model, X))
    if task != "value":
        assert_allclose(result.values.sum(axis=2), 0, atol=1e-12)


def test_a_feature_of_two_columns_is_shared_equally():
    X, y = mixed_frame()
    X = X[["size", "count", "gappy"]]
    model, backend = ours("RandomForest", "Regressor").fit(X, y), CpuBackend()
    explainer = TreesExplainer(model._model, False, [(0,), (0, 2), (1,)])
    (found,), _ = explainer.explain(backend, model._binned(backend, X), (3,), float)
    first, pair, second = shap_values(model, X).values.T
    assert_allclose(found, [first + pair / 2, second, pair / 2], atol=1e-12)


@pytest.mark.parametrize(
    ("estimator", "target", "scale"),
    [
        (ours("GradientBoosting", "Regressor", loss="poisson"), np.exp, np.log),
        (ours("GradientBoosting", "Regressor"), lambda y: np.c_[y, -y], np.asarray),
        (ours("RandomForest", "Regressor"), lambda y: np.c_[y, y**2], np.asarray),
        (ours("DecisionTree", "Regressor"), np.ones_like, np.asarray),
        (ours("GradientBoosting", "Regressor", learning_rate=0.0), np.asarray, np.asarray),
        (
            gpuensemble.BaggingRegressor(
                ours("GradientBoosting", "Regressor"), 2, bootstrap_features=True
            ),
            np.asarray,
            np.asarray,
        ),
    ],
)
def test_links_outputs_stumps_and_repeated_columns(estimator, target, scale):
    X, y = mixed_frame()
    assert_adds_up(estimator.fit(X, target(y)), ROWS, scale(estimator.predict(ROWS)))


@pytest.mark.parametrize(("offset", "scale"), [(2.0**40, 1), (0, 2.0**900), (0, 2.0**-900)])
def test_the_targets_offset_and_unit_cost_no_precision(offset, scale):
    X, y = mixed_frame()
    plain, moved = (
        shap_values(ours("DecisionTree", "Regressor").fit(X, own), ROWS).values
        for own in (y.round(), offset + scale * y.round())
    )
    assert_allclose(moved / scale, plain, atol=1e-11)


def test_batches_groups_threads_and_sparse_input_change_no_bit(monkeypatch):
    X = sparse.random_array((300, 80), density=0.04, format="csr", rng=0)
    model = ours("RandomForest", "Regressor", n_jobs=2).fit(X, X[:, :9].sum(axis=1))
    whole = shap_values(model, X.toarray())
    monkeypatch.setattr(forests, "_GROUP_NODES", 50)
    monkeypatch.setitem(values._MOST_BATCH_ROWS, "cpu", 77)
    for name, found in shap_values(model.set_params(n_jobs=1), X).items():
        assert_same_bits(np.array(found), np.array(whole[name]))


def test_memory_beyond_the_result_does_not_grow_with_the_rows():
    X = np.random.default_rng(0).normal(size=(80_000, 20))
    model, beyond = ours("GradientBoosting", "Regressor").fit(X[:500], X[:500, 0]), []
    for n_rows in (10, 10_000, 80_000):
        tracemalloc.start()
        result = shap_values(model, X[:n_rows])
        beyond.append(tracemalloc.get_traced_memory()[1] - result.values.nbytes - 8 * n_rows)
        tracemalloc.stop()
    assert beyond[2] < 1.1 * beyond[1]


def test_the_result_has_the_users_values_and_feeds_the_shap_packages_plots():
    shap, pyplot = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")
    result = pickle.loads(pickle.dumps(shap_values(fitted("boosting", "value"), ROWS)))
    assert result.feature_names == list(ROWS)
    expected = ROWS.assign(day=ROWS["day"].dt.strftime("%Y-%m-%d"), shop=ROWS["shop"].astype(str))
    expected = expected.fillna({"town": "missing"}).astype(object)
    pd.testing.assert_frame_equal(
        pd.DataFrame(result.data, columns=ROWS.columns, dtype=object), expected
    )
    one = shap_values(fitted("boosting", "value"), ROWS[:1].to_dict("records")[0])
    assert_same_bits(one.values, result.values[:1])
    pyplot.switch_backend("agg")
    shap.plots.beeswarm(explanation := shap.Explanation(**result), show=False)
    shap.plots.waterfall(explanation[0], show=False)
    shap.plots.scatter(explanation[:, "town"], show=False)
    shap.plots.scatter(explanation[:, "size"], color=explanation, show=False)
    pyplot.close("all")


def test_the_progress_bar_reaches_its_end(capsys):
    shap_values(fitted("vote of forests", "three classes"), ROWS)
    assert capsys.readouterr().err == ""
    shap_values(fitted("vote of forests", "three classes"), ROWS, verbose=1)
    assert "100%" in capsys.readouterr().err


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"cannot explain a sklearn.*RandomForestRegressor"):
        shap_values(RandomForestRegressor(), ROWS)
    with pytest.raises(NotFittedError):
        shap_values(ours("RandomForest", "Regressor"), ROWS)
    with pytest.raises(ValueError, match="feature names should match"):
        shap_values(fitted("vote of forests", "value"), ROWS.iloc[:, ::-1])
    wide = sparse.eye_array(100_000, format="csr")
    with pytest.raises(MemoryError, match="Explain fewer rows"):
        shap_values(ours("DecisionTree", "Regressor").fit(wide[:2], [0, 1]), wide, True)
