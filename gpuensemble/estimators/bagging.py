"""Bagging and pasting: copies of one estimator, each on a draw of the rows and the features."""

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpuensemble.backends.calls import predicting
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import as_float64, to_device_of, to_host
from gpuensemble.core.collective import LOCAL
from gpuensemble.core.forest import Forest
from gpuensemble.core.model import FittedTrees
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.targets import Targets, rows_that_count
from gpuensemble.data.views import View
from gpuensemble.estimators._base import ensembles, members, out_of_bag, parameters
from gpuensemble.estimators._base.fitted_attributes import edited
from gpuensemble.estimators._base.trees import TreeClassifier, TreeEstimator, TreeRegressor
from gpuensemble.estimators.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from gpuensemble.estimators.storage.state import draws_to_plain
from gpuensemble.training.fixed_point import fixed_weights
from gpuensemble.training.forest.prepared_lane import count_draws, sampler_of
from gpuensemble.training.forest.train import ForestLane
from gpuensemble.training.sampling import Sampler, draw_subspaces, member_seeds
from gpuensemble.training.scheduler.plans import Plan, most_open_plans, reporting, together
from gpuensemble_kernels.common.compile import Array

_SHARED_CONSTRAINTS = parameters.ENGINE | parameters.ENSEMBLE | parameters.BAGGING


class Bagging(TreeEstimator):
    """Training and members of bagging.

    Each task adds `_channels_of`: a member's float64 [row, channel], which the ensemble averages.
    """

    _default_depth = None
    _engine_option = ensembles.engine_option
    _fitted_trees = out_of_bag.voting_trees
    _out_of_bag_channels = out_of_bag.mean_predictions
    estimators_samples_ = property(out_of_bag.drawn_rows)
    estimators_ = property(ensembles.fitted_members)
    __len__ = ensembles.count_members
    __getitem__ = ensembles.member_at
    __iter__ = ensembles.iter_members

    estimators_features_: list[np.ndarray]

    # The stored model, unless the members are trees in `_model`.
    _members: list[Any]
    _draws: list[dict[str, Any]]
    _placement: dict[str, Any]

    def _joins_batches(self) -> bool:
        return ensembles.grows_trees(self) or members.joins_batches(self.estimator)

    def _leaves_rows_out(self) -> bool:
        takes_all = self.max_samples == 1 and not isinstance(self.max_samples, Integral)
        return bool(self.bootstrap) or not (self.max_samples is None or takes_all)

    def _fit(self, given: Dataset) -> Plan[None]:
        if self.oob_score and not self._leaves_rows_out():
            raise ValueError(
                "Out of bag estimation (oob_score) needs bootstrap=True, or a max_samples that "
                "leaves some rows out."
            )
        grows_trees = ensembles.grows_trees(self)
        member = ensembles.base_tree(self) if grows_trees else ensembles.base_estimator(self)
        continues = self.warm_start and self.__sklearn_is_fitted__()
        earlier = ensembles.earlier_model(self)
        if not continues:
            self.__dict__.pop("_model", None)
            self._members, self._draws, self.estimators_features_ = [], [], []
        first, seed = len(self.estimators_features_), parameters.seed_of(self.random_state)
        # Otherwise the rows of each tree have weights of their own, and each is a lane.
        is_one_lane = grows_trees and member.__dict__.get("class_weight") is None
        is_one_lane &= bool(self.bootstrap or given.weights is None) and bool(earlier or not first)
        if is_one_lane:
            targets = yield from self._add_one_lane(member, given, seed, earlier)
        else:
            targets = yield from self._add_members(member, given, seed, continues)
        self.estimator_ = member
        out_of_bag.set_score(self, given.view, targets)

    def _n_draws(self, n_rows: int, total_weight: float) -> int:
        n_draws = count_draws(self.max_samples, n_rows, total_weight if self.bootstrap else n_rows)
        if not self.bootstrap and n_draws > n_rows:
            raise ValueError(
                f"max_samples={n_draws} must be <= n_samples={n_rows} to sample without "
                "replacement."
            )
        return n_draws

    def _draw_features(self, seeds: np.ndarray, view: View) -> np.ndarray | None:
        """Keep the next members' features. Returns them, or None if each has all."""
        n_features, wanted = self.n_features_in_, self.max_features
        n_drawn = int(wanted) if isinstance(wanted, Integral) else max(1, int(wanted * n_features))
        if n_drawn > n_features:
            raise ValueError(f"max_features must be <= n_features; got {wanted} of {n_features}.")
        if n_drawn == n_features and not self.bootstrap_features:
            shared = [np.arange(n_features)] * len(seeds)  # a wide table's would outweigh the trees
            self.estimators_features_ = [*self.estimators_features_, *shared]
            return None
        drawn = draw_subspaces(seeds, n_features, n_drawn, bool(self.bootstrap_features))
        if view.columns is not None:  # trees know a repeated column by its first
            _, first, copy_of = np.unique(view.columns, return_index=True, return_inverse=True)
            drawn = first[copy_of][drawn]
        self.estimators_features_ = [*self.estimators_features_, *drawn.astype(np.intp)]
        return drawn

    def _add_one_lane(
        self, tree: Any, given: Dataset, seed: int, earlier: FittedTrees | None
    ) -> Plan[Targets]:
        data = ensembles.continued_set(self, given, earlier).with_statistics()
        first = len(self.estimators_features_)
        if out_of_bag.adds_members(self, first):
            seeds = member_seeds(seed, first, self.n_estimators)
            subspaces = self._draw_features(seeds, given.view)
            lane = ForestLane(
                params=parameters.tree_params(tree, tree.criterion, tree.splitter, data, subspaces),
                seeds=seeds,
                weights=data.weights,
                bootstrap=True,
                max_samples=self.max_samples if self.bootstrap else self._n_draws(data.n_rows, 0),
                distinct=not self.bootstrap,
            )
            key = self._prefix_key(given, seed)
            yield from out_of_bag.add_trees(self, data, lane, key, earlier)
        return data.targets

    def _add_members(
        self, member: Any, given: Dataset, seed: int, continues: bool
    ) -> Plan[Targets]:
        outputs = ensembles.outputs_of(self) if continues else None
        backend = self._training_backend()
        if "_model" in self.__dict__:
            self._members, self._draws = list(self.estimators_), draws_to_plain(self._model.draws)
            del self._model
        self._check_columns(given.view, reset=not continues)
        data = given.shared()
        targets, _ = self._targets_and_weights(backend, data)
        if outputs is not None:
            ensembles.check_outputs_are(self, outputs)
        if not out_of_bag.adds_members(self, len(self._members)):
            return targets
        if is_classifier(self):
            data = data.with_labels(data.labels.encoded(backend, self.classes_))
            members.rekey_class_weights(member := clone(member), self.classes_)
        else:
            data = data.with_labels(data.labels.flat)
        seeds = member_seeds(seed, len(self._members), self.n_estimators)
        sampler, subspaces = self._sampler(data), self._draw_features(seeds, data.view)

        def fitting(number: int) -> Plan[Any]:
            copy = members.seeded(clone(member), int(seeds[number]))
            (counts,) = sampler.counts(CpuBackend(), seeds[number : number + 1])
            columns = None if subspaces is None else subspaces[number]
            part = self._part_for(copy, data.take(columns=columns), counts)
            return reporting(members.fitting_to_part(copy, part, self.n_jobs), bar.update)

        with members.progress_bar(type(self).__name__, len(seeds), self.verbose) as bar:
            plans, most_open = map(fitting, range(len(seeds))), most_open_plans(data.view.n_rows)
            self._members = [*self._members, *(yield from together(plans, most_open))]
        self._draws = [*self._draws, *draws_to_plain([(sampler, seeds)])]
        self._placement = members.placement_of(self)
        return targets

    def _sampler(self, data: Dataset) -> Sampler:
        rows, n_table_rows = rows_that_count(data.weights), data.view.n_rows
        n_rows = n_table_rows if rows is None else len(rows)
        weights = fixed_weights(data.weights, n_rows, LOCAL)
        n_draws = self._n_draws(n_rows, weights.total * weights.unit)
        return sampler_of(CpuBackend(), n_table_rows, rows, weights, n_draws, not self.bootstrap)

    def _part_for(self, member: Any, data: Dataset, counts: np.ndarray) -> Dataset:
        """A bootstrap has already heeded the weights. Pasting hands them on."""
        is_weighted = data.weights is not None and not self.bootstrap
        if not members.takes_weights(member):
            if is_weighted and np.ptp(data.weights[data.weights > 0]):
                raise ValueError(
                    f"{type(member).__name__} doesn't support sample_weight. With bootstrap=True, "
                    "rows are drawn by their weight instead."
                )
            return data.with_weights(None).take(np.repeat(np.arange(len(counts)), counts))
        data = data.with_weights(counts * (data.weights if is_weighted else 1.0))
        return data if members.joins_batches(member) else data.take(np.flatnonzero(counts))

    def _features_of_members(self) -> list[np.ndarray]:
        features = list(map(np.asarray, self.estimators_features_))
        joined = np.concatenate(features) if len(features) == len(self) else np.empty(0)
        is_listed = joined.ndim == 1 and joined.dtype.kind == "i" and all(map(len, features))
        if not (is_listed and 0 <= joined.min() <= joined.max() < self.n_features_in_):
            raise edited("estimators_features_")
        return features

    def _members_and_views(self, X: Any) -> Iterator[tuple[Any, View]]:
        check_is_fitted(self)
        view, every_feature = View.of(self._framed(X)), np.arange(self.n_features_in_)
        self._check_columns(view, reset=False)
        for member, features in zip(self.estimators_, self._features_of_members(), strict=True):
            shares = members.joins_batches(member) and np.array_equal(features, every_feature)
            yield members.following(self, member), view if shares else view.take(columns=features)

    def _prediction_of(self, member: Any, view: View) -> Array:
        """A member's prediction as [row, output], with a class as its index."""
        return members.answer(member, "predict", view).reshape(view.n_rows, -1)

    def _mean_of(self, X: Any, output_of: Any) -> Array:
        return sum(output_of(*pair) for pair in self._members_and_views(X)) / len(self)

    def _predict_channels(self, X: Any) -> Array:
        if ensembles.has_trees(self):
            return super()._predict_channels(X)
        return self._mean_of(X, self._channels_of)

    def _member_predictions(self, backend: Backend, X: Any) -> Iterator[Array]:
        if ensembles.has_trees(self):
            yield from super()._member_predictions(backend, X)
            return
        for member, view in self._members_and_views(X):
            predictions = backend.asarray(self._prediction_of(member, view))
            yield as_float64(predictions).T[:, None]

    def _totals_of_members(self, view: View) -> Iterator[tuple[Array, Array]]:
        """The running out-of-bag totals of members that are separate estimators."""
        totals = np.zeros((view.n_rows, self.__dict__.get("n_classes_", self.n_outputs_)))
        n_votes, pairs = np.zeros(view.n_rows, np.int64), self._members_and_views(view)
        all_counts = out_of_bag.counts_by_member(self)
        for (member, member_view), counts in zip(pairs, all_counts, strict=True):
            if len(rows := np.flatnonzero(counts == 0)):
                totals[rows] += to_host(self._channels_of(member, member_view.take(rows)))
                n_votes[rows] += 1
            yield totals, n_votes

    def _tree_members(self, forest: Forest) -> tuple[Any, ...]:
        seeds, features = out_of_bag.seeds_of(self), self._features_of_members()
        return tuple(map(self._tree_member, forest, seeds, features))

    def _tree_member(self, tree: Any, seed: int, features: np.ndarray) -> Any:
        member = ensembles.fitted_tree(self, self.estimator_, tree, seed, features)
        member.__dict__.update({name: self._engine_option(name) for name in ("device", "n_jobs")})
        if is_classifier(self):
            member.classes_ = np.arange(self.n_classes_)
        return member

    @property
    def feature_importances_(self) -> np.ndarray:
        """The members' importances, averaged. One that lacks a feature gives it none."""
        if ensembles.has_trees(self):
            return super().feature_importances_
        totals = np.zeros(self.n_features_in_)
        for member, features in zip(self._members, self.estimators_features_, strict=True):
            if not isinstance(member, DummyClassifier):
                np.add.at(totals, features, member.feature_importances_)
        return totals / (totals.sum() or 1.0)

    @property
    def feature_mean_depth_(self) -> np.ndarray:
        """The depth of each feature's shallowest split, averaged over trees."""
        if not ensembles.has_trees(self):
            raise AttributeError("feature_mean_depth_ needs members that were grown as one forest.")
        return super().feature_mean_depth_

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        return ensembles.with_input_tags(self, super().__sklearn_tags__())


class BaggingClassifier(Bagging, TreeClassifier):
    """Bagging for classification: the average of an estimator's copies, fitted to random draws.

    Draws of rows without replacement are known as pasting, draws of features as random subspaces,
    and draws of both as random patches.

    It can replace `sklearn.ensemble.BaggingClassifier`.
    A GPU and the CPU give the same trees.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $estimator_ $estimators_ $estimators_samples_ $oob_score_ $oob_decision_function_
    $estimators_features_
    $feature_importances_ $feature_mean_depth_
    $classes_ $n_classes_ $n_outputs_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import BaggingClassifier
    >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
    >>> model = BaggingClassifier(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict([[0], [9]]).tolist()
    [0, 1]
    """

    _tree_class = DecisionTreeClassifier
    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS | {"voting": parameters.VOTING["voting"]}

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool | Callable[..., float] = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        voting: str = "soft",
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())

    def _scores_of(self, member: Any, method: str, view: View) -> Array:
        scores, codes = members.answer(member, method, view), np.arange(self.n_classes_)
        return members.in_all_classes(scores, method, getattr(member, "classes_", codes), codes)

    def _channels_of(self, member: Any, view: View) -> Array:
        if out_of_bag.votes_hard(self) or not hasattr(member, "predict_proba"):
            return members.one_hot(self._prediction_of(member, view)[:, 0], self.n_classes_)
        return as_float64(self._scores_of(member, "predict_proba", view))

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    @predicting
    def decision_function(self, X: Any) -> Any:
        """The mean of the members' decision functions.

        Parameters
        ----------
        $parameters

        Returns
        -------
        scores : array of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one score for each row, which is positive for the second class.

        Examples
        --------
        >>> from gpuensemble import BaggingClassifier, GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = BaggingClassifier(GradientBoostingClassifier(), 3, random_state=0).fit(X, y)
        >>> (model.decision_function([[0], [9]]) > 0).tolist()
        [False, True]
        """
        return to_device_of(X, self._mean_of(X, self._decisions_of))

    def _decisions_of(self, member: Any, view: View) -> Array:
        """Others' decisions may be float32, so they are added on the host, with subnormals."""
        scores = self._scores_of(member, "decision_function", view)
        return scores if members.is_ours(self.estimator) else to_host(scores)


class BaggingRegressor(Bagging, TreeRegressor):
    """Bagging for regression: the average of an estimator's copies, fitted to random draws.

    Draws of rows without replacement are known as pasting, draws of features as random subspaces,
    and draws of both as random patches.

    It can replace `sklearn.ensemble.BaggingRegressor`.
    A GPU and the CPU give the same trees.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $estimator_ $estimators_ $estimators_samples_ $oob_score_ $oob_prediction_
    $estimators_features_
    $feature_importances_ $feature_mean_depth_
    $n_outputs_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import BaggingRegressor
    >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
    >>> model = BaggingRegressor(n_estimators=10, random_state=0).fit(X, y)
    >>> model.predict([[0], [9]]).round().tolist()
    [1.0, 5.0]
    """

    _tree_class = DecisionTreeRegressor
    _parameter_constraints: ClassVar = _SHARED_CONSTRAINTS

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool | Callable[..., float] = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())

    def _channels_of(self, member: Any, view: View) -> Array:
        return as_float64(self._prediction_of(member, view))

    def __sklearn_tags__(self) -> Any:
        tags, member = super().__sklearn_tags__(), self.estimator
        is_single = members.has_tags(member) and not get_tags(member).target_tags.multi_output
        tags.target_tags.multi_output = not is_single
        return tags
