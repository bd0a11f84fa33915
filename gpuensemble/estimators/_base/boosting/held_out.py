"""The rows on which a boosted model is judged as it trains."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.model_selection import train_test_split

from gpuensemble.core.arrays import scalar, to_host
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.binning import rows_of_table
from gpuensemble.data.targets import Targets, as_columns, read_targets, read_weights
from gpuensemble.data.views import View
from gpuensemble.estimators._base.scores import weights_for
from gpuensemble.training.boosting.early_stopping import ToleranceScale
from gpuensemble.training.boosting.train import BoostingHistory, BoostingLane
from gpuensemble.training.class_weights import class_factors
from gpuensemble.training.losses import Loss
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.compile import Array


def _weights_of(data: TrainingSet) -> Array:
    return data.backend.xp.ones(data.n_rows) if data.weights is None else data.weights


def split_off(data: TrainingSet, fraction: float, seed: int) -> TrainingSet:
    """Hold out the rows that scikit-learn would, with each class in proportion."""
    weights = _weights_of(data)
    rows = np.flatnonzero(to_host(weights))
    labels = None if data.targets.classes is None else to_host(data.targets.values[0])[rows]
    try:
        _, chosen = train_test_split(rows, test_size=fraction, stratify=labels, random_state=seed)
    except ValueError as error:
        raise ValueError(
            f"Rows cannot be held out for n_iter_no_change with validation_fraction={fraction}. "
            f"Change that, or pass X_val and y_val. {error}"
        ) from None
    is_held_out = np.zeros(len(weights), bool)
    is_held_out[chosen] = True
    held_out = weights * data.backend.asarray(is_held_out)
    return replace(data, weights=weights - held_out, held_out=held_out)


def with_rows_added(data: TrainingSet, more: TrainingSet) -> TrainingSet:
    """Append `more`, which has the same bins, as held-out rows. The result shares no table."""
    assert data.columns is None
    backend, xp = data.backend, data.backend.xp
    table = data.table if data.rows is None else rows_of_table(backend, data.table, data.rows)
    n_rows, n_more = table.n_rows, more.table.n_rows
    codes = backend.empty_codes(table.n_features, n_rows + n_more)
    codes[:, :n_rows], codes[:, n_rows:] = table.arrays.codes, more.table.arrays.codes
    values = xp.concatenate([data.targets.values, more.targets.values], axis=1)
    return TrainingSet(
        backend,
        data.features,
        BinnedTable(table.arrays._replace(codes=codes), table.bins),
        replace(data.targets, values=values),
        weights=xp.concatenate([_weights_of(data), xp.zeros(n_more)]),
        held_out=xp.concatenate([xp.zeros(n_rows), _weights_of(more)]),
        extension=data.extension,
    )


def as_given(targets: Targets, rows: np.ndarray) -> np.ndarray:
    """Some rows' labels or values."""
    values = to_host(targets.values[0])[rows]
    return values if targets.classes is None else targets.classes[0][values]


class Validation(NamedTuple):
    """`X_val`, `y_val` and `sample_weight_val` as `fit` got them; each may be None."""

    X_val: Any = None
    y_val: Any = None
    sample_weight_val: Any = None


def _tolerance_scale(scoring: Any) -> ToleranceScale:
    """What `tol` is a share of. scikit-learn's scores have no unit, unless named "neg_..."."""
    if callable(scoring):
        return ToleranceScale.SCORE
    name = scoring or ""
    is_loss = name == "loss" or (name.startswith("neg_") and not name.endswith("_ratio"))
    return ToleranceScale.START if is_loss else ToleranceScale.ONE


def with_rows(model: Any, data: TrainingSet, loss: Loss, validation: Validation) -> TrainingSet:
    """The training set with its held-out rows: `X_val`, or for early stopping a part of X."""
    if validation.X_val is None and model.n_iter_no_change is None:
        return data
    if validation.X_val is None:
        return split_off(data, model.validation_fraction, model._seed)
    try:
        more = _validation_set(model, data, validation)
    except ValueError as error:
        raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from None
    data = with_rows_added(data, more)
    held_out: Array = data.held_out
    if (class_weight := vars(model).get("class_weight")) is not None:
        held_out = held_out * class_factors(data.targets, data.weights, class_weight, False)
    if not data.targets.collective.max(scalar(data.backend.xp.any(held_out))):
        raise ValueError("Every row of X_val has weight zero.")
    loss.check_domain(more.targets, more.weights, "y_val")
    return replace(data, held_out=held_out)


def _validation_set(model: Any, data: TrainingSet, validation: Validation) -> TrainingSet:
    backend, classes = data.backend, data.targets.classes
    view = View.of(validation.X_val)
    model._check_columns(view, reset=False)
    y = as_columns(validation.y_val, view.n_rows)
    model._check_outputs(y)
    targets = read_targets(backend, y, classes)
    if classes is not None and scalar(targets.values.min()) < 0:
        label = to_host(y).item(int(targets.values.argmin()))
        raise ValueError(f"the label {label!r} is not among those of y.")
    weights = read_weights(backend, validation.sample_weight_val, len(y))
    table = view.in_bins(backend, data.table.bins)
    return TrainingSet(backend, data.features, table, targets, weights)


def round_scorer(
    model: Any, view: View, validation: Validation, data: TrainingSet, so_far: Callable[..., Any]
) -> Callable[[BoostingHistory, Array], float] | None:
    """What scores the held-out rows after a round; None if the loss does, or there are none."""
    if isinstance(model.scoring, str) and model.scoring == "loss":
        return None
    scorer, held_out = check_scoring(model, model.scoring), data.held_out
    if held_out is None:
        return None
    if validation.X_val is None:
        rows = np.flatnonzero(to_host(held_out))
        X_val = view.take(rows).X
    else:
        rows, X_val = np.arange(view.n_rows, data.n_rows), validation.X_val
    y_val, weights = as_given(data.targets, rows), to_host(held_out)[rows]
    options = weights_for(scorer, weights)
    on_device = data.backend.asarray(rows)

    def score(history: BoostingHistory, raw: Array) -> float:
        current = so_far(history, (X_val, to_host(raw[:, on_device]).T))
        return scorer(current, X_val, y_val, **options)

    return score


def with_early_stopping(model: Any, data: TrainingSet, lane: BoostingLane) -> BoostingLane:
    """The lane, with the model's patience and tolerance."""
    if model.n_iter_no_change is None:
        return lane
    loss, constant, tolerance_scale = lane.params.loss, None, _tolerance_scale(model.scoring)
    if tolerance_scale is ToleranceScale.START and (lane.start.forest or model._start is None):
        constant = loss.baseline(loss.best_constant(data.targets, data.weights))
    earlier = vars(model).get("validation_score_", np.empty(0))[: lane.start.n_rounds]
    return replace(
        lane,
        patience=int(model.n_iter_no_change),
        tolerance=float(model.tol),
        tolerance_scale=tolerance_scale,
        constant=constant,
        earlier_scores=earlier.tolist(),
    )
