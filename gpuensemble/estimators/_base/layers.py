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
from gpuensemble.estimators import members
from gpuensemble.estimators.out_of_bag import has_out_of_bag
from gpuensemble.training.scheduler.plans import Plan, most_open_plans, together
from gpuensemble_kernels.common.compile import Array

Folds = list[tuple[np.ndarray, np.ndarray]]


class Stacked(NamedTuple):
    """A member, and how the next layer sees it."""

    name: str
    member: Any
    method: str
    n_classes: int  # 0 for regression, or if the member's columns are taken as they are
    n_jobs: int | None

    def columns(self, classes: Any, output: Array) -> Array:
        """float64 [row, column]. Of two probabilities, the first says nothing more."""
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
    own: Stacked, data: Dataset, parts: list[tuple[Dataset, View]], folds: Folds
) -> Plan[tuple[Any, Array]]:
    """The member fitted to all rows, and each row's mean over the folds that test it, or NaN."""

    def in_fold(part: Dataset, held_out: View, train: np.ndarray) -> Plan[Array]:
        if members.has_tags(own.member) and get_tags(own.member).input_tags.pairwise:
            part, held_out = part.take(columns=train), held_out.take(columns=train)
        asking = members.answering_after_fit(
            clone(own.member), part, own.method, held_out, own.n_jobs
        )
        return own.columns(*(yield from asking))

    in_folds = (in_fold(*pair, train) for pair, (train, _) in zip(parts, folds, strict=True))
    member, outputs = yield from together(
        [
            members.fitting(clone(own.member), data, own.n_jobs),
            together(in_folds, most_open_plans(data.view.n_rows)),
        ]
    )
    totals = module_of(outputs[0]).zeros((data.view.n_rows, outputs[0].shape[1]))
    n_times = np.zeros(data.view.n_rows)
    for output, (_, test) in zip(outputs, folds, strict=True):
        totals[to_device_of(totals, test)] += output
        n_times[test] += 1
    return member, totals / to_device_of(totals, np.where(n_times > 0, n_times, np.nan))[:, None]


def check_has_out_of_bag(own: Stacked) -> None:
    if not has_out_of_bag(own.member):
        raise ValueError(
            f"cv='oob' needs out-of-bag predictions, and the member {own.name!r} has none. Members "
            "must be gpuensemble's forests with bootstrap=True, or its bagging estimators."
        )
    if own.method == "decision_function":
        raise ValueError(f"cv='oob' has no decision_function for the member {own.name!r}.")


def out_of_bag(own: Stacked, data: Dataset) -> Plan[tuple[Any, Array]]:
    """The fitted member, and each row's out-of-bag prediction, or NaN."""
    member = yield from members.fitting(own.member, data, own.n_jobs)
    output = to_device_of(data.view, member._out_of_bag(data.view))
    if own.method == "predict" and hasattr(member, "classes_"):
        labels = to_device_of(output, member.classes_)[output.argmax(axis=1)]
        xp = module_of(output)
        return member, xp.where(xp.isnan(output[:, 0]), np.nan, labels)[:, None]
    return member, own.columns(getattr(member, "classes_", None), output)


def blended(own: Stacked, part: Dataset, held_out: View) -> Plan[tuple[Any, Array]]:
    """The member fitted to a part, and its predictions for the rest."""
    member = yield from members.fitting_to_part(own.member, part, own.n_jobs)
    output = members.answer(member, own.method, held_out)
    return member, own.columns(getattr(member, "classes_", None), output)


def folds_among(folds: Folds, kept: np.ndarray) -> Folds:
    """The same folds for a table of only the rows in a mask."""
    new_number = np.cumsum(kept) - 1
    return [(new_number[train[kept[train]]], new_number[test[kept[test]]]) for train, test in folds]


def beside_features(outputs: Array, names: Callable[[], list[str]], X: Any) -> Any:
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
        table = nw.maybe_reset_index(table)
        return (
            table.with_columns(*added)
            .select(*(own.name for own in added), *table.columns)
            .to_native()
        )
    return module_of(table).concatenate([outputs, comparable(table)], axis=1)
