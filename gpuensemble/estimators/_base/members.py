"""Fitting and asking the members of an ensemble: ours as lanes, and any other through joblib."""

import zlib
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter
from tqdm.auto import tqdm

from gpuensemble.core.arrays import is_on_gpu, module_of, to_device_of, to_host
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.targets import places_among
from gpuensemble.data.views import View
from gpuensemble.estimators._base.estimator import Estimator
from gpuensemble.training.class_weights import weights_by_class
from gpuensemble.training.scheduler.plans import Call, Plan, result_of
from gpuensemble_kernels.common.compile import Array

ENGINE_DEFAULTS = {"device": "auto", "max_bins": 255, "n_jobs": None, "categorical_features": None}

#: These give the estimators within them labels of their own, 0 and 1.
_RELABELLING = OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
_GRIDS = "param_grid", "param_distributions"


def is_default(name: str, value: Any) -> bool:
    default = ENGINE_DEFAULTS[name]
    if name == "categorical_features" and isinstance(value, str):
        return value == "from_dtype"  # which says the same as None
    return value is None if default is None else value == default


def is_ours(member: Any) -> bool:
    """Whether its class is ours. A user's subclass is not: its methods expect a real table."""
    return isinstance(member, Estimator) and type(member).__module__.startswith("gpuensemble.")


def joins_batches(member: Any) -> bool:
    return is_ours(member) and member._joins_batches()


def takes_weights(member: Any) -> bool:
    if isinstance(member, Estimator) and not member._takes_weights():
        return False
    return has_fit_parameter(member, "sample_weight")


def has_tags(member: Any) -> bool:
    return hasattr(member, "__sklearn_tags__") and not isinstance(member, type)


def inherit_input_tags(tags: Any, members: list[Any]) -> Any:
    theirs = [get_tags(member).input_tags for member in members if has_tags(member)]
    tags.input_tags.allow_nan = all(input_tags.allow_nan for input_tags in theirs)
    tags.input_tags.sparse = all(input_tags.sparse for input_tags in theirs)
    return tags


def ours_within(estimator: Any) -> list[Estimator]:
    """It and the estimators among its parameters, as far as they are of this package."""
    return [
        inner
        for inner in (estimator, *estimator.get_params().values())
        if isinstance(inner, Estimator)
    ]


def boosters_within(estimator: Any) -> list[Any]:
    is_estimator = hasattr(estimator, "get_params") and not isinstance(estimator, type)
    found = ours_within(estimator) if is_estimator else []
    return [inner for inner in found if hasattr(inner, "_with_offset")]


def check_predicts_targets(model: Any, use: str = "be a member") -> None:
    """Raise if it is, or wraps, a booster whose columns are quantiles and not targets."""
    for booster in boosters_within(model):
        if booster._listed_quantiles():
            raise ValueError(
                f"A {type(booster).__name__} with a list of quantiles cannot {use}. Use one for "
                "each quantile."
            )


def with_options(member: Any, **options: Any) -> Any:
    """A clone, in which our estimators take the engine options that they leave at the default."""
    member = clone(member)
    chosen = {name: value for name, value in options.items() if not is_default(name, value)}
    outermost = [member] if is_ours(member) else ours_within(member)  # ours hand them on
    for inner in outermost if chosen else ():
        for name, value in chosen.items():
            if hasattr(inner, name) and is_default(name, getattr(inner, name)):
                setattr(inner, name, value)
    return member


def placement_of(ensemble: Estimator) -> dict[str, Any]:
    return {"device": ensemble.device, "n_jobs": ensemble.n_jobs}


def following(ensemble: Estimator, member: Any) -> Any:
    """A fitted member that runs where its ensemble now does, unless it chose for itself."""
    if not isinstance(member, Estimator):
        return member
    follower = member._shallow_copy()
    for name, in_fit in ensemble.__dict__.get("_placement", {}).items():
        if is_default(name, getattr(member, name)) or getattr(member, name) == in_fit:
            setattr(follower, name, getattr(ensemble, name))
    return follower


def progress_bar(title: str, n_fits: int, verbose: int) -> tqdm:
    """A progress bar that counts fits, and takes fractions of one."""
    layout = "{l_bar}{bar}| {n:.0f}/{total:.0f} fits [{elapsed}<{remaining}]"
    total = n_fits + 1e-6  # rounding must not carry the fractions' sum past it
    return tqdm(total=total, desc=title, bar_format=layout, disable=not verbose)


def seeded(member: Any, seed: int, only_unset: bool = False) -> Any:
    """Set its `random_state`, and give each estimator within it another."""
    names = [
        name
        for name, value in member.get_params().items()
        if name.rpartition("__")[2] == "random_state" and (value is None or not only_unset)
    ]
    outermost = min(names, key=len, default=None)
    seeds = {name: seed if name == outermost else zlib.crc32(name.encode(), seed) for name in names}
    return member.set_params(**seeds)


def fitting(member: Any, data: Dataset, n_jobs: int | None, **options: Any) -> Plan[Any]:
    """A plan that fits the member and returns it, or a fitted copy."""
    if joins_batches(member):
        return member._fitting(data, **options)
    return result_of(Call(_fitted, partial(_fit_arguments, member, data, options), n_jobs))


def _fit_arguments(member: Any, data: Dataset, options: dict[str, Any]) -> tuple[Any, ...]:
    weights = {} if data.weights is None else {"sample_weight": data.weights}
    return member, data.view.host_X, data.host_y, weights | options


def _fitted(member: Any, X: Any, y: Any, options: dict[str, Any]) -> Any:
    member.fit(X, y, **options)
    return member


def _constant_for(member: Any, data: Dataset) -> DummyClassifier | None:
    """What stands in for a classifier that refuses a draw or a fold with only one class."""
    y = np.asarray(data.host_y)
    y = y if data.weights is None else y[data.weights > 0]
    if not (has_tags(member) and is_classifier(member) and y.ndim == 1 and len(set(y)) == 1):
        return None
    return DummyClassifier().fit(np.zeros((1, 1)), y[:1])


def fitting_to_part(member: Any, data: Dataset, n_jobs: int | None, **options: Any) -> Plan[Any]:
    """`fitting` for a draw or a fold, which may have lost all classes but one."""
    try:
        return (yield from fitting(member, data, n_jobs, **options))
    except ValueError:
        if (constant := _constant_for(member, data)) is None:
            raise
    return constant


def with_offset(model: Any, offset: Any) -> Any:
    """A fitted booster, pipeline or search that adds this offset in every prediction."""
    if offset is None or isinstance(model, DummyClassifier):
        return model
    if isinstance(model, Pipeline):
        model, (name, last) = copy(model), model.steps[-1]
        model.steps = [*model.steps[:-1], (name, with_offset(last, offset))]
        return model
    if hasattr(model, "best_estimator_"):
        model = copy(model)
        model.best_estimator_ = with_offset(model.best_estimator_, offset)
        return model
    if not hasattr(model, "_with_offset"):
        raise TypeError(f"{type(model).__name__} takes no offset; only gradient boosting does.")
    return model._with_offset(offset)


def answer(member: Any, method: str, view: View) -> Any:
    """What the method returns for the view. Numbers are on the view's device."""
    if is_ours(member):
        return getattr(member, method)(view)
    return _on_device_of(view, _answered(member, method, view.host_X))


def _answered(member: Any, method: str, X: Any) -> Any:
    if method == "decision_function" and isinstance(member, DummyClassifier):
        return member.predict_proba(X)
    return getattr(member, method)(X)


def _on_device_of(view: View, output: Any) -> Any:
    if isinstance(output, list) and np.ndim(output[0]) == 2:
        return [_on_device_of(view, part) for part in output]
    output = np.asarray(to_host(output))
    return to_device_of(view, output) if output.dtype.kind in "biuf" else output


def answering_after_fit(
    member: Any,
    data: Dataset,
    method: str,
    view: View,
    n_jobs: int | None,
    view_offset: Any = None,
    **options: Any,
) -> Plan[tuple[Any, Any]]:
    """A member's `classes_`, if any, and its answer. The member itself is not kept."""
    if joins_batches(member):
        member = yield from fitting_to_part(member, data, n_jobs, **options)
        output = answer(with_offset(member, view_offset), method, view)
        return getattr(member, "classes_", None), output

    def arguments() -> tuple[Any, ...]:
        return method, view.host_X, view_offset, *_fit_arguments(member, data, options)

    try:
        classes, output = yield from result_of(Call(_answer_of_fit, arguments, n_jobs))
    except ValueError:
        if (constant := _constant_for(member, data)) is None:
            raise
        return constant.classes_, answer(constant, method, view)
    return classes, _on_device_of(view, output)


def _answer_of_fit(method: str, X_asked: Any, offset: Any, *fit_arguments: Any) -> tuple[Any, Any]:
    member = with_offset(_fitted(*fit_arguments), offset)
    return getattr(member, "classes_", None), _answered(member, method, X_asked)


def in_all_classes(scores: Array, method: str, seen: np.ndarray, classes: np.ndarray) -> Array:
    """Scores for all classes. One never `seen` gets probability 0, or the lowest decision."""
    if len(seen) == len(classes):
        return scores
    if scores.dtype == np.float32 and is_on_gpu(scores):  # CuPy would lose subnormals
        return to_device_of(scores, in_all_classes(to_host(scores), method, seen, classes))
    xp, places = module_of(scores), places_among(seen, classes)
    if scores.ndim == 1:
        scores = xp.stack([-scores, scores], axis=1)
    if scores.shape[1] != len(seen):
        raise ValueError(
            f"A member that saw {len(seen)} of the {len(classes)} classes gives {scores.shape[1]} "
            f"columns in {method}, so they cannot be matched to the classes."
        )
    widened = xp.zeros((len(scores), len(classes)))
    if method == "decision_function":
        if len(classes) == 2:
            return scores[:, 0] * (1.0 if places[0] else -1.0)
        widened += scores.min(axis=1, keepdims=True) - 1
    widened[:, to_device_of(scores, places)] = scores
    return widened


def one_hot(places: Array, n_classes: int) -> Array:
    return (places[:, None] == module_of(places).arange(n_classes)).astype(np.float64)


def named_in_errors(name: str, plan: Plan[Any]) -> Plan[Any]:
    try:
        return (yield from plan)
    except Exception as error:
        error.add_note(f"This happened in the member {name!r}.")
        raise


def rekey_class_weights(member: Any, classes: np.ndarray, learned: Any = None) -> None:
    """Key every `class_weight` in an unfitted member by the labels that it will learn.

    A member's `class_weight` names the user's labels, though the member learns other ones.
    Those are the indices of `classes`, unless `learned` lists others. Each class gets an entry,
    since scikit-learn refuses a partial dict if a draw or a fold lacks a class that it names.
    """
    keys = range(len(classes)) if learned is None else learned

    def rekeyed(name: str, value: Any) -> Any:
        name = name.rpartition("__")[2]
        if name not in ("class_weight", *_GRIDS):
            return value
        if isinstance(value, list | tuple):  # outputs, candidates or grids
            return [rekeyed(name, item) for item in value]
        if not isinstance(value, dict):
            return value
        if name in _GRIDS:
            return {key: rekeyed(key, item) for key, item in value.items()}
        return dict(zip(keys, weights_by_class(value, classes).tolist(), strict=True))

    params = member.get_params()
    within = {"": member} | {f"{name}__": value for name, value in params.items()}
    skipped = tuple(prefix for prefix, item in within.items() if isinstance(item, _RELABELLING))
    for name, value in params.items():
        if not name.startswith(skipped) and (new := rekeyed(name, value)) is not value:
            member.set_params(**{name: new})
