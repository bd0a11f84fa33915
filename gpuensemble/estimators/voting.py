"""Voting and averaging over members of any kinds."""

from collections.abc import Iterator
from numbers import Number
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.preprocessing import LabelEncoder
from sklearn.utils.metaestimators import available_if

from gpuensemble import _sklearn
from gpuensemble._sklearn import StrOptions
from gpuensemble.backends.calls import on_one_gpu, predicting
from gpuensemble.core.arrays import as_float64, module_of, of_one_type, to_host
from gpuensemble.data.dataset import Dataset
from gpuensemble.estimators._base import members, parameters
from gpuensemble.estimators._base.composition import Composition, Layer, is_dropped
from gpuensemble.estimators._base.estimator import labels_at
from gpuensemble.estimators._base.scores import score
from gpuensemble.training.scheduler.plans import Plan
from gpuensemble_kernels.common.compile import Array

_SHARED_CONSTRAINTS = parameters.COMPOSITION | {
    "weights": ["array-like", None],
    "prefit": ["boolean"],
}
_RULES = ("hard", "soft", "majority")
MAJORITY = 0.5 + 1e-12  # of the weight: 0.1 + 0.2 is no majority against 0.3


class _Voting(Composition):
    """Training and weights of a vote or an average."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train every member on X and y. With `prefit`, none is trained and y may be left out.

        Parameters
        ----------
        $parameters

        Returns
        -------
        self : estimator
            The fitted estimator.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier, VotingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> stump, tree = DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()
        >>> model = VotingClassifier([("stump", stump), ("tree", tree)])
        >>> model.fit(X, y).n_features_in_
        1
        """
        return super().fit(X, y, sample_weight)

    def _check_members(self, layer: Layer) -> None:
        self._weights(dict(self._given_members()))

    def _fit(self, given: Dataset) -> Plan[None]:
        (layer,) = self._checked_layers(self.prefit)
        self._check_members(layer)
        self.__dict__.pop("classes_", None)
        data = self._read(given, self.prefit, needs_no_y=self.prefit)
        if not self.prefit:
            self._rekey_class_weights(layer)
            plans = [(name, members.fitting(member, data, self.n_jobs)) for name, member in layer]
            layer = list(zip(dict(layer), (yield from self._all_fitted(plans)), strict=True))
        self._keep_members(layer)

    def _weights(self, named: dict[str, Any]) -> list[float]:
        """The checked weights of the members that are not dropped."""
        weights = np.ones(len(named)) if self.weights is None else to_host(self.weights)
        try:
            weights = np.asarray(weights, np.float64)
        except (TypeError, ValueError):
            raise ValueError(f"weights must be numbers; got {self.weights!r}.") from None
        if weights.shape != (len(named),):
            raise ValueError(
                f"Number of `estimators` and weights must be equal; got {weights.size} weights, "
                f"{len(named)} estimators"
            )
        kept = weights[[not is_dropped(member) for member in named.values()]]
        if not (sum(map(abs, kept.tolist())) < np.inf and kept.sum() > 0):
            raise ValueError(f"weights must be finite, with a sum above zero; got {self.weights}.")
        return kept.tolist()

    def _weighted_sum(self, outputs: Iterator[Array]) -> tuple[Array, float]:
        """The weighted sum of the members' outputs, and the sum of the weights."""
        weights = self._weights(self.named_estimators_)
        pairs = zip(outputs, weights, strict=True)
        return sum(as_float64(output) * w for output, w in pairs), np.sum(weights)

    def _predictions(self, X: Any) -> Iterator[Array]:
        view = self._view_of(X)
        return (self._prediction_of(*pair, view) for pair in self._fitted_members())

    def _prediction_table(self, X: Any) -> Array:
        columns = of_one_type(list(self._predictions(X)))
        return module_of(columns[0]).stack(columns, axis=1)

    def _names_out(self, input_features: Any, suffixes: Any) -> np.ndarray:
        names, kind = dict(self._fitted_members()), type(self).__name__.lower()
        _sklearn.check_feature_names_in(self, input_features, generate_names=False)
        return np.array([f"{kind}_{name}{suffix}" for name in names for suffix in suffixes], object)


class VotingClassifier(ClassifierMixin, _Voting):
    """A vote of any classifiers.

    Members from this package share one binned table, and are trained together.

    It can replace `sklearn.ensemble.VotingClassifier`.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $estimators_ $named_estimators_
    $classes_ $le_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import DecisionTreeClassifier, VotingClassifier
    >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
    >>> stump, tree = DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()
    >>> model = VotingClassifier([("stump", stump), ("tree", tree)]).fit(X, y)
    >>> model.predict([[0], [9]]).tolist()
    [0, 1]
    """

    score = score
    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS | {
        "voting": [StrOptions(set(_RULES))],
        "flatten_transform": ["boolean"],
        "reject_label": [str, Number, "boolean", None],
    }

    def __init__(
        self,
        estimators: Any,
        *,
        voting: str = "hard",
        weights: Any = None,
        n_jobs: int | None = None,
        flatten_transform: bool = True,
        verbose: int = False,
        reject_label: Any = None,
        prefit: bool = False,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())

    def _check_members(self, layer: Layer) -> None:
        super()._check_members(layer)
        if self.voting == "soft":
            _require_probabilities(layer)

    def _fitted_members(self) -> Layer:
        """The members, after a check of `voting`, which may have been set since the fit."""
        layer = super()._fitted_members()
        if not (isinstance(self.voting, str) and self.voting in _RULES):
            raise ValueError(f"voting must be 'hard', 'soft' or 'majority'; got {self.voting!r}.")
        return layer

    def _keep_members(self, fitted: Layer) -> None:
        known = [member.classes_ for _, member in fitted if self._knows_labels(member)]
        known += [self.classes_] if "classes_" in self.__dict__ else []
        if len({isinstance(np.asarray(labels).item(0), str) for labels in known}) > 1:
            raise ValueError(f"The members and y have labels of different kinds: {known}.")
        if self.prefit:
            self.classes_ = np.unique(np.concatenate(known))
        for name, member in fitted:
            if self._knows_labels(member) and (extra := {*member.classes_} - {*self.classes_}):
                raise ValueError(f"The member {name!r} has the class {extra.pop()}, unlike y.")
        if self.voting == "majority":
            self._with_reject_label()
        super()._keep_members(fitted)

    @property
    def le_(self) -> LabelEncoder:
        """Turns labels into the indices that members which were fitted here predict."""
        self._fitted_members()
        return LabelEncoder().fit(self.classes_)

    def _with_reject_label(self) -> np.ndarray:
        classes, reject = self.classes_, np.array([self.reject_label])
        if self.reject_label in classes.tolist():
            raise ValueError(f"reject_label={self.reject_label!r} is one of the classes.")
        kinds = {classes.dtype.kind, reject.dtype.kind}
        if kinds <= set("iuf") or len(kinds) == 1:
            return np.concatenate([classes, reject])
        return np.array([*classes.tolist(), self.reject_label], object)

    def _probabilities(self, X: Any) -> Iterator[Array]:
        view, layer = self._view_of(X), self._fitted_members()
        _require_probabilities(layer)
        for _, member in layer:
            scores = self._answer(member, "predict_proba", view)
            if self._knows_labels(member):
                seen = np.asarray(member.classes_)
                scores = members.in_all_classes(scores, "predict_proba", seen, self.classes_)
            yield scores

    @available_if(lambda self: self.voting == "soft")
    @predicting
    def predict_proba(self, X: Any) -> Any:
        """The weighted mean of the members' probabilities. Only for voting="soft".

        Parameters
        ----------
        $parameters

        Returns
        -------
        probabilities : array of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier, VotingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> stump, tree = DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()
        >>> model = VotingClassifier([("stump", stump), ("tree", tree)], voting="soft").fit(X, y)
        >>> model.predict_proba([[0], [9]]).round().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        self._fitted_members()
        total, weight = self._weighted_sum(self._probabilities(X))
        return total / weight

    @predicting
    def predict(self, X: Any) -> Any:
        """The class that wins the vote; a tie goes to the first in `classes_`.

        Parameters
        ----------
        $parameters

        Returns
        -------
        y : array of shape (n_samples,)
            The predictions. Numbers are on the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier, VotingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> stump, tree = DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()
        >>> model = VotingClassifier([("stump", stump), ("tree", tree)]).fit(X, y)
        >>> model.predict([[0], [9]]).tolist()
        [0, 1]
        """
        if self.voting == "soft":
            winners = self.predict_proba(X).argmax(axis=1)
            return labels_at(self.classes_, winners)
        predictions, n_classes = self._predictions(X), len(self.classes_)
        tallies, weight = self._weighted_sum(members.one_hot(p, n_classes) for p in predictions)
        if self.voting != "majority":
            return labels_at(self.classes_, tallies.argmax(axis=1))
        has_majority = tallies.max(axis=1) > weight * MAJORITY
        winners = module_of(tallies).where(has_majority, tallies.argmax(axis=1), n_classes)
        return labels_at(self._with_reject_label(), winners)

    @on_one_gpu
    def transform(self, X: Any) -> Any:
        """Each member's class index, or for voting="soft" its probabilities.

        Parameters
        ----------
        $parameters

        Returns
        -------
        outputs : array of shape (n_samples, n_members) or (n_samples, n_members * n_classes)
            Or (n_members, n_samples, n_classes), with voting="soft" and flatten_transform=False.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier, VotingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> stump, tree = DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()
        >>> model = VotingClassifier([("stump", stump), ("tree", tree)]).fit(X, y)
        >>> model.transform([[0], [9]]).tolist()
        [[0, 0], [1, 1]]
        """
        if self.voting != "soft":
            return self._prediction_table(X)
        parts = of_one_type(list(self._probabilities(X)))
        xp = module_of(parts[0])
        return xp.concatenate(parts, axis=1) if self.flatten_transform else xp.stack(parts)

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
        >>> from gpuensemble import DecisionTreeClassifier, VotingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> stump, tree = DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()
        >>> model = VotingClassifier([("stump", stump), ("tree", tree)]).fit(X, y)
        >>> model.get_feature_names_out().tolist()
        ['votingclassifier_stump', 'votingclassifier_tree']
        """
        self._fitted_members()
        if self.voting == "soft" and not self.flatten_transform:
            raise ValueError(
                "get_feature_names_out is not supported when `voting='soft'` and "
                "`flatten_transform=False`"
            )
        suffixes = range(len(self.classes_)) if self.voting == "soft" else [""]
        return self._names_out(input_features, suffixes)


def _require_probabilities(layer: Layer) -> None:
    for name, member in layer:
        if not hasattr(member, "predict_proba"):
            raise ValueError(
                f"voting='soft' needs probabilities, and the member {name!r} "
                f"({type(member).__name__}) has no predict_proba. Use voting='hard', or wrap it in "
                "CalibratedClassifierCV."
            )


class VotingRegressor(RegressorMixin, _Voting):
    """The simple or weighted average of any regressors.

    Members from this package share one binned table, and are trained together.

    It can replace `sklearn.ensemble.VotingRegressor`.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $estimators_ $named_estimators_
    $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import DecisionTreeRegressor, VotingRegressor
    >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
    >>> stump, tree = DecisionTreeRegressor(max_depth=1), DecisionTreeRegressor()
    >>> model = VotingRegressor([("stump", stump), ("tree", tree)]).fit(X, y)
    >>> model.predict([[0], [9]]).round().tolist()
    [1.0, 5.0]
    """

    score = score
    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS

    def __init__(
        self,
        estimators: Any,
        *,
        weights: Any = None,
        n_jobs: int | None = None,
        verbose: int = False,
        prefit: bool = False,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())

    @predicting
    def predict(self, X: Any) -> Any:
        """The weighted mean of the members' predictions.

        Parameters
        ----------
        $parameters

        Returns
        -------
        y : array of shape (n_samples,)
            The predictions. Numbers are on the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeRegressor, VotingRegressor
        >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
        >>> stump, tree = DecisionTreeRegressor(max_depth=1), DecisionTreeRegressor()
        >>> model = VotingRegressor([("stump", stump), ("tree", tree)]).fit(X, y)
        >>> model.predict([[0], [9]]).round().tolist()
        [1.0, 5.0]
        """
        total, weight = self._weighted_sum(self._predictions(X))
        return total / weight

    @on_one_gpu
    def transform(self, X: Any) -> Any:
        """Each member's prediction, of shape (n_samples, n_members).

        Parameters
        ----------
        $parameters

        Returns
        -------
        outputs : array with a row for each row of X
            `get_feature_names_out` names its columns.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeRegressor, VotingRegressor
        >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
        >>> stump, tree = DecisionTreeRegressor(max_depth=1), DecisionTreeRegressor()
        >>> model = VotingRegressor([("stump", stump), ("tree", tree)]).fit(X, y)
        >>> model.transform([[0], [9]]).tolist()
        [[1.0, 1.0], [5.0, 5.0]]
        """
        return self._prediction_table(X)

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
        >>> from gpuensemble import DecisionTreeRegressor, VotingRegressor
        >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
        >>> stump, tree = DecisionTreeRegressor(max_depth=1), DecisionTreeRegressor()
        >>> model = VotingRegressor([("stump", stump), ("tree", tree)]).fit(X, y)
        >>> model.get_feature_names_out().tolist()
        ['votingregressor_stump', 'votingregressor_tree']
        """
        return self._names_out(input_features, [""])
