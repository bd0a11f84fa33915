"""Training one layer of a stack, so that the next learns from predictions for unseen rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags

from gpuensemble.core.arrays import as_float64, comparable, module_of, to_device_of
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.reading import as_table
from gpuensemble.data.views import View
from gpuensemble.estimators._base import members
from gpuensemble.estimators._base.out_of_bag import has_out_of_bag, predictions_of
from gpuensemble.training.scheduler.plans import Plan, most_open_plans, together
from gpuensemble_kernels.common.compile import Array

Folds = list[tuple[np.ndarray, np.ndarray]]


class StackMember(NamedTuple):
    """A member, and how the next layer sees it."""

    name: str
    estimator: Any
    method: str  # whose output the next layer gets
    n_classes: int  # 0 for regression, or if the member's columns are taken as they are
    n_jobs: int | None  # joblib's, for an estimator of another library

    def columns(self, classes: Any, output: Array) -> Array:
        """Its output as float64 [row, column]. Of two probabilities, only the second is kept."""
        if output.dtype.kind not in "biuf":
            raise ValueError(
                f"The member {self.name!r} predicts labels that are not numbers. Use another "
                "stack_method, or cv='prefit'."
            )
        if self.n_classes and self.method != "predict" and classes is not None:
            codes = np.arange(self.n_classes)
            output = members.in_all_classes(output, self.method, np.asarray(classes), codes)
        output = as_float64(output.reshape(len(output), -1))
        return output[:, 1:] if self.method == "predict_proba" and output.shape[1] == 2 else output


def out_of_fold(
    member: StackMember, data: Dataset, parts: list[tuple[Dataset, View]], folds: Folds
) -> Plan[tuple[Any, Array]]:
    """The member fitted to all rows, and each row's mean over the folds that test it, or NaN."""

    def in_fold(part: Dataset, held_out: View, train: np.ndarray) -> Plan[Array]:
        if members.has_tags(member.estimator) and get_tags(member.estimator).input_tags.pairwise:
            part, held_out = part.take(columns=train), held_out.take(columns=train)
        copy = clone(member.estimator)
        asking = members.answering_after_fit(copy, part, member.method, held_out, member.n_jobs)
        return member.columns(*(yield from asking))

    in_folds = (in_fold(*pair, train) for pair, (train, _) in zip(parts, folds, strict=True))
    on_all_rows = members.fitting(clone(member.estimator), data, member.n_jobs)
    all_folds = together(in_folds, most_open_plans(data.view.n_rows))
    fitted, outputs = yield from together([on_all_rows, all_folds])
    totals = module_of(outputs[0]).zeros((data.view.n_rows, outputs[0].shape[1]))
    n_times = np.zeros(data.view.n_rows)
    for output, (_, test) in zip(outputs, folds, strict=True):
        totals[to_device_of(totals, test)] += output
        n_times[test] += 1
    return fitted, totals / to_device_of(totals, np.where(n_times > 0, n_times, np.nan))[:, None]


def check_has_out_of_bag(member: StackMember) -> None:
    """Raise if cv="oob" cannot use it."""
    if not has_out_of_bag(member.estimator):
        raise ValueError(
            f"cv='oob' needs out-of-bag predictions, and the member {member.name!r} has none. "
            "Members must be gpuensemble's forests with bootstrap=True, or its bagging estimators."
        )
    if member.method == "decision_function":
        raise ValueError(f"cv='oob' has no decision_function for the member {member.name!r}.")


def out_of_bag(member: StackMember, data: Dataset) -> Plan[tuple[Any, Array]]:
    """The fitted member, and each row's out-of-bag prediction, or NaN."""
    fitted = yield from members.fitting(member.estimator, data, member.n_jobs)
    output = to_device_of(data.view, predictions_of(fitted, data.view))
    if member.method == "predict" and hasattr(fitted, "classes_"):
        labels = to_device_of(output, fitted.classes_)[output.argmax(axis=1)]
        xp = module_of(output)
        return fitted, xp.where(xp.isnan(output[:, 0]), np.nan, labels)[:, None]
    return fitted, member.columns(getattr(fitted, "classes_", None), output)


def blended(member: StackMember, part: Dataset, held_out: View) -> Plan[tuple[Any, Array]]:
    """The member fitted to a part, and its predictions for the rest."""
    fitted = yield from members.fitting_to_part(member.estimator, part, member.n_jobs)
    output = members.answer(fitted, member.method, held_out)
    return fitted, member.columns(getattr(fitted, "classes_", None), output)


def folds_among(folds: Folds, kept: np.ndarray) -> Folds:
    """The same folds for a table of only the rows in a mask."""
    new_number = np.cumsum(kept) - 1
    return [(new_number[train[kept[train]]], new_number[test[kept[test]]]) for train, test in folds]


def with_features(outputs: Array, names: Callable[[], list[str]], X: Any) -> Any:
    """A layer's outputs, then the features. A frame that holds more than numbers stays one."""
    table = as_table(X)
    if sparse.issparse(table):
        return sparse.hstack([outputs, table], format=table.format)
    if isinstance(table, nw.DataFrame):
        if all(dtype.is_numeric() or dtype == nw.Boolean for dtype in table.schema.values()):
            return np.hstack([outputs, table.select(nw.all().cast(nw.Float64)).to_numpy()])
        table = table.rename({name: str(name) for name in table.columns})
        added = [
            nw.new_series(name, column, backend=table.implementation)
            for name, column in zip(names(), outputs.T, strict=True)
        ]
        order = [series.name for series in added] + table.columns
        return nw.maybe_reset_index(table).with_columns(*added).select(*order).to_native()
    return module_of(table).concatenate([outputs, comparable(table)], axis=1)
