"""Checks that an estimator's stored parts agree with one another. Members are checked before it."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier

from gpuensemble.backends.threads import thread_count
from gpuensemble.core.model import IDENTITY, LOG, FittedTrees, logit_link
from gpuensemble.core.table import Kind
from gpuensemble.estimators._base import ensembles, out_of_bag
from gpuensemble.estimators._base.composition import Composition
from gpuensemble.estimators._base.estimator import Estimator
from gpuensemble.estimators.adaboost import AdaBoost
from gpuensemble.estimators.auto_ensemble import AutoEnsemble
from gpuensemble.estimators.bagging import Bagging
from gpuensemble.estimators.hist_gradient_boosting import HistGradientBoosting
from gpuensemble.estimators.isolation_forest import IsolationForest
from gpuensemble.estimators.quantile_forest import QuantileForestRegressor
from gpuensemble.estimators.random_forest import RandomForestRegressor
from gpuensemble.estimators.stacking import LINEAR, Stack
from gpuensemble.estimators.storage import tree_checks
from gpuensemble.estimators.storage.tree_checks import check_array, check_count, require
from gpuensemble.training.conformal import Calibration
from gpuensemble_kernels.common.nodes import CLASS_LEAF, MAX_FEATURES, TEST

_MOST_SEED = 2**32 - 1


def check_replaces_nothing(kind: type, attributes: dict[str, Any]) -> None:
    for name in attributes:
        require(not hasattr(kind, name) and name != "_model", f"it would replace {name}")


def check_estimator(model: Any, code_ranges: tree_checks.CodeRanges) -> None:
    model._validate_params()
    model.get_params()
    thread_count(model.n_jobs)
    if not model.__sklearn_is_fitted__():
        require("_model" not in vars(model), "it has trees, but was not fitted")
        return
    check_count("n_features_in_", model.n_features_in_, 1, MAX_FEATURES)
    if "feature_names_in_" in vars(model):
        check_array("feature_names_in_", model.feature_names_in_, object, model.n_features_in_)
        require(all(isinstance(n, str) for n in model.feature_names_in_), "a name is not text")
    _check_schema(model)
    if "_placement" in vars(model):
        require(model._placement.keys() == {"device", "n_jobs"}, "_placement is wrong")
        require({*map(np.ndim, model._placement.values())} == {0}, "_placement is wrong")
    if isinstance(model, Composition):
        _check_composition(model)
        return
    n_channels = _checked_channels(model)
    if isinstance(model, AutoEnsemble):
        _check_mixture(model, n_channels, code_ranges)
        if not is_classifier(model):
            _check_intervals(model)
        return
    if "_model" in vars(model) or not isinstance(model, AdaBoost | Bagging):
        trees = model._model
        tree_checks.check_bins(trees.bins, model.n_features_in_, code_ranges)
        tree_checks.check_training_codes(trees.training_codes, trees.bins, trees.draws)
        _check_trees(model, trees, n_channels)
    if isinstance(model, AdaBoost | Bagging):
        _check_copies(model)
    if out_of_bag.is_bagged(model) or isinstance(model, IsolationForest):
        tree_checks.check_draws(out_of_bag.all_draws(model), len(model))
    if isinstance(model, QuantileForestRegressor):
        require(model.n_outputs_ == 1, "it has several outputs")
        tree_checks.check_leaf_rows(model._listed(), model._model.draws)
    elif isinstance(model, IsolationForest):
        _check_isolation(model)
    elif ensembles.is_ensemble(model) and not out_of_bag.is_bagged(model):
        check_count("_seed", model._seed, 0, _MOST_SEED)
        (_check_votes if isinstance(model, AdaBoost) else _check_stages)(model)


def _check_trees(model: Any, trees: FittedTrees, n_channels: int) -> None:
    tree_checks.check_forest(
        trees.forest, trees.bins, 1 if trees.combination == "sum" else n_channels
    )
    names_classes = (trees.forest.nodes[:, TEST] == CLASS_LEAF).any()
    require(is_classifier(model) or not names_classes, "a regressor's leaf has a class")


def _check_rounds(trees: FittedTrees, n_raw: int) -> None:
    check_array("_baseline", trees.baseline, np.float64, n_raw)
    check_array("_rates", trees.tree_weights, np.float64, None)
    require(len(trees.tree_weights) * n_raw == len(trees.forest), "a round lacks a tree")
    require(np.isfinite(np.r_[trees.baseline, trees.tree_weights]).all(), "a rate is not finite")


def _check_mixture(model: Any, n_channels: int, code_ranges: tree_checks.CodeRanges) -> None:
    mixture, board = model._model, model.leaderboard_
    bins, weights = mixture.bins, mixture.weights
    require(model.n_outputs_ == 1, "it has several outputs")
    tree_checks.check_bins(bins, model.n_features_in_, code_ranges, lacks=Kind.STATISTIC)
    are_digits = bins.kinds[np.r_[bins.sources, bins.n_columns : len(bins.kinds)]] == Kind.DIGIT
    require(are_digits.all(), "a further feature is no digit")
    check_array("weights", weights, np.float64, len(mixture.members))
    require((weights > 0).all() and abs(weights.sum() - 1) < 1e-9, "its weights are wrong")
    check_array("leaderboard_", board["member"], object, None)
    for name in ("oof_score", "weight", "fit_time"):
        check_array("leaderboard_", board[name], np.float64, len(board["member"]))
    require(np.array_equal(board["weight"][board["weight"] > 0], weights), "leaderboard_ is wrong")
    require(type(model._score_name) is str, "its score has no name")
    links = [logit_link(n_channels)] if is_classifier(model) else [IDENTITY, LOG]
    for member in mixture.members:
        _check_trees(model, member, n_channels)
        if member.combination == "sum":
            require(member.link in links, "a member's link is wrong")
            _check_rounds(member, n_channels if n_channels > 2 else 1)
        else:
            require((member.combination, member.link) == ("mean", IDENTITY), "a member is wrong")


def _check_intervals(model: Any) -> None:
    floor, factors, coverages = Calibration(**model._calibration)
    check_array("the intervals' factors", factors, np.float64, None)
    check_array("the intervals' coverages", coverages, np.float64, len(factors))
    require(type(floor) is float and floor >= 0, "the intervals' floor is wrong")
    for forest in model._error_forests:
        require(type(forest) is RandomForestRegressor, "a model of its errors is no forest")
        _check_member(forest, model.n_features_in_, classifies=False)


def _check_isolation(model: Any) -> None:
    require(isinstance(model.offset_, Real), "offset_ is no number")
    for subspaces, (sampler, seeds) in zip(model._subspaces, model._model.draws, strict=True):
        check_count("max_samples_", sampler.n_draws, 1, sampler.n_table_rows)
        check_array("estimators_features_", subspaces, np.int32, len(seeds), None)
        tree_checks.check_indices("a member's feature", subspaces, model.n_features_in_)


def _check_schema(model: Any) -> None:
    labels, has_zone, n_features = model._column_labels, model._has_zone, model.n_features_in_
    are_texts = isinstance(labels, list) and {*map(type, labels)} == {str}
    require(labels is None or (are_texts and len(labels) == n_features), "_column_labels is wrong")
    for column, flag in has_zone.items():
        check_count("a column of dates", column, 0, n_features - 1)
        require(type(flag) is bool, "_has_zone is neither true nor false")


def _checked_classes(classes: Any) -> int:
    is_listed = isinstance(classes, np.ndarray) and classes.ndim == 1 and len(classes) > 0
    require(is_listed and len(set(classes.tolist())) == len(classes), "classes_ is wrong")
    require(all(np.ndim(label) == 0 for label in classes), "classes_ is wrong")
    return len(classes)


def _checked_channels(model: Any) -> int:
    check_count("n_outputs_", model.n_outputs_, 1, MAX_FEATURES)
    if not is_classifier(model):
        require(not {"classes_", "n_classes_"} & vars(model).keys(), "a regressor has classes")
        return model.n_outputs_
    is_single = model.n_outputs_ == 1
    widths = list(map(_checked_classes, [model.classes_] if is_single else model.classes_))
    stated = [model.n_classes_] if is_single else model.n_classes_
    for count, width in zip(stated, widths, strict=True):
        check_count("n_classes_", count, width, width)
    require(len(widths) == model.n_outputs_, "n_outputs_ is wrong")
    return sum(widths)


def _check_stages(model: Any) -> None:
    type(model)(loss=model._loss_name)._validate_params()
    require(type(model._needs_offset) is bool, "_needs_offset is neither true nor false")
    if model._quantiles is not None:
        asked = type(model)(loss=model._loss_name, **{model._quantile_parameter: model._quantiles})
        require(asked._listed_quantiles() == model._quantiles, "its quantiles are wrong")
    widths = np.atleast_1d(vars(model).get("n_classes_", []))
    require((widths > 1).all(), "it has only one class")
    require(len(widths) < 2 or (widths == 2).all(), "a label has more than two classes")
    _check_rounds(model._model, n_raw := sum(loss.n_raw for loss in model._losses()))
    check_count("n_trees_per_iteration_", model.n_trees_per_iteration_, n_raw, n_raw)
    if model._start is not None:
        check_array("_start", model._start, np.float64, int(widths.sum()) or n_raw)
    if isinstance(model, HistGradientBoosting):
        require(len(model.train_score_) in (0, model.n_iter_ + 1), "its scores are wrong")


def _check_votes(model: Any) -> None:
    require(model.n_outputs_ == 1, "a boosted model has several outputs")
    check_array("estimator_weights_", model.estimator_weights_, np.float64, None)
    votes = model.estimator_weights_[: len(model)]
    is_sound = len(votes) == len(model) and votes.min() >= 0 and 0 < votes.sum() < np.inf
    require(is_sound, "estimator_weights_ is wrong")


def _check_copies(model: Any) -> None:
    require(isinstance(model.estimator_, Estimator), "estimator_ is no estimator")
    features = [np.arange(model.n_features_in_)] * len(model) if isinstance(model, AdaBoost) else []
    if isinstance(model, Bagging):
        features = model.estimators_features_
        for columns in features:
            check_array("estimators_features_", columns, np.int64, max(len(columns), 1))
            tree_checks.check_indices("a member's feature", columns, model.n_features_in_)
    require(len(features) == len(model) > 0, "it lacks members")
    if ensembles.has_trees(model):
        require(type(model.estimator_) is model._tree_class, "estimator_ is no tree")
        return
    for member, columns in zip(model._members, features, strict=True):
        _check_member(member, len(columns), is_classifier(model), model.n_outputs_)
        if isinstance(model, Bagging) and is_classifier(model):
            _check_knows_indices(member, model.n_classes_)


def _check_member(member: Any, n_features: int, classifies: bool, n_outputs: int = 1) -> None:
    if type(member) in LINEAR:
        n_classes = _checked_classes(member.classes_) if is_classifier(member) else 0
        require(n_classes != 1, "the final estimator has only one class")
        rows = (n_classes if n_classes > 2 else 1,) if n_classes else ()
        check_array("coef_", member.coef_, np.float64, *rows, n_features)
        check_array("intercept_", np.asarray(member.intercept_), np.float64, *rows)
    else:
        is_fitted = isinstance(member, Estimator) and member.__sklearn_is_fitted__()
        require(is_fitted or type(member) is DummyClassifier, "a member is not fitted")
    if type(member) is not DummyClassifier:
        check_count("a member's n_features_in_", member.n_features_in_, n_features, n_features)
    require(is_classifier(member) == classifies, "a member has another task")
    require(vars(member).get("n_outputs_", 1) == n_outputs, "a member has other outputs")


def _check_knows_indices(member: Any, n_classes: int) -> None:
    require(member.classes_.dtype.kind in "iu", "a member's classes are not indices")
    tree_checks.check_indices("a member's class", member.classes_, n_classes)


def _check_composition(model: Any) -> None:
    named, classifies = model._fitted_members(), is_classifier(model)
    require(named and [member for _, member in named] == model.estimators_, "its members are wrong")
    require(isinstance(model._is_prefit, bool | np.bool_), "_is_prefit is neither true nor false")
    n_classes = _checked_classes(model.classes_) if classifies else 0
    for _, member in named:
        if classifies and is_classifier(member) and not model._is_prefit:
            _check_knows_indices(member, n_classes)
    if isinstance(model, Stack):
        _check_layers(model, n_classes)
        return
    model._weights(model.named_estimators_)
    model._check_members(named)
    for _, member in named:
        _check_member(member, model.n_features_in_, classifies)
        if classifies and model._is_prefit:
            require({*member.classes_} <= {*model.classes_}, "a member has other classes")


def _check_layers(stack: Any, n_classes: int) -> None:
    require(type(stack._passes_through) is bool, "_passes_through is neither true nor false")
    require(sum(map(len, stack._widths)) == len(stack.estimators_), "its layers are wrong")
    n_features = stack.n_features_in_
    for layer, widths in zip(stack._fitted_layers(), stack._widths, strict=True):
        require(layer, "a layer is empty")
        for (_, member, method, n_aligned, _), width in zip(layer, widths, strict=True):
            _check_member(member, n_features, bool(n_classes) and is_classifier(member))
            is_known = method in ("predict", "predict_proba", "decision_function")
            answers = hasattr(member, method) or type(member) is DummyClassifier
            require(is_known and answers, "stack_method_ is wrong")
            n_scores = 1 if method == "predict" else n_aligned or len(member.classes_)
            check_count("a member's width", width, *[1 if n_scores == 2 else n_scores] * 2)
        n_features = sum(widths) + stack._passes_through * stack.n_features_in_
    _check_member(stack.final_estimator_, n_features, bool(n_classes))
    if n_classes:
        _check_knows_indices(stack.final_estimator_, n_classes)
