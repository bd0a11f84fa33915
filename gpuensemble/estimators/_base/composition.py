"""What voting and stacking share: members of any kinds, known by name."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, TransformerMixin, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuensemble import _sklearn
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import as_float64, to_device_of, to_host
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.schema import labels_of
from gpuensemble.data.targets import places_among
from gpuensemble.data.views import View
from gpuensemble.estimators._base import members
from gpuensemble.estimators._base.estimator import Estimator
from gpuensemble.training.scheduler.plans import Plan, reporting, together
from gpuensemble_kernels.common.compile import Array

Layer = list[tuple[str, Any]]


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str)


def _is_layer(items: Any) -> bool:
    return isinstance(items, tuple | list) and len(items) > 0 and all(map(_is_pair, items))


def is_dropped(member: Any) -> bool:
    return isinstance(member, str) and member == "drop"


def kept(layer: Iterable[tuple[str, Any]]) -> Layer:
    """The members that are not dropped."""
    return [(name, member) for name, member in layer if not is_dropped(member)]


class Composition(MetaEstimatorMixin, TransformerMixin, Estimator):
    """The base of voting and stacking, whose `estimators` is a list of named members."""

    _has_layers: ClassVar[bool] = False
    estimators: Any
    _placement: dict[str, Any]
    _is_prefit: bool  # its members then know the real labels, and not their indices

    def _given_layers(self) -> list[Layer]:
        """`estimators` as layers. Empty if it has the wrong shape, which only `fit` may refuse."""
        given = self.estimators
        if _is_layer(given):
            return [list(given)]
        is_layered = self._has_layers and isinstance(given, list) and all(map(_is_layer, given))
        return list(map(list, given)) if is_layered else []

    def _given_members(self) -> Layer:
        return [(name, member) for layer in self._given_layers() for name, member in layer]

    @property
    def named_estimators(self) -> Bunch:
        """The members as they were given, by name."""
        return Bunch(**dict(self._given_members()))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The estimator's parameters.

        Parameters
        ----------
        $parameters

        Returns
        -------
        params : dict
            The values, by name.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier, VotingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> stump, tree = DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()
        >>> model = VotingClassifier([("stump", stump), ("tree", tree)])
        >>> model.get_params()["stump__max_depth"]
        1
        """
        found = super().get_params(deep)
        for name, member in self._given_members() if deep else ():
            found[name] = member
            if hasattr(member, "get_params") and not isinstance(member, type):
                found.update({f"{name}__{key}": v for key, v in member.get_params().items()})
        return found

    def set_params(self, **params: Any) -> Self:
        """Set parameters of the ensemble or, as `name__parameter`, of its members.

        Parameters
        ----------
        $parameters

        Returns
        -------
        self : estimator
            This estimator.

        Examples
        --------
        >>> from gpuensemble import DecisionTreeClassifier, VotingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> stump, tree = DecisionTreeClassifier(max_depth=1), DecisionTreeClassifier()
        >>> model = VotingClassifier([("stump", stump), ("tree", tree)])
        >>> model.set_params(tree="drop").named_estimators.tree
        'drop'
        """
        self.estimators = params.pop("estimators", self.estimators)
        if replaced := {name: params.pop(name) for name in self.named_estimators if name in params}:
            layers = [
                [(name, replaced.get(name, member)) for name, member in layer]
                for layer in self._given_layers()
            ]
            self.estimators = layers[0] if _is_layer(self.estimators) else layers
        return super().set_params(**params)

    def _checked_layers(self, prefit: bool, of_any_task: bool = False) -> list[Layer]:
        """The members to fit, or if `prefit` to use, without those that are dropped."""
        if not (given := self._given_layers()):
            raise ValueError(
                "Invalid 'estimators' attribute, 'estimators' should be a non-empty list of "
                f"(string, estimator) tuples{', or a list of such lists' * self._has_layers}."
            )
        for name, n_uses in Counter(name for name, _ in self._given_members()).items():
            if n_uses > 1 or "__" in name or name in self.get_params(deep=False):
                raise ValueError(
                    f"The member {name!r} needs another name. Names must be unique, must not "
                    "contain __, and must not conflict with constructor arguments."
                )
        check = partial(self._checked, prefit=prefit, of_any_task=of_any_task)
        layers = [[(name, check(name, member)) for name, member in kept(layer)] for layer in given]
        if not all(layers):
            raise ValueError("All estimators are dropped. At least one is required in each layer.")
        return layers

    def _checked(self, name: str, member: Any, prefit: bool, of_any_task: bool) -> Any:
        if isinstance(member, type) or not hasattr(member, "fit"):
            raise ValueError(f"The member {name!r} must be an estimator or 'drop'; got {member!r}.")
        if not of_any_task and (task := self._task_lacking_in(member)):
            kind = type(member).__name__
            raise ValueError(f"The estimator {kind} should be a {task} ({name!r}).")
        members.check_predicts_targets(member)
        if not prefit:
            return self._with_options(member)
        try:
            check_is_fitted(member)
        except NotFittedError:
            raise NotFittedError(
                f"The member {name!r} is not fitted, and prefit members must be. Cloning, as a "
                "search does, unfits them unless they are wrapped in sklearn's FrozenEstimator."
            ) from None
        return member

    def _task_lacking_in(self, member: Any) -> str | None:
        """This estimator's task, "classifier" or "regressor", if the member's tags name another."""
        task = get_tags(self).estimator_type
        is_other = members.has_tags(member) and get_tags(member).estimator_type != task
        return task if is_other else None

    def _with_options(self, member: Any) -> Any:
        return members.with_options(member, max_bins=self.max_bins, **members.placement_of(self))

    def _joins_batches(self) -> bool:
        return any(members.joins_batches(member) for _, member in kept(self._given_members()))

    def _takes_weights(self) -> bool:
        return all(members.takes_weights(member) for _, member in kept(self._given_members()))

    def _read(self, given: Dataset, prefit: bool, needs_no_y: bool = False) -> Dataset:
        """The members' data, with labels as indices. They judge X, which need not be a table."""
        self.__dict__.pop("n_features_in_", None)
        view = given.view
        header = view.source.like if view.columns is None else view.first_row
        validate_data(self, header, skip_check_array=True)
        self._column_labels, self._has_zone = labels_of(header), {}  # members know their own dates
        self._placement, self._is_prefit = members.placement_of(self), prefit
        data, backend = given.shared(), self._training_backend()
        if data.weights is not None and not prefit and get_config()["enable_metadata_routing"]:
            self._check_all_request_weights()
        if needs_no_y and data.labels.y is None:
            return data
        self._check_outputs(data.labels.columns)
        classes = data.targets(backend, is_classifier(self)).classes
        if classes is None:
            return data.with_labels(data.labels.flat)
        self.classes_ = classes[0]
        return data.with_labels(data.labels.encoded(backend, self.classes_))

    def _rekey_class_weights(self, clones: Layer) -> None:
        """Key the members' `class_weight` by the indices that `_read` puts for the labels."""
        for name, member in clones if is_classifier(self) else ():
            try:
                members.rekey_class_weights(member, self.classes_)
            except ValueError as error:
                raise ValueError(f"In the member {name!r}: {error}") from None

    def _check_all_request_weights(self) -> None:
        for name, member in kept(self._given_members()):
            if not get_routing_for_object(member).consumes("fit", ["sample_weight"]):
                raise ValueError(
                    f"{type(self).__name__} routes no metadata: sample_weight goes to every "
                    f"member, and {name!r} does not request it. Use its set_fit_request."
                )

    def _all_fitted(self, named_plans: list[tuple[str, Plan[Any]]]) -> Plan[list[Any]]:
        with members.progress_bar(type(self).__name__, len(named_plans), self.verbose) as bar:
            plans = (reporting(members.named_in_errors(*pair), bar.update) for pair in named_plans)
            return (yield from together(plans))

    def _keep_members(self, fitted: Layer) -> None:
        self.estimators_ = [member for _, member in fitted]
        dropped = dict.fromkeys(self.named_estimators, "drop")
        self.named_estimators_ = Bunch(**dropped | dict(fitted))

    def _fitted_members(self) -> Layer:
        check_is_fitted(self)
        return kept(self.named_estimators_.items())

    def _first_layer(self) -> Layer:
        return self._fitted_members()

    def _knows_labels(self, member: Any) -> bool:
        return self._is_prefit or isinstance(member, FrozenEstimator)

    def _view_of(self, X: Any) -> View:
        """X as a view, with its column labels checked: other libraries ignore numbers as names."""
        check_is_fitted(self)
        view = View.of(self._framed(X))
        self._check_labels(view, view.source.like)
        return view

    def _answer(self, member: Any, method: str, view: View) -> Any:
        return members.answer(members.following(self, member), method, view)

    def _prediction_of(self, name: str, member: Any, view: View) -> Array:
        """A member's prediction for each row, with a class as its index."""
        predicted = self._answer(member, "predict", view).reshape(view.n_rows)
        if not (is_classifier(self) and self._knows_labels(member)):
            return predicted
        labels, which = np.unique(to_host(predicted), return_inverse=True)
        if (places := places_among(labels, self.classes_)).min() < 0:
            unknown = labels.item(int(places.argmin()))
            raise ValueError(f"The member {name!r} predicts {unknown!r}, which is not in classes_.")
        return to_device_of(view, places[which])

    def _member_predictions(self, backend: Backend, X: Any) -> Iterator[Array]:
        view = self._view_of(X)
        for name, member in self._first_layer():
            predicted = backend.asarray(self._prediction_of(name, member, view))
            yield as_float64(predicted)[None, None]

    def __sklearn_is_fitted__(self) -> bool:
        return "named_estimators_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        first_layer = [member for layer in self._given_layers()[:1] for _, member in layer]
        tags = members.inherit_input_tags(super().__sklearn_tags__(), first_layer)
        is_labels = isinstance(self, ClassifierMixin)
        tags.transformer_tags.preserves_dtype = [] if is_labels else ["float64"]
        return tags

    def _shown_layers(self) -> list[Layer]:
        return self._given_layers()

    def _sk_visual_block_(self) -> _sklearn.VisualBlock:
        blocks = [
            _sklearn.VisualBlock("parallel", list(estimators), names=list(names))
            for names, estimators in (zip(*layer, strict=True) for layer in self._shown_layers())
        ]
        return _sklearn.VisualBlock("serial", blocks, names=[""] * len(blocks), dash_wrapped=False)
