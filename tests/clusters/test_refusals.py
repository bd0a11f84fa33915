"""What a cluster cannot do is refused by name, and bad data is named as on one machine."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

import gpuensemble
from gpuensemble import distributed
from gpuensemble.distributed.cluster import Cluster
from gpuensemble.model_selection import GridSearchCV
from support.clusters import assert_same_file, cluster_of, in_partitions, is_idle, wait_until
from support.members import coarse_problem, ours

da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

X, Y = coarse_problem("Regressor")
FOREST, BOOSTING = (ours(name, "Regressor") for name in ("RandomForest", "GradientBoosting"))
both_ways = pytest.mark.parametrize("model", [FOREST, BOOSTING], ids=["spread", "sharded"])


@pytest.fixture(scope="module")
def client():
    with cluster_of(2, memory_limit="2GB") as client:
        yield client
        wait_until(lambda: is_idle(client))


def boosting(**options):
    return clone(BOOSTING).set_params(**options)


def adaboost_of(**options):
    return gpuensemble.AdaBoostClassifier(gpuensemble.DecisionTreeClassifier(**options))


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (boosting(max_depth=None), {}, "max_depth=None"),
        (boosting(n_iter_no_change=2, scoring="r2"), {}, "scoring"),
        (boosting(scoring="r2"), {"X_val": X, "y_val": Y}, "scoring"),
        (boosting(), {"monitor": print}, "monitor"),
        (boosting(), {"X_val": X}, "X_val and y_val must be given together"),
        (boosting(learning_rate=-1), {}, "'learning_rate' parameter"),
        (gpuensemble.AdaBoostRegressor(), {}, "AdaBoostRegressor, which resamples"),
        (gpuensemble.AdaBoostClassifier(sampling="resample"), {}, "sampling='resample'"),
        (gpuensemble.AdaBoostClassifier(Ridge()), {}, "an estimator that is no tree"),
        (adaboost_of(), {}, "no max_depth"),
        (adaboost_of(max_depth=2, splitter="random"), {}, "splitter='random'"),
        (Ridge(), {}, "Ridge is no estimator of gpuensemble"),
    ],
)
def test_options_are_refused_before_any_work(model, options, cause):
    with pytest.raises(ValueError, match=cause):
        distributed.fit(model, X, Y > 0, client=object(), **options)


def test_only_our_trees_can_read_a_dask_table(client):
    model = gpuensemble.VotingRegressor([("forest", FOREST), ("ridge", Ridge())])
    with pytest.raises(ValueError, match="A Dask table is never gathered"):
        distributed.fit(model, in_partitions(X), Y, client=client)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (FOREST, r"all 100,000,000 rows by 50 features, at a byte a cell \(5,000,000,000 bytes"),
        (BOOSTING, r"Each of 2 workers must hold its share of 100,000,000 rows by 50 features"),
    ],
)
def test_a_table_too_large_for_a_worker(client, model, message):
    table = da.zeros((10**8, 50), chunks=(10**5, 50))
    with pytest.raises(MemoryError, match=f"{message}.* 80% of 2,000,000,000.* more memory"):
        distributed.fit(clone(model), table, table[:, 0], client=client)


def test_every_way_to_bin_a_table_needs_room(client, monkeypatch):
    workers = [own._replace(memory_limit=3 * X.size) for own in Cluster(client).workers()]
    monkeypatch.setattr(Cluster, "workers", lambda _: workers)
    distributed.fit(GridSearchCV(FOREST, {"max_bins": [16]}, cv=2), X, Y, client=client)
    search = GridSearchCV(FOREST, {"max_bins": [16, 32]}, cv=2, error_score="raise")
    with pytest.raises(MemoryError, match="binned in 2 ways"):
        distributed.fit(search, X, Y, client=client)


@both_ways
def test_a_timeout_in_reading_the_table_reaches_the_user(client, model):
    def read(block):
        raise TimeoutError("the store did not answer")

    table = in_partitions(X).map_blocks(read, meta=X[:0])
    with pytest.raises(TimeoutError, match="the store did not answer"):
        distributed.fit(clone(model), table, Y, client=client)


def spoiled(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@both_ways
@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ((spoiled(X, (200, 3), np.inf), Y, None), "column 3.*infinit|infinit.*column 3"),
        ((X, spoiled(Y, 200, np.nan), None), "NaN"),
        ((X, Y[:-1], None), "240.*239|239.*240"),
        ((X, Y, spoiled(np.ones(240), 200, -1)), "[Nn]egative"),
        ((X, Y, np.zeros(240)), "at least one non-zero"),
        ((X[:0], Y[:0], None), "X has 0 rows"),
        ((X[:, 0], Y, None), "2D|2-D|two dimensions"),
    ],
)
def test_bad_data(client, model, given, cause):
    lazy = (None if own is None else in_partitions(own) for own in given)
    with pytest.raises(ValueError, match=cause):
        distributed.fit(clone(model), *lazy, client=client)


@both_ways
def test_a_column_whose_partitions_disagree(client, model):
    pieces = [pd.DataFrame({"code": [1.0, 2.0]}), pd.DataFrame({"code": ["a", "b"]})]
    frame = dd.from_map(lambda n: pieces[n], [0, 1], meta=pieces[0][:0], enforce_metadata=False)
    with pytest.raises(ValueError, match=r"'code' holds .* in some partitions, and .* in others"):
        distributed.fit(clone(model), frame, np.arange(4), client=client)


@both_ways
def test_dates_have_a_time_zone_everywhere_or_nowhere(client, model):
    naive = pd.DataFrame({"day": pd.to_datetime([None, "2024-05-01", "2024-05-02"])})
    pieces = [naive, naive["day"].dt.tz_localize("Asia/Tokyo").to_frame()]
    frame = dd.from_map(lambda n: pieces[n], [0, 1], meta=naive[:0], enforce_metadata=False)
    with pytest.raises(ValueError, match="'day' mixes dates with and without a time zone"):
        distributed.fit(clone(model), frame, np.arange(6), client=client)
    for first, second in (pieces, pieces[::-1]):
        fitted = distributed.fit(clone(model), dd.from_pandas(first, 1), Y[:3], client=client)
        with pytest.raises(ValueError, match=r"'day' had (a|no) time zone"):
            distributed.predict(fitted, dd.from_pandas(second, 1)).compute(scheduler="sync")


@both_ways
def test_integer_columns_in_another_order(client, model):
    frame = pd.DataFrame(X, columns=range(2020, 2025))
    fitted = distributed.fit(clone(model), in_partitions(frame), Y, client=client)
    with pytest.raises(ValueError, match="column 2024 at position 0"):
        distributed.predict(fitted, in_partitions(frame.iloc[:, ::-1])).compute(scheduler="sync")


@both_ways
def test_a_code_that_partitions_spell_differently_is_one_level(client, model):
    codes, model = pd.DataFrame({"code": X[:, 0] + 8}), clone(model)
    model.set_params(categorical_features=["code"])
    pieces = [codes[:100], codes[100:].astype(int).astype(str)]
    frame = dd.from_map(lambda n: pieces[n], [0, 1], meta=codes[:0], enforce_metadata=False)
    assert_same_file(distributed.fit(clone(model), frame, Y, client=client), model.fit(codes, Y))


@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting", "AdaBoost"])
@pytest.mark.parametrize("dtype", [object, "string"])
def test_a_missing_label(client, family, dtype):
    labels = pd.Series(
        spoiled(coarse_problem("Classifier")[1].astype(object), 200, None), None, dtype
    )
    with pytest.raises(ValueError, match="missing label"):
        distributed.fit(ours(family, "Classifier"), X, dd.from_pandas(labels, 3), client=client)


def test_predicting_needs_a_fitted_model_and_one_of_its_methods():
    with pytest.raises(NotFittedError):
        distributed.predict(FOREST, X)
    with pytest.raises(ValueError, match=r"one of \['predict', 'apply'\]"):
        distributed.predict(clone(FOREST).fit(X, Y), X, "predict_proba")
