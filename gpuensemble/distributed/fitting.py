"""Choosing how an estimator is fitted on a cluster."""

from typing import Any

from gpuensemble.distributed.cluster import connected
from gpuensemble.distributed.partitions import gathered
from gpuensemble.distributed.sharded import ShardedFit, check_can_shard
from gpuensemble.distributed.spread import shared_table
from gpuensemble.estimators import access
from gpuensemble.estimators._base.boosting.booster import Booster
from gpuensemble.estimators._base.ensembles import predicts_y
from gpuensemble.estimators._base.members import is_ours
from gpuensemble.estimators.adaboost import AdaBoost
from gpuensemble.model_selection import GridSearchCV, RandomizedSearchCV


def fit(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None, client: Any = None, **fit_params: Any
) -> Any:
    """Fit an estimator or a search on a Dask cluster. It needs the extra `dask`.

    The model is the one that `estimator.fit` gives on one machine, bit for bit. Gradient boosting
    and the AdaBoost classifier divide the rows among the workers. All others divide their trees or
    fits.

    Parameters
    ----------
    estimator : estimator
        An estimator of gpuensemble, or a search from `gpuensemble.model_selection` over one.
    X : Dask array or data frame, or any table in memory, of shape (n_samples, n_features)
        The features. A Dask collection is computed several times, and must be the same each time.
    y : Dask collection or array-like of shape (n_samples,) or (n_samples, n_outputs)
        The labels or target values. Their partitions need not match those of X.
    sample_weight : Dask collection or array-like of shape (n_samples,), default=None
        The rows' weights. None weighs them equally.
    client : distributed.Client or str, default=None
        A client, or a scheduler's address. None takes the current client if there is one, and
        otherwise starts a `LocalCluster` and closes it again.
    **fit_params : dict
        Other arguments of `estimator.fit`, such as `X_val` and `y_val`, or a search's `groups`.

    Returns
    -------
    estimator : estimator
        The estimator that was passed, now fitted.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> import dask.array as da
    >>> from distributed import Client
    >>> import gpuensemble
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = gpuensemble.RandomForestClassifier(n_estimators=20, random_state=0)
    >>> loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    >>> with Client(processes=False, n_workers=1, **loopback) as client:
    ...     gpuensemble.distributed.fit(forest, da.from_array(X, (50, 4)), y, client=client)
    RandomForestClassifier(n_estimators=20, random_state=0)
    >>> forest.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """
    model = (
        estimator.estimator
        if isinstance(estimator, GridSearchCV | RandomizedSearchCV)
        else estimator
    )
    if not is_ours(model):
        raise ValueError(
            f"{type(model).__module__}.{type(model).__name__} is no estimator of gpuensemble, so "
            "it cannot be distributed."
        )
    if not predicts_y(model):
        raise ValueError(
            f"{type(model).__name__} cannot be fitted on a cluster. It needs few rows, so fit it "
            "on a sample."
        )
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    access.check_parameters(model, estimator)
    if is_sharded := isinstance(estimator, Booster | AdaBoost):
        check_can_shard(estimator, fit_params)
    with connected(client) as cluster:
        if is_sharded:
            fitted = ShardedFit(cluster, estimator, X, y, sample_weight, fit_params).fitted()
            return access.adopt_fit(estimator, fitted)
        given = fit_params | ({} if sample_weight is None else {"sample_weight": sample_weight})
        options = {name: gathered(cluster, value) for name, value in given.items()}
        with shared_table(cluster, X, access.engine_option(model, "device")) as table:
            return estimator.fit(table, gathered(cluster, y), **options)
