"""Searches over parameters, with folds by candidates as lanes."""

from time import perf_counter
from typing import Any, Self

from sklearn import model_selection
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import ParameterGrid, ParameterSampler

from gpuensemble import _sklearn
from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.core.arrays import to_host
from gpuensemble.data.splits import folds_of
from gpuensemble.data.targets import refuse_missing
from gpuensemble.estimators.access import fit_to
from gpuensemble.model_selection.trials import Trials, is_fused, on_host, shared_data


class _FusedSearch(BaseEstimator):
    def _candidates(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    @on_one_gpu
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Try every candidate on every fold. If this fails, the search stays as it was.

        `groups` goes to the splitter, `sample_weight` to `fit` and the scorers, and any other
        argument to `fit`.
        """
        has_callbacks = bool(getattr(self, "_skl_callbacks", None))
        if has_callbacks or not is_fused(self.estimator, y, params):
            refuse_missing(y)
            return super().fit(to_host(X), to_host(y), **(on_host(params) or {}))
        self._validate_params()
        found = self._search(X, y, params)
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self.__dict__.update(found)
        return self

    def _search(self, X: Any, y: Any, params: dict[str, Any]) -> dict[str, Any]:
        """The fitted attributes."""
        (scorer, metric), routed = self._get_scorers(), self._get_routed_params_for_fit(params)
        data, options = shared_data(X, y, routed.estimator.fit)
        groups, candidates = routed.splitter.split.get("groups"), self._candidates()
        folds = list(folds_of(self.cv, data, groups, is_classifier(self.estimator)))
        records = Trials(
            self.estimator,
            data,
            scorer,
            options,
            dict(routed.scorer.score),
            error_score=self.error_score,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            scores_training=self.return_train_score,
        ).results(type(self).__name__, candidates, folds)
        results = self._format_results(candidates, len(folds), records)
        found = {
            "cv_results_": results,
            "n_splits_": len(folds),
            "multimetric_": isinstance(records[0]["test_scores"], dict),
            "scorer_": scorer._scorers
            if isinstance(scorer, _sklearn.MultimetricScorer)
            else scorer,
        }
        if callable(self.scoring) and found["multimetric_"]:
            self._check_refit_for_multimetric(records[0]["test_scores"])
            metric = self.refit
        if self.refit or not found["multimetric_"]:
            best = found["best_index_"] = self._select_best_index(self.refit, metric, results)
            found["best_params_"] = candidates[best]
            if not callable(self.refit):
                found["best_score_"] = results[f"mean_test_{metric}"][best]
        if self.refit:
            start, model = perf_counter(), clone(self.estimator)
            model.set_params(**clone(found["best_params_"], safe=False))
            found["best_estimator_"] = fit_to(model, data, **options)
            found["refit_time_"] = perf_counter() - start
            if hasattr(model, "feature_names_in_"):
                found["feature_names_in_"] = model.feature_names_in_
        return found

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """The best estimator's score, by `scoring`."""
        refuse_missing(y)
        return super().score(to_host(X), to_host(y), **(on_host(params) or {}))


class GridSearchCV(_FusedSearch, model_selection.GridSearchCV):
    """`sklearn.model_selection.GridSearchCV`, with its parameters, attributes and results.

    For an estimator of ours, X is binned once, from the features of all rows and never from y.
    Folds and candidates are trained together, and candidates that differ only in `n_estimators`
    are answered from the longest. `verbose=1` shows a progress bar.
    """

    def _candidates(self) -> list[dict[str, Any]]:
        return list(ParameterGrid(self.param_grid))


class RandomizedSearchCV(_FusedSearch, model_selection.RandomizedSearchCV):
    """`sklearn.model_selection.RandomizedSearchCV`, trained as our `GridSearchCV` is."""

    def _candidates(self) -> list[dict[str, Any]]:
        drawn = ParameterSampler(
            self.param_distributions, self.n_iter, random_state=self.random_state
        )
        return list(drawn)
