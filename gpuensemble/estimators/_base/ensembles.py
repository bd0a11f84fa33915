"""Functions for forests, bagging and boosting: warm starts, members, and `estimator`.

A fitted ensemble has `_model` if its members are trees on the engine, and else `_members`.
"""

from collections.abc import Iterator, Sized
from typing import Any

import numpy as np
import sklearn.tree
from sklearn.base import ClassifierMixin, clone, is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from gpuensemble.core.forest import Forest
from gpuensemble.core.model import FittedTrees
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.views import names_apart
from gpuensemble.estimators._base import members
from gpuensemble.estimators._base.estimator import Estimator
from gpuensemble.estimators._base.fitted_attributes import count_channels
from gpuensemble.estimators._base.trees import TreeEstimator
from gpuensemble.training.training_set import TrainingSet

_MEMBER_ATTRIBUTES = (
    *("n_features_in_", "feature_names_in_", "_column_labels", "_has_zone"),
    *("n_outputs_", "classes_", "n_classes_"),
)


def earlier_model(model: Any) -> FittedTrees | None:
    """The trees that a warm start adds to, or None."""
    if not (model.warm_start and model.__sklearn_is_fitted__()):
        return None
    name = "max_iter" if "max_iter" in vars(model) else "n_estimators"
    if getattr(model, name) < len(model):
        raise ValueError(
            f"{name}={getattr(model, name)} must be larger or equal to "
            f"len(estimators_)={len(model)} when warm_start=True."
        )
    return vars(model).get("_model")


def continued_set(model: Any, given: Dataset, earlier: FittedTrees | None) -> TrainingSet:
    """The input, in bins that extend the earlier model's if there is one."""
    if earlier is None:
        return model._training_set(given)
    outputs = outputs_of(model)
    data = model._training_set(given, earlier.bins)
    check_outputs_are(model, outputs)
    return data


def check_outputs_are(model: Any, earlier: list[Any]) -> None:
    if outputs_of(model) != earlier:
        raise ValueError("With warm_start=True, y must keep the first fit's outputs and classes.")


def outputs_of(model: Any) -> list[Any]:
    """The number of outputs and the classes, which a warm start must keep."""
    classes = vars(model).get("classes_", [])
    return [model.n_outputs_, *(np.asarray(labels).tolist() for labels in classes)]


def progress_bar(model: Any, total: int, unit: str) -> tqdm:
    return tqdm(total=total, desc=type(model).__name__, unit=unit, disable=not model.verbose)


def fitted_tree(
    model: Any, blank: TreeEstimator, tree: Forest, seed: int, columns: np.ndarray | None = None
) -> TreeEstimator:
    """A copy of the unfitted tree `blank`, fitted with one of the model's trees on some columns."""
    member = blank._shallow_copy()
    member.__dict__.update({n: v for n, v in vars(model).items() if n in _MEMBER_ATTRIBUTES})
    member.random_state = seed
    bins = model._model.bins
    if not (columns is None or np.array_equal(columns, np.arange(model.n_features_in_))):
        tree, bins = tree.on_columns(columns, bins), bins.of(columns)
        member.n_features_in_ = len(columns)
        if len(names := member.__dict__.pop("feature_names_in_", ())):
            member.feature_names_in_ = np.array(names_apart(names[columns].tolist()), object)
        listed, labels, zones = columns.tolist(), model._column_labels, model._has_zone
        distinct = len(set(listed)) == len(listed)
        member._column_labels = [labels[j] for j in listed] if labels and distinct else None
        member._has_zone = {place: zones[j] for place, j in enumerate(listed) if j in zones}
    member._model = FittedTrees(tree, bins, model._model.max_features)
    return member


def has_trees(model: Any) -> bool:
    """Whether the fitted members are trees in `_model`, and not estimators in `_members`."""
    check_is_fitted(model)
    if "_model" in vars(model):
        model._fitted_forest()  # checks the public attributes
        return True
    count_channels(model)
    return False


def grows_trees(model: Any) -> bool:
    """Whether the engine can grow `estimator`."""
    if type(model.estimator) in _sklearn_trees(model):
        return model.estimator.criterion != "absolute_error"
    is_tree = members.is_ours(model.estimator) and isinstance(model.estimator, model._tree_class)
    return is_tree or model.estimator is None


def base_tree(model: Any) -> TreeEstimator:
    """`estimator` as a checked, unfitted tree of this package, with the engine's options."""
    if model.estimator is None:
        tree = model._tree_class(max_depth=model._default_depth)
    else:
        tree = clone(model._tree_class(**model.estimator.get_params()))
    tree._refuse_by_name()
    tree._validate_params()
    return tree.set_params(**{name: model._engine_option(name) for name in members.ENGINE_DEFAULTS})


def base_estimator(model: Any) -> Any:
    """A checked clone of an `estimator` that is no tree, with the engine's options."""
    is_unfit = is_regressor if is_classifier(model) else is_classifier
    if members.has_tags(model.estimator) and is_unfit(model.estimator):
        name = type(model.estimator).__name__
        raise ValueError(f"{name} cannot be the estimator of {type(model).__name__}.")
    members.check_predicts_targets(model.estimator)
    options = {name: getattr(model, name) for name in members.ENGINE_DEFAULTS}
    member = members.with_options(model.estimator, **options)
    for name in ("max_bins", "categorical_features"):
        is_heeded = isinstance(member, Estimator) and hasattr(member, name)
        if not is_heeded and not members.is_default(name, options[name]):
            raise ValueError(f"{name} cannot apply to {member!r}, which reads X itself.")
    return member


def engine_option(model: Any, name: str) -> Any:
    """An option such as `device`. One left at its default is taken from `estimator`."""
    value = getattr(model, name)
    if members.is_default(name, value) and isinstance(model.estimator, Estimator):
        return getattr(model.estimator, name, value)
    return value


def count_members(model: Any) -> int:
    return len(model._model.forest if has_trees(model) else model._members)


def _sklearn_trees(model: Any) -> tuple[type, ...]:
    if isinstance(model, ClassifierMixin):
        return sklearn.tree.DecisionTreeClassifier, sklearn.tree.ExtraTreeClassifier
    return sklearn.tree.DecisionTreeRegressor, sklearn.tree.ExtraTreeRegressor


def with_input_tags(model: Any, tags: Any) -> Any:
    """The tags, with missing values and sparse input allowed as far as `estimator` takes them."""
    is_tree = type(model.estimator) in _sklearn_trees(model)
    return tags if is_tree else members.inherit_input_tags(tags, [model.estimator])


def member_at(model: Any, index: Any) -> Any:
    return model.estimators_[index]


def iter_members(model: Any) -> Iterator[Any]:
    return iter(model.estimators_)


def fitted_members(model: Any) -> Any:
    """The fitted members. Trees share the ensemble's memory, and are made when first asked for."""
    if not has_trees(model):
        return tuple(model._members)
    forest, key = model._model.forest, ("members", model.device, model.n_jobs)
    if key not in forest.derived:
        forest.derived[key] = model._tree_members(forest)
    return forest.derived[key]


def is_ensemble(model: Any) -> bool:
    """Whether it is a forest, or a bagging or boosting estimator, of ours that predicts y."""
    return isinstance(model, TreeEstimator) and isinstance(model, Sized) and predicts_y(model)


def predicts_y(model: Any) -> bool:
    return is_classifier(model) or is_regressor(model)
