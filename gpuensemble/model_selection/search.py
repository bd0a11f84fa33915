"""Searches over parameters, with folds by candidates as lanes."""

from time import perf_counter
from typing import Any, Self

from sklearn import model_selection
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.utils.metaestimators import available_if

from gpuensemble import _sklearn
from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.core.arrays import to_host
from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.data.splits import folds_of
from gpuensemble.data.targets import refuse_missing
from gpuensemble.estimators._base.members import fitting, is_ours, with_offset
from gpuensemble.estimators.access import fit_to
from gpuensemble.model_selection.trials import Trials, is_fused, on_host, shared_data
from gpuensemble.training.scheduler import run


def _with_offset(search: Any, offset: Any) -> Any:
    return with_offset(search, offset) if hasattr(search, "best_estimator_") else search


def _taking_offset(name: str) -> Any:
    """scikit-learn's method of a search, which also takes a booster's `offset`."""

    def method(self: Any, X: Any, *, offset: Any = None) -> Any:
        return getattr(super(_FusedSearch, _with_offset(self, offset)), name)(X)

    method.__name__, method.__doc__ = name, f"The best estimator's `{name}`."
    return available_if(lambda search: getattr(super(_FusedSearch, search), name))(method)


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
        """Run the search, and return the fitted attributes by name."""
        (scorer, metric), routed = self._get_scorers(), self._get_routed_params_for_fit(params)
        groups, candidates = routed.splitter.split.get("groups"), self._candidates()
        data, options = shared_data(X, y, routed.estimator.fit, groups)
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
        has_several = isinstance(scorer, _sklearn.MultimetricScorer)
        found = {
            "cv_results_": results,
            "n_splits_": len(folds),
            "multimetric_": isinstance(records[0]["test_scores"], dict),
            "scorer_": scorer._scorers if has_several else scorer,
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
            if is_ours(model):
                found["best_estimator_"] = fit_to(model, data, **options)
            else:
                found["best_estimator_"] = model = run(fitting(model, data, None, **options))
            found["refit_time_"] = perf_counter() - start
            if hasattr(model, "feature_names_in_"):
                found["feature_names_in_"] = model.feature_names_in_
        return found

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """The best estimator's score, by `scoring`. A booster may be given an `offset`."""
        refuse_missing(y)
        search = _with_offset(self, params.pop("offset", None))
        return super(_FusedSearch, search).score(to_host(X), to_host(y), **(on_host(params) or {}))

    predict = _taking_offset("predict")
    predict_proba = _taking_offset("predict_proba")
    predict_log_proba = _taking_offset("predict_log_proba")
    decision_function = _taking_offset("decision_function")


@with_shared_text
class GridSearchCV(_FusedSearch, model_selection.GridSearchCV):
    """Find the best combination in a grid of parameters, by cross-validation.

    For an estimator of gpuensemble, X is binned once, from the features of all rows and never from
    y. Folds and candidates are trained together, and candidates that differ only in `n_estimators`
    share the fit of the largest.

    Parameters
    ----------
    $estimator
    param_grid : dict or list of dicts
        For each parameter's name, the list of values to try. Every combination is a candidate. A
        list of such grids tries them all.
    $scoring $n_jobs $refit $cv $verbose $pre_dispatch $error_score $return_train_score

    Attributes
    ----------
    $cv_results_ $best_estimator_ $best_params_ $best_score_ $best_index_ $scorer_ $multimetric_
    $n_splits_ $refit_time_ $classes_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import DecisionTreeClassifier
    >>> from gpuensemble.model_selection import GridSearchCV
    >>> X, y = load_iris(return_X_y=True)
    >>> search = GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3]})
    >>> search.fit(X, y).best_params_
    {'max_depth': 3}
    """

    def _candidates(self) -> list[dict[str, Any]]:
        return list(ParameterGrid(self.param_grid))


@with_shared_text
class RandomizedSearchCV(_FusedSearch, model_selection.RandomizedSearchCV):
    """Find the best of some randomly drawn parameters, by cross-validation.

    For an estimator of gpuensemble, X is binned once, from the features of all rows and never from
    y. Folds and candidates are trained together, and candidates that differ only in `n_estimators`
    share the fit of the largest.

    Parameters
    ----------
    $estimator
    param_distributions : dict or list of dicts
        For each parameter's name, a list of values or a distribution with an `rvs` method, such as
        SciPy's. Given a list of such dicts, each candidate first draws one of them.
    n_iter : int, default=10
        The number of candidates to draw.
    $scoring $n_jobs $refit $cv $verbose $pre_dispatch
    random_state : int, RandomState or None, default=None
        The seed of the candidates. An int gives the same ones in every call.
    $error_score $return_train_score

    Attributes
    ----------
    $cv_results_ $best_estimator_ $best_params_ $best_score_ $best_index_ $scorer_ $multimetric_
    $n_splits_ $refit_time_ $classes_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import DecisionTreeClassifier
    >>> from gpuensemble.model_selection import RandomizedSearchCV
    >>> X, y = load_iris(return_X_y=True)
    >>> choices = {"max_depth": [1, 2, 3], "min_samples_leaf": [1, 5, 20]}
    >>> search = RandomizedSearchCV(DecisionTreeClassifier(), choices, n_iter=4, random_state=0)
    >>> len(search.fit(X, y).cv_results_["params"])
    4
    """

    def _candidates(self) -> list[dict[str, Any]]:
        drawn = ParameterSampler(
            self.param_distributions, self.n_iter, random_state=self.random_state
        )
        return list(drawn)
