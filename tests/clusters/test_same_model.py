"""On any number of workers, the model is that of one machine."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gpuensemble
from gpuensemble import distributed
from gpuensemble.model_selection import GridSearchCV
from support import auto, families, levels
from support.boosting_problems import pseudo_huber
from support.clusters import assert_fits_as_alone, assert_same_file, cluster_of, in_partitions
from support.equality import assert_same_bits
from support.members import NAMES, ours
from support.problems import classes_of

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")

NEED_THE_RAW_TABLE = {"boosted forests", "layers"}


@pytest.fixture(scope="module", params=[1, 3])
def client(request):
    with cluster_of(request.param, n_threads=1 + (request.param == 1)) as client:
        yield client


def problem(task, n_rows=900):
    """Sorted by y, so that a shard lacks some classes."""
    X, signal = families.mixed_frame(n_rows)
    order = np.argsort(signal)
    X, signal = X.iloc[order].reset_index(drop=True), signal[order]
    y = signal if task == "value" else NAMES[classes_of(signal, families.TASKS.index(task) + 2)]
    return X, y


def kind_of(task):
    return "Regressor" if task == "value" else "Classifier"


def weights_for(y):
    return np.random.default_rng(0).choice([0, 0.3, 1, 2.5], len(y))


@pytest.mark.parametrize("task", ["three classes", "value"])
@pytest.mark.parametrize("family", sorted({*families.FAMILIES} - NEED_THE_RAW_TABLE))
def test_every_family(client, family, task):
    if (family, task) == ("adaboost", "value"):
        model = ours("Bagging", "Regressor", estimator=ours("AdaBoost", "Regressor"))
    else:
        model = families.unfitted(kind_of(task))[family]
    assert_fits_as_alone(client, model, *problem(task))


@pytest.mark.parametrize("task", ["three classes", "value"])
@pytest.mark.parametrize("family", ["forest", "bagged boosting", "boosting", "stack of forests"])
def test_columns_with_many_levels(client, family, task):
    X, y = levels.problem(task)
    model = families.unfitted(kind_of(task))[family]
    assert_fits_as_alone(client, model, X, y, weights_for(y) if task == "value" else None)


@pytest.mark.parametrize("task", ["three classes", "value"])
def test_auto_ensemble(client, task):
    X, y = auto.problem(task)
    model = distributed.fit(auto.auto(task), in_partitions(X), y, client=client)
    auto.assert_same_ensemble(model, auto.fitted(task))
    assert_same_bits(distributed.predict(model, in_partitions(X)).compute(), model.predict(X))


def test_many_levels_in_adaboost_and_in_held_out_rows(client):
    (X, y), (X_val, y_val) = levels.problem("two classes"), levels.problem("two classes", seed=1)
    assert_fits_as_alone(client, ours("AdaBoost", "Classifier"), X, y)
    model = ours("GradientBoosting", "Classifier", n_iter_no_change=2)
    assert_fits_as_alone(client, model, X, y, X_val=X_val, y_val=y_val)


@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting"])
def test_warm_start_with_new_levels_and_ranges(client, family):
    (X, y), (X_new, y_new) = levels.problem("value"), levels.problem("value", seed=1, shift=9)
    own, alone = (ours(family, "Regressor", warm_start=True).fit(X, y) for _ in range(2))
    alone.set_params(n_estimators=7).fit(X_new, y_new)
    distributed.fit(own.set_params(n_estimators=7), in_partitions(X_new), y_new, client=client)
    assert_same_file(own, alone)


@pytest.mark.parametrize("family", ["forest", "bagging", "adaboost", "boosting", "vote"])
def test_with_weights(client, family):
    X, y = problem("two classes")
    assert_fits_as_alone(client, families.unfitted("Classifier")[family], X, y, weights_for(y))


@pytest.mark.parametrize("family", ["adaboost", "boosting"])
@pytest.mark.parametrize("heaviest", [9, 1e30])
def test_with_whole_weights_or_a_huge_one(client, family, heaviest):
    X, y = problem("three classes")
    weights = np.r_[heaviest, np.arange(1, len(y)) % 4]
    assert_fits_as_alone(client, families.unfitted("Classifier")[family], X, y, weights)


def test_with_a_huge_target(client):
    X, y = problem("value")
    assert_fits_as_alone(client, families.unfitted("Regressor")["forest"], X, np.r_[1e30, y[1:]])


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("two classes", {"subsample": 0.5, "max_features": 3}),
        ("two classes", {"loss": "exponential", "min_samples_leaf": 20}),
        ("three classes", {"class_weight": "balanced", "max_depth": 7}),
        ("three classes", {"max_leaf_nodes": 9, "max_depth": None}),
        ("value", {"monotonic_cst": [1, -1, 0, 0, 0, 0], "l2_regularization": 2}),
        ("value", {"min_weight_fraction_leaf": 0.05, "max_bins": 16, "subsample": 0.8}),
        ("value", {"loss": "huber", "subsample": 0.8}),
        ("value", {"loss": "quantile", "alpha": [0.8, 0.3], "monotonic_cst": {"size": 1}}),
        ("value", {"loss": pseudo_huber, "l1_regularization": 2, "interaction_cst": "pairwise"}),
        ("three classes", {"n_iter_no_change": 1, "max_features_per_tree": 0.5}),
    ],
)
def test_options_of_boosting(client, task, options):
    X, y = problem(task)
    assert_fits_as_alone(
        client, ours("GradientBoosting", kind_of(task), **options), X, y, weights_for(y)
    )


@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_class_of_weight_zero_shapes_no_bin(client, family, weighted):
    X, y = problem("value")[0], np.repeat([0, 1, 2], [600, 150, 150])
    model = ours(family, "Classifier", class_weight={0: 0, 1: 0.7, 2: 3})
    held_out = {"X_val": X.iloc[::7], "y_val": y[::7]} if family == "GradientBoosting" else {}
    assert_fits_as_alone(client, model, X, y, weights_for(y) if weighted else None, **held_out)


@pytest.mark.parametrize(
    ("family", "class_weight", "scale"),
    [
        ("GradientBoosting", None, 1),
        ("GradientBoosting", "balanced", 0.37),
        ("GradientBoosting", {1: 3}, 100),  # more copies than the sample of quantiles holds
        ("RandomForest", {1: 30}, 1),
    ],
)
def test_weights_shape_the_bins_and_the_bags(client, family, class_weight, scale):
    X = np.random.default_rng(0).normal(size=(900, 3))
    weights = scale * np.random.default_rng(1).integers(0, 6, 900) * (np.arange(900) > 30)
    model = ours(family, "Classifier", class_weight=class_weight)
    assert_fits_as_alone(client, model, X, (X[:, 0] > 1.2).astype(int), weights)


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "tweedie"])
def test_a_target_that_is_mostly_zero(client, loss):
    X, y = problem("value")
    model = ours("GradientBoosting", "Regressor", loss=loss)
    assert_fits_as_alone(client, model, X, (y - np.median(y)).clip(0), np.arange(900) % 4)


@pytest.mark.parametrize("task", ["three classes", "value"])
def test_offsets(client, task):
    X, y = levels.problem(task)
    y, loss = (abs(y) + 1, "gamma") if task == "value" else (y, "log_loss")
    offset = np.random.default_rng(0).normal(size=len(y) if task == "value" else (len(y), 3))
    model, held_out = ours("GradientBoosting", kind_of(task), loss=loss), {"X_val": X, "y_val": y}
    options = {"offset": offset, "offset_val": offset / 2, **held_out}
    assert_fits_as_alone(client, model, X, y, weights_for(y), **options)
    expected = model.fit(X, y, offset=offset).predict(X, offset=offset)
    lazy = distributed.predict(model, in_partitions(X), offset=in_partitions(offset, (0.1,)))
    assert list(client.compute(lazy).result()) == list(expected)


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_several_outputs(client, task):
    X, y = levels.problem("value")
    y = np.c_[y, np.sin(y)] if task == "Regressor" else np.c_[y > 0, np.sin(y) > 0.5, y > 1e9]
    options = {"max_iter": 5, "early_stopping": True, "n_iter_no_change": 1, "random_state": 0}
    model = getattr(gpuensemble, "HistGradientBoosting" + task)(learning_rate=0.9, **options)
    assert_fits_as_alone(client, model, X, y)
    assert_fits_as_alone(client, model, X, y, X_val=X.iloc[::3], y_val=y[::3])


def test_shards_that_are_pure_in_different_ways(client):
    X = np.random.default_rng(0).normal(size=(600, 3))
    y = np.repeat([1.0, 2.0, 2.0], 200) + (X[:, 0] > 1)
    assert_fits_as_alone(client, ours("GradientBoosting", "Regressor", max_depth=5), X, y)


def test_early_stopping(client):
    X, y = problem("two classes")
    options = {"n_estimators": 200, "learning_rate": 0.8, "n_iter_no_change": 3}
    model = ours("GradientBoosting", "Classifier", **options)
    held_out = {"X_val": X.iloc[::7], "y_val": np.roll(y[::7], 9)}
    alone = clone(model).fit(X, y, **held_out)
    assert len(alone) < len(alone.validation_score_) < 200
    assert_fits_as_alone(client, model, X, y, **held_out)


def test_early_stopping_in_a_warm_start(client):
    X, y = problem("value")
    options = {"n_estimators": 2, "n_iter_no_change": 3, "tol": 0.05, "warm_start": True}
    held_out = {"X_val": X.iloc[::7], "y_val": y[::7]}
    alone, shared = (
        ours("GradientBoosting", "Regressor", **options).fit(X, y, **held_out) for _ in range(2)
    )
    alone.set_params(n_estimators=200).fit(X, y, **held_out)
    assert 5 < len(alone.validation_score_) < 200
    shared.set_params(n_estimators=200)
    assert_same_file(distributed.fit(shared, in_partitions(X), y, client=client, **held_out), alone)


@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting"])
def test_a_warm_start(client, family):
    X, y = problem("value")
    alone, shared = (
        ours(family, "Regressor", warm_start=True).fit(X[::2], y[::2]).set_params(n_estimators=15)
        for _ in range(2)
    )
    assert_same_file(distributed.fit(shared, in_partitions(X), y, client=client), alone.fit(X, y))


def test_bins_from_a_sample_of_the_rows(client):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(size=250_000), rng.integers(256, size=250_000)])
    X[::11, 0] = np.nan
    model, y = ours("GradientBoosting", "Regressor", n_estimators=2), X[:, 1] % 7
    assert_fits_as_alone(client, model, X.astype(np.float32), y, weights_for(y))


def test_rare_levels_are_pooled_by_their_counts_in_all_partitions(client):
    X, y = problem("value", 3000)
    X["town"] = [f"town {n}" for n in np.random.default_rng(0).integers(400, size=len(X))]
    X.loc[:100, "town"] = None
    assert_fits_as_alone(client, ours("RandomForest", "Regressor"), X, y)


@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting", "AdaBoost"])
def test_a_search(client, family):
    X, y = problem("three classes")
    grid = {"n_estimators": [2, 5], "random_state": [0, 1]}
    alone = GridSearchCV(ours(family, "Classifier"), grid, cv=3, scoring="neg_log_loss")
    shared = distributed.fit(clone(alone), in_partitions(X), in_partitions(y), client=client)
    assert_same_bits(*(own.cv_results_["mean_test_score"] for own in (shared, alone.fit(X, y))))
    assert_same_file(shared.best_estimator_, alone.best_estimator_)


def test_a_search_knows_the_columns_of_its_validation_rows(client):
    X, y = problem("value")
    X_val, y_val = X.iloc[::7], y[::7]
    alone = GridSearchCV(ours("GradientBoosting", "Regressor"), {"max_depth": [2]}, cv=2)

    def shared(table):
        options = {"X_val": in_partitions(table), "y_val": y_val}
        return distributed.fit(clone(alone), in_partitions(X), y, client=client, **options)

    alone.fit(X, y, X_val=X_val, y_val=y_val)
    assert_same_file(shared(X_val).best_estimator_, alone.best_estimator_)
    with pytest.raises(ValueError, match="same order"):
        shared(X_val.iloc[:, ::-1])


def test_a_table_in_memory_also_serves_members_that_read_it(client):
    X, y = families.problem("three classes")
    model = distributed.fit(families.unfitted("Classifier")["layers"], X, y, client=client)
    assert_same_file(model, families.fitted("layers", "three classes"))


def test_more_workers_than_rows(client):
    model = gpuensemble.GradientBoostingClassifier(n_estimators=3, random_state=0)
    shared = distributed.fit(clone(model), [[0], [1]], [0, 1], client=client)
    assert_same_file(shared, model.fit([[0], [1]], [0, 1]))


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_prediction(client, method):
    model, (X, _) = families.fitted("boosting", "three classes"), problem("three classes")
    lazy = distributed.predict(model, in_partitions(X), method)
    assert_same_bits(client.compute(lazy).result(), getattr(model, method)(X))


def test_prediction_by_a_member_that_knows_only_its_own_categories():
    X, y = pd.DataFrame({"kind": ["x", "y", "z"] * 20}), np.arange(60.0) % 3
    linear = make_pipeline(OneHotEncoder(), Ridge())
    members = [("forest", ours("RandomForest", "Regressor")), ("linear", linear)]
    model = gpuensemble.VotingRegressor(members).fit(X, y)
    assert_same_bits(distributed.predict(model, in_partitions(X)).compute(), model.predict(X))


def test_quantile_forests_intervals_and_outlier_scores(client):
    X, y = problem("value", 300)
    forest = gpuensemble.QuantileForestRegressor(6, random_state=0)
    assert_fits_as_alone(client, forest, X, y)
    odd = gpuensemble.IsolationForest(n_estimators=3)
    with pytest.raises(ValueError, match="fit it on a sample"):
        distributed.fit(odd, X, None, client=client)
    for model, method in ((forest, "predict_interval"), (odd, "score_samples")):
        found = distributed.predict(model.fit(X, y), X, method).compute(scheduler=client)
        assert_same_bits(found, getattr(model, method)(X))
