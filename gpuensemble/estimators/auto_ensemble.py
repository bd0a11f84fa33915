"""AutoEnsemble: a weighted mean of boosted models and forests, chosen on their folds' predictions.

`training/auto/` has the portfolio, its training and the selection.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from time import monotonic
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from gpuensemble._sklearn import Interval, StrOptions
from gpuensemble.backends.calls import on_one_gpu, predicting
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.mixture import Mixture, date_columns
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.binning import bin_with
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.dates import date_codes
from gpuensemble.data.derived import mixture_table
from gpuensemble.data.splits import folds_of, group_numbers
from gpuensemble.data.tables import columns_of_table, rows_of_table
from gpuensemble.data.targets import Targets, read_weights
from gpuensemble.data.views import View
from gpuensemble.estimators._base import members, parameters
from gpuensemble.estimators._base.boosting.other_names import naming_ours
from gpuensemble.estimators._base.error_sizes import fit_error_sizes, predict_error_sizes
from gpuensemble.estimators._base.prediction_scores import Judge, judge_of, usual_scoring
from gpuensemble.estimators._base.trees import TreeClassifier, TreeEstimator, TreeRegressor
from gpuensemble.training.auto import folds as folding
from gpuensemble.training.auto.portfolio import EFFORTS, members_for
from gpuensemble.training.auto.selection import N_STEPS, greedy_weights, weighted_mean
from gpuensemble.training.auto.train import Trained, Trainer, importances
from gpuensemble.training.conformal import Calibration, check_coverage
from gpuensemble.training.prediction import member_prediction
from gpuensemble.training.scheduler import run
from gpuensemble.training.scheduler.plans import Plan, together
from gpuensemble_kernels.common.compile import Array

_CONSTRAINTS = parameters.ENGINE | {
    "effort": [StrOptions(set(EFFORTS))],
    "scoring": [str, callable, None],
    "cv": ["cv_object"],
    "time_limit": [Interval(Real, 0, None, closed="left"), None],
    "verbose": ["verbose"],
}


def _mixed(model: Mixture, backend: Backend, table: BinnedTable) -> Array:
    answers = (member_prediction(member, backend, table) for member in model.members)
    return weighted_mean(answers, model.weights)


class AutoEnsemble(TreeEstimator):
    """The fit and the predictions, for either task. Its `_model` is a `Mixture`."""

    _model: Any
    _score_name: str  # of the fit's `scoring`

    set_params = naming_ours(ValueError)(BaseEstimator.set_params)

    @on_one_gpu
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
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
        >>> from gpuensemble import AutoEnsembleClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = AutoEnsembleClassifier(effort="fast", random_state=0)
        >>> model.fit(X, y).oof_prediction_.shape
        (20, 2)
        """
        return run(self._fitting(Dataset.given(X, y, sample_weight), groups=groups))

    def _fit(self, given: Dataset, groups: Any = None) -> Plan[None]:
        deadline = None if self.time_limit is None else monotonic() + self.time_limit
        data, seed = self._training_set(given), parameters.seed_of(self.random_state)
        if data.columns is not None:
            table = columns_of_table(data.backend, data.table, data.columns)
            data = replace(data, table=table, columns=None, remote_trainer=None)
        targets = replace(data.targets, values=to_host(data.targets.values))
        weights = folding.in_rows(to_host(data.weights), data.n_rows)
        if is_classifier(self) and np.ptp(targets.values[0, weights > 0]) == 0:
            raise ValueError("y contains 1 class among the rows that count, but 2 are required.")
        folds = self._folds(given, targets, weights, groups, seed)
        portfolio = members_for(self.effort, targets, weights, folds)
        judge = self._judge(given, targets, weights, folds)
        n_fits, title = len(portfolio) * len(folds), type(self).__name__
        with members.progress_bar(title, n_fits, self.verbose) as bar:
            dates = given.view.date_codes(date_columns(data.table.bins))
            trainer = Trainer(data, weights, dates, seed, bar.update)
            training = trainer.all_trained(portfolio, folds, deadline)
            # Other fits in a batch would use up this one's time.
            trained = (yield from training) if deadline is None else run(training)
        kept, shares = self._select(trained, judge)
        if folding.leaves_rows_untrained(folds, weights):
            kept = yield from together(trainer.refitted(each, folds) for each in kept)
        self._model = trainer.mixture(kept, shares)
        if not is_classifier(self):
            errors = targets.values[0] - self.oof_prediction_
            fitting = fit_error_sizes(self, given, folds, errors, weights, seed)
            self._error_forests, calibration = yield from fitting
            self._calibration = calibration._asdict()

    def _folds(
        self,
        given: Dataset,
        targets: Targets,
        weights: np.ndarray,
        groups: Any,
        seed: int,
    ) -> list[folding.Fold]:
        rows, is_drawn = given.view.rows, self.cv is None or isinstance(self.cv, Integral)
        has_copies = rows is not None and len(np.unique(rows)) < len(rows)  # from a bootstrap
        if groups is None and given.groups is not None and len(set(given.groups.tolist())) > 1:
            takes_groups = is_drawn or get_routing_for_object(self.cv).consumes("split", ["groups"])
            groups = given.groups if takes_groups else None
        if not is_drawn:
            splits = folds_of(self.cv, given, groups, is_classifier(self))
            return folding.folds_from(
                folding.without_copies(splits, rows) if has_copies else splits, weights
            )
        if groups is None and has_copies:
            groups = rows
        numbers = None if groups is None else group_numbers(groups, len(weights))
        n_folds = int(self.cv or EFFORTS[self.effort].n_folds)
        splits = folding.drawn_splits(targets, weights, numbers, n_folds, seed)
        return folding.folds_from(splits, weights)

    def _judge(
        self, given: Dataset, targets: Targets, weights: np.ndarray, folds: list[folding.Fold]
    ) -> Judge:
        """The judge of the held-out rows. Like any scorer, a named one ignores `class_weight`."""
        rows = np.unique(np.concatenate([fold.tested for fold in folds]))
        rows, by_row = rows[weights[rows] > 0], weights
        if self.scoring is not None:
            by_row = to_host(read_weights(CpuBackend(), given.weights, len(weights)))
        judge = judge_of(self.scoring, targets, rows, by_row, lambda r: given.view.take(r).host_X)
        n_channels = targets.channels_per_output[0]
        constant = 1 / n_channels if is_classifier(self) else targets.values[0, rows].max()
        # So that a wrong scoring fails before training.
        judge(np.full((len(weights), n_channels), constant))
        return judge.or_nan()

    def _select(self, trained: list[Trained], judge: Judge) -> tuple[list[Trained], np.ndarray]:
        """Set the leaderboard and the out-of-fold results. Returns the members to keep."""
        scores = np.array([judge(each.out_of_fold) for each in trained])
        if np.isnan(scores).all():
            raise ValueError(f"scoring={self.scoring!r} is undefined on the held-out rows.")
        order = np.argsort(-scores, kind="stable")
        trained = [trained[place] for place in order]
        predictions = [each.out_of_fold for each in trained]
        weights = greedy_weights(list(map(judge.part, predictions)), judge.score, N_STEPS)
        mean = weighted_mean(predictions, weights)
        metric = self.scoring or usual_scoring(is_classifier(self))
        self._score_name = metric if isinstance(metric, str) else "score"
        self.oof_score_ = judge(mean)
        self.oof_prediction_ = mean if is_classifier(self) else mean[:, 0]
        self.leaderboard_ = {
            "member": np.array([each.member.name for each in trained], object),
            "oof_score": scores[order],
            "weight": weights,
            "fit_time": np.array([each.seconds for each in trained]),
        }
        return [trained[place] for place in np.flatnonzero(weights)], weights[weights > 0]

    def _mixture(self) -> Mixture:
        model: Any = self._checked_model()
        return model

    def _n_channels(self) -> int:
        first = self._model.members[0]
        return 2 if first.link.inverse == "sigmoid" else first.n_raw

    def _pieces_of(
        self, backend: Backend, X: Any
    ) -> tuple[tuple[int, int], Callable[[slice | None], BinnedTable]]:
        """X is binned once, into the table that all members read."""
        model = self._model
        columns, n_added = (
            date_columns(model.bins),
            max(0, len(model.feature_columns) - model.bins.n_columns),
        )
        if isinstance(X, View):
            table, dates = self._binned(backend, X), X.date_codes(columns)

            def piece_of_view(rows: slice | None) -> BinnedTable:
                part = table if rows is None else rows_of_table(backend, table, np.r_[rows])
                return mixture_table(backend, model, part, dates[:, rows or slice(None)])

            return (table.n_rows, table.row_cells + n_added), piece_of_view
        features = self._features(X, model.bins)

        def piece(rows: slice | None) -> BinnedTable:
            part = features if rows is None else features.take(rows)
            binned = bin_with(backend, part, model.bins)
            return mixture_table(backend, model, binned, date_codes(part, columns))

        return (features.shape[0], features.row_floats(bool(model.bins.levels)) + n_added), piece

    def _predict_channels(self, X: Any) -> Array:
        model = self._mixture()
        return self._in_pieces(X, 3 * self._n_channels(), partial(_mixed, model))

    @property
    def members_(self) -> np.ndarray:
        """The names of the members that the model keeps."""
        check_is_fitted(self)
        return self.leaderboard_["member"][self.leaderboard_["weight"] > 0]

    @property
    def weights_(self) -> np.ndarray:
        """The weights of `members_`."""
        weights = self._mixture().weights.view()
        weights.flags.writeable = False
        return weights

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of a member's gain, averaged by the members' weights."""
        return importances(self._mixture())

    @property
    def feature_mean_depth_(self) -> np.ndarray:
        """Absent, since the members' trees differ in depth."""
        raise AttributeError(f"{type(self).__name__} has no feature_mean_depth_.")

    def __str__(self) -> str:
        """After a fit, the leaderboard follows the parameters."""
        if not self.__sklearn_is_fitted__():
            return repr(self)
        board = self.leaderboard_
        rows = [
            *zip(
                board["member"], board["oof_score"], board["weight"], board["fit_time"], strict=True
            ),
            ("ensemble", self.oof_score_, 1.0, board["fit_time"].sum()),
        ]
        width = max(len(row[0]) for row in rows)
        title = self._score_name
        lines = [repr(self), f"{'member':{width}}  {title:>12}  weight  seconds"]
        return "\n".join(
            lines
            + [
                f"{name:{width}}  {score:{max(12, len(title))}.5g}  {weight:6.2f}  {seconds:7.1f}"
                for name, score, weight, seconds in rows
            ]
        )


class AutoEnsembleClassifier(AutoEnsemble, TreeClassifier):
    """A classifier that needs no tuning: the best mean of several boosted models and forests.

    Each member of a fixed portfolio is trained on every fold, with its own early stop. Their
    weights are then chosen on the out-of-fold probabilities. `print` shows the result.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $leaderboard_ $members_ $weights_ $oof_prediction_ $oof_score_ $feature_importances_
    $classes_ $n_classes_ $n_outputs_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import AutoEnsembleClassifier
    >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
    >>> model = AutoEnsembleClassifier(effort="fast", random_state=0).fit(X, y)
    >>> model.predict([[0], [9]]).tolist()
    [0, 1]
    """

    _parameter_constraints: ClassVar = _CONSTRAINTS | {
        "class_weight": [dict, StrOptions({"balanced"}), None]
    }

    @naming_ours()
    def __init__(
        self,
        effort: str = "balanced",
        *,
        scoring: Any = None,
        cv: Any = None,
        time_limit: float | None = None,
        class_weight: Any = None,
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
        categorical_features: Any = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())


class AutoEnsembleRegressor(AutoEnsemble, TreeRegressor):
    """A regressor that needs no tuning: the best mean of several boosted models and forests.

    Each member of a fixed portfolio is trained on every fold, with its own early stop. Their
    weights are then chosen on the out-of-fold predictions. `print` shows the result.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $leaderboard_ $members_ $weights_ $oof_prediction_ $oof_score_ $feature_importances_
    $n_outputs_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import AutoEnsembleRegressor
    >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
    >>> model = AutoEnsembleRegressor(effort="fast", random_state=0).fit(X, y)
    >>> model.predict([[0], [9]]).round().tolist()
    [1.0, 5.0]
    """

    _parameter_constraints: ClassVar = _CONSTRAINTS

    @naming_ours()
    def __init__(
        self,
        effort: str = "balanced",
        *,
        scoring: Any = None,
        cv: Any = None,
        time_limit: float | None = None,
        device: str = "auto",
        max_bins: int = 255,
        n_jobs: int | None = None,
        categorical_features: Any = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    @predicting
    def predict_interval(self, X: Any, coverage: float = 0.9) -> Any:
        """An interval around each row's prediction, calibrated on the out-of-fold errors.

        It holds the target with this chance on average, over rows like the training rows. It is
        wider for rows like those whose errors were large.

        Parameters
        ----------
        $parameters

        Returns
        -------
        intervals : array of shape (n_samples, 2)
            The lower and upper ends. On the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import AutoEnsembleRegressor
        >>> X, y = [[0], [9]] * 30, [1.0, 11.0, 3.0, 13.0] * 15
        >>> model = AutoEnsembleRegressor(effort="fast", random_state=0).fit(X, y)
        >>> model.predict_interval([[9]]).round().tolist()
        [[11.0, 13.0]]
        """
        check_coverage(coverage)
        check_is_fitted(self)
        factor = (calibration := Calibration(**self._calibration)).factor(coverage)
        centre = self.predict(X)
        sizes = predict_error_sizes(self, self._error_forests, X, centre)
        return calibration.intervals(factor, centre, sizes, sizes)
