"""Stacking and blending: an estimator learns how to combine the members' predictions."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GroupShuffleSplit
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from gpuensemble import _sklearn
from gpuensemble._sklearn import HasMethods, Interval, StrOptions
from gpuensemble.backends.calls import on_one_gpu, predicting
from gpuensemble.core.arrays import module_of, to_device_of, to_host
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.splits import folds_of, holdout_rows
from gpuensemble.data.views import View
from gpuensemble.estimators._base import layers, members, parameters
from gpuensemble.estimators._base.composition import Composition, Layer
from gpuensemble.estimators._base.estimator import labels_at
from gpuensemble.estimators._base.layers import Folds, StackMember
from gpuensemble.estimators._base.scores import score
from gpuensemble.training.scheduler import run
from gpuensemble.training.scheduler.plans import Plan
from gpuensemble_kernels.common.compile import Array

_SHARED_CONSTRAINTS = parameters.COMPOSITION | {
    "final_estimator": [HasMethods("fit"), None],
    "cv": ["cv_object", StrOptions({"prefit", "oob"})],
    "passthrough": ["boolean"],
    "holdout": [Interval(Real, 0.0, 1.0, closed="neither"), None],
    "random_state": ["random_state"],
}

#: The default final estimators, which model files and exports can hold.
LINEAR = LogisticRegression, RidgeCV


_METHODS = ("predict_proba", "decision_function", "predict")


def _final_has(method: str) -> Callable[["Stack"], bool]:
    return lambda stack: hasattr(stack.__dict__.get("final_estimator_", stack._final()), method)


class Stack(Composition):
    """Training and `transform` of a stack, layer by layer, for either task."""

    _has_layers = True

    # With the members and the final estimator, these are the stored model.
    _widths: list[list[int]]  # for each member of each layer, the columns that it gives
    _passes_through: bool

    def _final(self) -> Any:
        default = LogisticRegression if isinstance(self, ClassifierMixin) else RidgeCV
        return default() if self.final_estimator is None else self.final_estimator

    def _takes_weights(self) -> bool:
        return super()._takes_weights() and members.takes_weights(self._final())

    @on_one_gpu
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Train on X and y. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        $parameters

        Returns
        -------
        self : estimator
            The fitted estimator.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier, StackingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> stump, tree = DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()
        >>> model = StackingClassifier([("stump", stump), ("tree", tree)])
        >>> model.fit(X, y).n_features_in_
        1
        """
        return run(self._fitting(Dataset.given(X, y, sample_weight), groups=groups))

    def _fit(self, given: Dataset, groups: Any = None) -> Plan[None]:
        mode = self.cv if isinstance(self.cv, str) else "folds" if self.holdout is None else "blend"
        if self.holdout is not None and self.cv is not None:
            raise ValueError("holdout and cv are two ways to hold rows out. Pass only one of them.")
        named = self._checked_layers(mode == "prefit", of_any_task=is_classifier(self))
        final, data = self._checked_final(), self._read(given, mode == "prefit")
        unfitted = [] if mode == "prefit" else [pair for layer in named for pair in layer]
        self._rekey_class_weights([*unfitted, ("final_estimator", final)])
        stack = [
            [self._stacked(*pair, self._method_of(*pair)) for pair in layer] for layer in named
        ]
        for member in (member for layer in stack for member in layer if mode == "oob"):
            layers.check_has_out_of_bag(member)
        groups = None if groups is None else _checked_groups(groups, data.view.n_rows)
        data = data.with_groups(groups)
        folds = (
            list(folds_of(self.cv, data, groups, is_classifier(self))) if mode == "folds" else []
        )
        generator, originals = check_random_state(self.random_state), data.view
        self._widths, self._passes_through = [], bool(self.passthrough)
        fitted: Layer = []
        for depth, layer in enumerate(stack):
            if mode == "blend":  # the later layers share the held-out rows equally
                share = 1 - 1 / (len(stack) - depth + 1) if depth else self.holdout
                folds = [_blending_split(data, groups, share, generator)]
            trained, outputs, kept = yield from self._fit_layer(layer, data, mode, folds)
            fitted += zip([member.name for member in layer], trained, strict=True)
            self._widths.append([output.shape[1] for output in outputs])
            if not kept.all():
                rows, folds = np.flatnonzero(kept), layers.folds_among(folds, kept)
                data, originals = data.take(rows), originals.take(rows)
                groups = None if groups is None else groups[rows]
            X = self._next_table(outputs, [member.name for member in layer], depth, originals)
            data = Dataset.given(X, data.y, data.weights).shared().with_groups(data.groups)
        self.final_estimator_ = yield from members.fitting(final, data, self.n_jobs)
        self.stack_method_ = [member.method for layer in stack for member in layer]
        self._keep_members(fitted)

    def _checked_final(self) -> Any:
        if task := self._task_lacking_in(final := self._final()):
            raise ValueError(f"'final_estimator' parameter should be a {task}. Got {final}")
        members.check_predicts_targets(final)
        return self._with_options(final)

    def _method_of(self, name: str, member: Any) -> str:
        wanted = self.__dict__.get("stack_method", "predict")
        for method in _METHODS if wanted == "auto" else [wanted]:
            if hasattr(member, method):
                return method
        raise ValueError(f"Underlying estimator {name} does not implement the method {wanted}.")

    def _stacked(self, name: str, member: Any, method: str) -> StackMember:
        is_aligned = is_classifier(self) and not self._knows_labels(member)
        n_classes = len(self.classes_) if is_aligned else 0
        return StackMember(name, member, method, n_classes, self.n_jobs)

    def _fit_layer(
        self, layer: list[StackMember], data: Dataset, mode: str, folds: Folds
    ) -> Plan[tuple[list[Any], list[Array], np.ndarray]]:
        """The members, their outputs for the rows that train the next layer, and their mask."""
        kept = np.ones(data.view.n_rows, bool)
        if mode == "prefit":
            return [member.estimator for member in layer], self._outputs(layer, data.view), kept
        folds = [(train, test) for train, test in folds if len(train) and len(test)]
        parts = [(data.take(train), data.view.take(test)) for train, test in folds]
        if mode != "oob":
            kept = np.isin(np.arange(len(kept)), np.concatenate([[], *(test for _, test in folds)]))
            _check_some_rows(kept)
        plan_of: dict[str, Callable[[StackMember], Plan[tuple[Any, Array]]]] = {
            "folds": lambda member: layers.out_of_fold(member, data, parts, folds),
            "blend": lambda member: layers.blended(member, *parts[0]),
            "oob": lambda member: layers.out_of_bag(member, data),
        }
        plans = [(member.name, plan_of[mode](member)) for member in layer]
        trained, outputs = map(list, zip(*(yield from self._all_fitted(plans)), strict=True))
        for output in outputs if mode == "oob" else ():
            kept &= to_host(output[:, 0] == output[:, 0])
        _check_some_rows(kept)
        if mode != "blend" and not kept.all():
            outputs = [output[to_device_of(output, np.flatnonzero(kept))] for output in outputs]
        return trained, outputs, kept

    def _outputs(self, layer: list[StackMember], view: View) -> list[Array]:
        outputs = []
        for member in layer:
            output = self._answer(member.estimator, member.method, view)
            if output.dtype.kind not in "biuf":  # labels, from a member that was fitted elsewhere
                output = self._prediction_of(member.name, member.estimator, view)
            outputs.append(member.columns(getattr(member.estimator, "classes_", None), output))
        return outputs

    def _next_table(self, outputs: list[Array], names: list[str], depth: int, X: View) -> Any:
        joined = module_of(outputs[0]).concatenate(outputs, axis=1)
        if not self._passes_through:
            return joined
        features = X.host_X if X.like is None else X.X
        return layers.with_features(joined, partial(self._names_out, names, depth), features)

    def _names_out(self, names: list[str], depth: int) -> list[str]:
        return [
            f"{type(self).__name__.lower()}_{name}{column if width > 1 else ''}"
            for name, width in zip(names, self._widths[depth], strict=True)
            for column in range(width)
        ]

    def _fitted_layers(self) -> list[list[StackMember]]:
        pairs = zip(self._fitted_members(), self.stack_method_, strict=True)
        stacked = (self._stacked(*pair, method) for pair, method in pairs)
        return [[next(stacked) for _ in widths] for widths in self._widths]

    def _first_layer(self) -> Layer:
        return [(member.name, member.estimator) for member in self._fitted_layers()[0]]

    def _transformed(self, X: Any) -> Any:
        originals = view = self._view_of(X)
        for depth, layer in enumerate(self._fitted_layers()):
            names = [member.name for member in layer]
            view = View.of(self._next_table(self._outputs(layer, view), names, depth, originals))
        return view

    @on_one_gpu
    def transform(self, X: Any) -> Any:
        """What the final estimator sees: the last layer's outputs, then with `passthrough` X.

        Parameters
        ----------
        $parameters

        Returns
        -------
        outputs : array with a row for each row of X
            `get_feature_names_out` names its columns.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier, StackingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> stump, tree = DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()
        >>> model = StackingClassifier([("stump", stump), ("tree", tree)]).fit(X, y)
        >>> model.transform([[0], [9]]).tolist()
        [[0.0, 0.0], [1.0, 1.0]]
        """
        return self._transformed(X).X

    def _final_answer(self, method: str, X: Any) -> Any:
        view = self._transformed(X)
        return self._answer(self.final_estimator_, method, view)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns of `transform`.

        Parameters
        ----------
        $parameters

        Returns
        -------
        names : ndarray of str
            Made from the names of the ensemble's class and of its members.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier, StackingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> stump, tree = DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()
        >>> model = StackingClassifier([("stump", stump), ("tree", tree)]).fit(X, y)
        >>> model.get_feature_names_out().tolist()
        ['stackingclassifier_stump', 'stackingclassifier_tree']
        """
        names = self._names_out([member.name for member in self._fitted_layers()[-1]], -1)
        features = _sklearn.check_feature_names_in(
            self, input_features, generate_names=self._passes_through
        )
        return np.array([*names, *(features if self._passes_through else ())], object)

    def _shown_layers(self) -> list[Layer]:
        return [*self._given_layers(), [("final_estimator", self._final())]]


def _checked_groups(groups: Any, n_rows: int) -> np.ndarray:
    groups = np.asarray(to_host(groups))
    if groups.shape != (n_rows,):
        raise ValueError(f"groups has shape {groups.shape}, but X has {n_rows} rows.")
    return groups


def _blending_split(
    data: Dataset, groups: np.ndarray | None, share: float, generator: Any
) -> tuple[np.ndarray, np.ndarray]:
    if groups is not None:
        splitter = GroupShuffleSplit(1, test_size=share, random_state=generator)
        return next(splitter.split(groups, groups=groups))
    train, test = holdout_rows(data.view.n_rows, share, np.asarray(data.host_y), generator)
    return np.sort(train), np.sort(test)


def _check_some_rows(kept: np.ndarray) -> None:
    if not kept.any():
        raise ValueError(
            "No row was held out from every member of a layer, so nothing is left to train the "
            "next one. Use more splits, more trees or fewer layers."
        )


class StackingClassifier(ClassifierMixin, Stack):
    """Stacking for classification: a final estimator learns to combine the members' predictions.

    Members from this package share one binned table, and all their folds are trained together.

    It can replace `sklearn.ensemble.StackingClassifier`.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $estimators_ $named_estimators_ $final_estimator_ $stack_method_
    $classes_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import DecisionTreeClassifier, StackingClassifier
    >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
    >>> stump, tree = DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()
    >>> model = StackingClassifier([("stump", stump), ("tree", tree)]).fit(X, y)
    >>> model.predict([[0], [9]]).tolist()
    [0, 1]
    """

    score = score
    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS | {
        "stack_method": [StrOptions({"auto", "predict_proba", "decision_function", "predict"})]
    }

    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        *,
        cv: Any = None,
        stack_method: str = "auto",
        n_jobs: int | None = None,
        passthrough: bool = False,
        verbose: int = 0,
        holdout: float | None = None,
        random_state: Any = None,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())

    def _final_scores(self, method: str, X: Any) -> Array:
        scores, codes = self._final_answer(method, X), np.arange(len(self.classes_))
        seen = np.asarray(getattr(self.final_estimator_, "classes_", codes))
        return members.in_all_classes(scores, method, seen, codes)

    @available_if(_final_has("predict"))
    @predicting
    def predict(self, X: Any) -> Any:
        """The final estimator's class.

        Parameters
        ----------
        $parameters

        Returns
        -------
        y : array of shape (n_samples,)
            The predictions. Numbers are on the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier, StackingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> stump, tree = DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()
        >>> model = StackingClassifier([("stump", stump), ("tree", tree)]).fit(X, y)
        >>> model.predict([[0], [9]]).tolist()
        [0, 1]
        """
        places = self._final_answer("predict", X).astype(np.int64, copy=False)
        return labels_at(self.classes_, places)

    @available_if(_final_has("predict_proba"))
    @predicting
    def predict_proba(self, X: Any) -> Any:
        """The final estimator's probabilities, in the order of `classes_`.

        Parameters
        ----------
        $parameters

        Returns
        -------
        probabilities : array of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier, StackingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> stump, tree = DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()
        >>> model = StackingClassifier([("stump", stump), ("tree", tree)]).fit(X, y)
        >>> model.predict_proba([[0], [9]]).round().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        return self._final_scores("predict_proba", X)

    @available_if(_final_has("decision_function"))
    @predicting
    def decision_function(self, X: Any) -> Any:
        """The final estimator's decision function.

        Parameters
        ----------
        $parameters

        Returns
        -------
        scores : array of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one score for each row, which is positive for the second class.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier, StackingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> stump, tree = DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()
        >>> model = StackingClassifier([("stump", stump), ("tree", tree)]).fit(X, y)
        >>> (model.decision_function([[0], [9]]) > 0).tolist()
        [False, True]
        """
        return self._final_scores("decision_function", X)


class StackingRegressor(RegressorMixin, Stack):
    """Stacking for regression: a final estimator learns to combine the members' predictions.

    Members from this package share one binned table, and all their folds are trained together.

    It can replace `sklearn.ensemble.StackingRegressor`.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $estimators_ $named_estimators_ $final_estimator_ $stack_method_
    $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import DecisionTreeRegressor, StackingRegressor
    >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
    >>> stump, tree = DecisionTreeRegressor(max_depth=1), DecisionTreeRegressor()
    >>> model = StackingRegressor([("stump", stump), ("tree", tree)]).fit(X, y)
    >>> model.predict([[0], [9]]).round().tolist()
    [1.0, 5.0]
    """

    score = score
    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS

    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        *,
        cv: Any = None,
        n_jobs: int | None = None,
        passthrough: bool = False,
        verbose: int = 0,
        holdout: float | None = None,
        random_state: Any = None,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())

    @available_if(_final_has("predict"))
    @predicting
    def predict(self, X: Any, **predict_params: Any) -> Any:
        """The final estimator's prediction. It is passed `predict_params`, such as `return_std`.

        Parameters
        ----------
        $parameters

        Returns
        -------
        y : array of shape (n_samples,)
            The predictions. Numbers are on the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeRegressor, StackingRegressor
        >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
        >>> stump, tree = DecisionTreeRegressor(max_depth=1), DecisionTreeRegressor()
        >>> model = StackingRegressor([("stump", stump), ("tree", tree)]).fit(X, y)
        >>> model.predict([[0], [9]]).round().tolist()
        [1.0, 5.0]
        """
        if not predict_params:
            return self._final_answer("predict", X)
        table = self._transformed(X).host_X
        return self.final_estimator_.predict(table, **predict_params)
