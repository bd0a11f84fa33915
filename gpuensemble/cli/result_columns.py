"""The columns that `gpuensemble predict` writes."""

from typing import Any, NamedTuple

from sklearn.base import is_outlier_detector

from gpuensemble.cli.reasons import reasons
from gpuensemble.cli.results import Columns
from gpuensemble.inspection.shap.values import explained_form
from gpuensemble.training.conformal import check_coverage


class ResultColumns(NamedTuple):
    """A model, and what the flags ask of it beside predictions."""

    model: Any
    probabilities: bool
    n_reasons: int | None
    coverage: float | None

    def check(self) -> None:
        model, name = self.model, type(self.model).__name__
        if not hasattr(model, "predict"):
            raise ValueError(f"A {name} does not predict. Call its transform from Python.")
        if self.probabilities and not hasattr(model, "predict_proba"):
            raise ValueError(f"--probabilities: this {name} has none.")
        if self.n_reasons is not None:
            if self.n_reasons < 1:
                raise ValueError(f"--explain must be at least 1; got {self.n_reasons}.")
            explained_form(model)
        if self.coverage is not None:
            check_coverage(self.coverage)
            if not hasattr(model, "predict_interval"):
                raise ValueError(
                    f"--interval: this {name} has none. It needs a regressor from --model auto, "
                    "or a QuantileForestRegressor."
                )

    def of(self, X: Any) -> Columns:
        model, predicted = self.model, self.model.predict(X)
        outputs = predicted.reshape(len(X), -1).T
        suffixes = [""] if len(outputs) == 1 else [f"_{n}" for n in range(len(outputs))]
        found = {f"prediction{suffix}": outputs[n].tolist() for n, suffix in enumerate(suffixes)}
        if is_outlier_detector(model):
            found["score"] = model.score_samples(X).tolist()
        if self.coverage is not None:
            found["lower"], found["upper"] = model.predict_interval(X, self.coverage).T.tolist()
        if self.probabilities:
            by_output, classes = model.predict_proba(X), model.classes_
            if len(outputs) == 1:
                by_output, classes = [by_output], [classes]
            for suffix, matrix, labels in zip(suffixes, by_output, classes, strict=True):
                names = (f"probability{suffix}_{label}" for label in labels)
                found |= dict(zip(names, matrix.T.tolist(), strict=True))
        return found | (reasons(model, X, predicted, self.n_reasons) if self.n_reasons else {})
