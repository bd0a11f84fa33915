"""Folds by candidates, fitted as lanes and scored as scikit-learn scores them."""

import traceback
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone

from gpuensemble import _sklearn
from gpuensemble.core.arrays import to_host
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.targets import refuse_missing
from gpuensemble.data.views import rows_of
from gpuensemble.estimators._base import members, parameters
from gpuensemble.estimators._base.ensembles import predicts_y
from gpuensemble.estimators._base.layers import Folds
from gpuensemble.model_selection.scoring import agreed_on_classes, scored_input
from gpuensemble.training.scheduler import run
from gpuensemble.training.scheduler.plans import Plan, attempt, most_open_plans, together

_LENGTHS = "n_estimators", "max_iter"


def offset_in(estimator: Any, params: dict[str, Any] | None) -> Any:
    """A booster's `offset` among the arguments of `fit`; in a pipeline it is "step__offset"."""
    found = [value for name, value in (params or {}).items() if name.split("__")[-1] == "offset"]
    return found[0] if found and members.boosters_within(estimator) else None


def is_fused(estimator: Any, y: Any, params: dict[str, Any] | None) -> bool:
    """Whether the fits are run here. If not, scikit-learn does the work.

    Only scikit-learn knows where routed metadata goes, but its scorers cannot be given an offset.
    """
    is_routed = bool(params) and get_config()["enable_metadata_routing"]
    if offset_in(estimator, params) is None:
        is_supervised = members.is_ours(estimator) and predicts_y(estimator) and y is not None
        return is_supervised and not is_routed
    if is_routed and len(params or ()) > 1:
        raise ValueError(
            "An offset cannot be combined with other routed metadata, since scorers would not get "
            "it. Set enable_metadata_routing=False for this call."
        )
    return y is not None


def on_host(params: dict[str, Any] | None) -> dict[str, Any] | None:
    return params and {name: to_host(value) for name, value in params.items()}


def shared_data(
    X: Any, y: Any, params: dict[str, Any] | None, groups: Any = None
) -> tuple[Dataset, dict[str, Any]]:
    """The data of all fits, and their other arguments."""
    options = dict(params or {})
    data = Dataset.given(X, y, options.pop("sample_weight", None)).shared().with_groups(groups)
    data.labels.columns  # noqa: B018 (checks its length)
    refuse_missing(data.labels.host_y)
    return data, options


def options_for(options: dict[str, Any], rows: Any, n_rows: int) -> dict[str, Any]:
    """The options for some rows. An option with a value for each row keeps only those rows."""

    def is_by_row(name: str, value: Any) -> bool:
        is_listed = _sklearn.is_arraylike(value) and not isinstance(value, str | dict)
        return is_listed and not name.endswith("_val") and _sklearn.num_samples(value) == n_rows

    return {n: rows_of(v, rows) if is_by_row(n, v) else v for n, v in options.items()}


@dataclass
class Trials:
    """Fits and scores candidates on folds. The fields are `cross_validate`'s arguments."""

    estimator: Any
    data: Dataset
    scorer: Any
    fit_options: dict[str, Any]
    score_options: dict[str, Any] = field(default_factory=dict)
    error_score: Any = np.nan
    n_jobs: int | None = None
    verbose: int = 0
    scores_training: bool = False
    keeps_models: bool = False

    def results(
        self, title: str, candidates: Sequence[dict[str, Any]], folds: Folds
    ) -> list[dict[str, Any]]:
        """scikit-learn's record of each fit, with all the folds of a candidate together."""
        if not (candidates and folds):
            raise ValueError(
                "No fits were performed. Was the CV iterator empty? Were there no candidates?"
            )
        groups = _grouped_by_all_but_length(candidates)
        records: list[Any] = [None] * (len(candidates) * len(folds))

        def recorded(number: int, fold: int, seed: int, *parts: Any) -> Plan[None]:
            model = clone(self.estimator).set_params(**clone(candidates[number], safe=False))
            model = members.with_options(model, n_jobs=self.n_jobs)
            if len(candidates) > 1:  # or no fit would be the start of another
                members.seeded(model, seed, only_unset=True)
            records[number * len(folds) + fold] = yield from self._trial(model, bar.update, *parts)

        def plans() -> Iterator[Plan[Any]]:
            for fold, rows in enumerate(folds):
                parts, seed = [self.data.take(side) for side in rows], parameters.seed_of(None)
                for group in groups:
                    yield together([recorded(number, fold, seed, *parts) for number in group])

        with members.progress_bar(title, len(records), self.verbose) as bar:
            run(together(plans(), most_open_plans(self.data.view.n_rows)))
        _sklearn.warn_or_raise_about_fit_failures(records, self.error_score)
        _sklearn.insert_error_scores(records, self.error_score)
        return records

    def _trial(
        self, model: Any, report: Any, train: Dataset, test: Dataset
    ) -> Plan[dict[str, Any]]:
        options = options_for(self.fit_options, train.view.rows, self.data.view.n_rows)
        fitting = members.fitting(model, train, self.n_jobs, **options)
        fitted, error, seconds = yield from attempt(fitting, report)
        if error is not None and self.error_score == "raise":
            raise error
        record: dict[str, Any] = {"fit_time": seconds, "n_test_samples": test.view.n_rows}
        record["fit_error"] = error and "".join(traceback.format_exception(error))
        start, record["test_scores"] = perf_counter(), self._scores(fitted, test)
        record["score_time"] = perf_counter() - start
        if self.scores_training:
            record["train_scores"] = self._scores(fitted, train)
        if self.keeps_models:
            record["estimator"] = model if error else fitted
        return record

    def _scores(self, fitted: Any, part: Dataset) -> Any:
        if fitted is not None:
            X, y = scored_input(fitted, self.scorer, part)
            given = options_for(self.fit_options, part.view.rows, self.data.view.n_rows)
            fitted = members.with_offset(fitted, offset_in(self.estimator, given))
            model, scorer = agreed_on_classes(fitted, self.scorer, part)
            options = options_for(self.score_options, part.view.rows, self.data.view.n_rows)
            return _sklearn.score(model, X, y, scorer, on_host(options), self.error_score)
        if isinstance(self.scorer, _sklearn.MultimetricScorer):
            return dict.fromkeys(self.scorer._scorers, self.error_score)
        return self.error_score


def _grouped_by_all_but_length(candidates: Iterable[dict[str, Any]]) -> list[list[int]]:
    """Group the candidates that differ only in `n_estimators`, and so may share a fit."""
    groups: dict[str, list[int]] = {}
    for number, candidate in enumerate(candidates):
        rest = {name: v for name, v in candidate.items() if not name.endswith(_LENGTHS)}
        groups.setdefault(repr(sorted(rest.items())), []).append(number)
    return list(groups.values())
