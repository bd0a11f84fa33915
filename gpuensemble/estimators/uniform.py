"""Ensembles of copies of one `estimator`: trees on the engine, or else any estimators."""

from typing import Any, ClassVar

from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from gpuensemble.estimators.base import TreeEstimator
from gpuensemble.estimators.ensemble import Ensemble
from gpuensemble.estimators.estimator import Estimator
from gpuensemble.estimators.fitted_attributes import count_channels
from gpuensemble.estimators.members import (
    ENGINE_DEFAULTS,
    has_tags,
    inherit_input_tags,
    is_default,
    with_options,
)


class UniformEnsemble(Ensemble):
    _tree_class: ClassVar[type[TreeEstimator]]
    _foreign_trees: ClassVar[tuple[type, ...]]
    _default_depth: ClassVar[int | None]

    # A fitted estimator has `_model` if its members are trees on the engine, and else `_members`.
    _members: list[Any]

    def _engine_option(self, name: str) -> Any:
        """One left at its default is taken from `estimator`, if that is one of ours."""
        own = getattr(self, name)
        if is_default(name, own) and isinstance(self.estimator, Estimator):
            return getattr(self.estimator, name, own)
        return own

    def _has_tree_members(self) -> bool:
        """Whether the engine can grow `estimator`."""
        if type(self.estimator) in self._foreign_trees:
            return self.estimator.criterion != "absolute_error"
        return self.estimator is None or type(self.estimator) is self._tree_class

    def _as_own_tree(self) -> TreeEstimator:
        if self.estimator is None:
            tree = self._tree_class(max_depth=self._default_depth)
        else:
            tree = clone(self._tree_class(**self.estimator.get_params()))
        tree._refuse_by_name()
        tree._validate_params()
        return tree.set_params(**{name: self._engine_option(name) for name in ENGINE_DEFAULTS})

    def _as_other_member(self) -> Any:
        """One of ours takes the engine options that it leaves at their defaults."""
        is_unfit = is_regressor if is_classifier(self) else is_classifier
        if has_tags(self.estimator) and is_unfit(self.estimator):
            name = type(self.estimator).__name__
            raise ValueError(f"{name} cannot be the estimator of {type(self).__name__}.")
        member = with_options(self.estimator, **{n: getattr(self, n) for n in ENGINE_DEFAULTS})
        for name in ("max_bins", "categorical_features"):
            is_heeded = isinstance(member, Estimator) and hasattr(member, name)
            if not is_heeded and not is_default(name, getattr(self, name)):
                raise ValueError(f"{name} cannot apply to {member!r}, which reads X itself.")
        return member

    def _has_trees(self) -> bool:
        check_is_fitted(self)
        if "_model" in self.__dict__:
            self._fitted_forest()  # checks the public attributes
            return True
        count_channels(self)
        return False

    def __len__(self) -> int:
        return len(self._model.forest if self._has_trees() else self._members)

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        is_tree = type(self.estimator) in self._foreign_trees
        return tags if is_tree else inherit_input_tags(tags, [self.estimator])
