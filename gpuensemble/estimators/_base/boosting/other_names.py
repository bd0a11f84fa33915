"""Errors for the parameter names of XGBoost, LightGBM and CatBoost, which say what ours are."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from gpuensemble.core.recorder import Function

#: Ours, of which a class may have only one, and the other libraries' names for them.
_THEIRS = {
    "n_estimators max_iter": "n_estimators max_iter iterations num_iterations num_iteration "
    "n_iter num_boost_round num_round num_rounds num_tree num_trees nrounds",
    "learning_rate": "eta shrinkage_rate",
    "loss": "objective loss_function application obj fobj",
    "max_depth": "depth",
    "max_leaf_nodes": "num_leaves num_leaf max_leaves max_leaf",
    "min_samples_leaf": "min_child_samples min_data_in_leaf min_data_per_leaf min_data",
    "min_child_weight": "min_child_weight min_sum_hessian_in_leaf min_sum_hessian min_hessian",
    "min_impurity_decrease": "gamma min_split_loss min_split_gain min_gain_to_split",
    "max_delta_step": "max_delta_step max_leaf_output poisson_max_delta_step",
    "l1_regularization": "reg_alpha lambda_l1",
    "l2_regularization": "reg_lambda lambda lambda_l2 l2_leaf_reg",
    "subsample": "subsample bagging_fraction sub_row",
    "max_features": "colsample_bynode colsample_bylevel feature_fraction_bynode rsm",
    "max_features_per_tree": "colsample_bytree feature_fraction sub_feature",
    "max_bins": "max_bin border_count",
    "power": "tweedie_variance_power variance_power",
    "alpha quantile": "alpha quantile quantile_alpha",
    "monotonic_cst": "monotone_constraints monotone_constraint monotonic_constraints",
    "interaction_cst": "interaction_constraints",
    "categorical_features": "categorical_feature cat_features enable_categorical",
    "class_weight": "scale_pos_weight is_unbalance class_weights auto_class_weights",
    "n_iter_no_change": "early_stopping early_stopping_rounds early_stopping_round od_wait",
    "tol": "early_stopping_min_delta",
    "scoring": "eval_metric metric metrics feval custom_metric",
    "random_state": "seed random_seed",
    "n_jobs": "nthread nthreads num_threads thread_count",
    "device": "device_type task_type gpu_id devices",
    "verbose": "verbose verbosity silent logging_level verbose_eval",
    "warm_start": "xgb_model init_model",
}
_THEIRS_IN_FIT = {
    "X_val and y_val": "eval_set evals valid_sets",
    "sample_weight": "weight",
    "sample_weight_val": "eval_sample_weight sample_weight_eval_set",
    "offset": "base_margin init_score baseline",
    "offset_val": "base_margin_eval_set eval_init_score",
    "monitor": "callbacks",
}
_NOT_NEEDED = {
    "tree_method": "trees always grow from histograms, and device chooses the GPU",
    "grow_policy": "trees grow leaf-wise if max_leaf_nodes is set, and else by depth",
    "num_class": "the classes are those of y",
    "subsample_freq": "subsample draws new rows in every round",
    "bagging_freq": "subsample draws new rows in every round",
    "use_best_model": "early stopping always keeps the best round",
    "missing": "NaN and None are missing values",
    "booster": "there is only boosting of trees, with no DART or linear model",
    "boosting_type": "there is only boosting of trees, with no DART or GOSS",
}


def _advice(kind: type, name: str) -> str | None:
    if name in _NOT_NEEDED:
        return f"Leave it out: {_NOT_NEEDED[name]}."
    for ours, theirs in _THEIRS_IN_FIT.items():
        if name in theirs.split():
            return f"Pass {ours} to fit."
    for ours, theirs in _THEIRS.items():
        if name in theirs.split():
            for candidate in ours.split():
                if candidate in inspect.signature(kind).parameters:
                    return f"Set the estimator's parameter {candidate}."
            return (
                f"It has no such setting. The GradientBoosting estimators have {ours.split()[0]}."
            )
    return None


def refuse_other_names(kind: type, unknown: Iterable[str], error: type[Exception]) -> None:
    """Raise if any of these arguments is another library's name for something here."""
    found = [f"{name!r}: {advice}" for name in unknown if (advice := _advice(kind, name))]
    if found:
        raise error(f"{kind.__name__} does not take " + " Nor ".join(found))


def naming_ours(error: type[Exception] = TypeError) -> Callable[[Function], Function]:
    """A decorator for a method that may be given the other libraries' names."""

    def decorate(method: Any) -> Any:
        named = inspect.signature(method).parameters
        takes_parameters = any(each.kind is each.VAR_KEYWORD for each in named.values())

        @functools.wraps(method)
        def checked(self: Any, *arguments: Any, **options: Any) -> Any:
            known = self.get_params(deep=False) if takes_parameters else named
            refuse_other_names(type(self), [name for name in options if name not in known], error)
            return method(self, *arguments, **options)

        return checked

    return decorate
