"""Choosing how an estimator is fitted on a cluster."""

from typing import Any

from gpuensemble.distributed.cluster import connected
from gpuensemble.distributed.partitions import gathered
from gpuensemble.distributed.sharded import ShardedFit, check_can_shard
from gpuensemble.distributed.spread import shared_table
from gpuensemble.estimators import access
from gpuensemble.estimators._base.members import is_ours
from gpuensemble.estimators.adaboost import AdaBoost
from gpuensemble.estimators.gradient_boosting import GradientBoosting
from gpuensemble.model_selection import GridSearchCV, RandomizedSearchCV


def fit(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None, client: Any = None, **fit_params: Any
) -> Any:
    """Fit an estimator or a search of this package on a Dask cluster, and return it.

    The model is the one that its own `fit` gives, bit for bit. Gradient boosting and the AdaBoost
    classifier divide the rows among the workers. All others divide their trees or fits.

    Parameters
    ----------
    X : Dask array or data frame, or any table in memory
    y, sample_weight : Dask or in-memory columns, partitioned in any way
    client : distributed.Client or str, default=None
        Or a scheduler's address. None takes the current client if there is one, and otherwise
        starts a `LocalCluster` and closes it again.
    **fit_params
        Such as `X_val` and `y_val` for early stopping, or `groups`.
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
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    access.check_parameters(model, estimator)
    if is_sharded := isinstance(estimator, GradientBoosting | AdaBoost):
        check_can_shard(estimator, fit_params)
    with connected(client) as cluster:
        if is_sharded:
            fitted = ShardedFit(cluster, estimator, X, y, sample_weight, fit_params).fitted()
            return access.adopt_fit(estimator, fitted)
        given = fit_params | ({} if sample_weight is None else {"sample_weight": sample_weight})
        options = {name: gathered(cluster, value) for name, value in given.items()}
        with shared_table(cluster, X, access.engine_option(model, "device")) as table:
            return estimator.fit(table, gathered(cluster, y), **options)
