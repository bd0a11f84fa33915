"""The rows on which a boosted model is judged as it trains."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.model_selection import train_test_split

from gpuensemble.core.arrays import scalar, to_host
from gpuensemble.data.tables import rows_of_table, with_rows_of
from gpuensemble.data.targets import Targets, as_columns, read_targets, read_weights
from gpuensemble.data.views import View
from gpuensemble.estimators._base.scores import weights_for
from gpuensemble.training.boosting.early_stopping import ToleranceScale
from gpuensemble.training.boosting.train import BoostingHistory, BoostingLane
from gpuensemble.training.class_weights import class_factors, with_class_weights
from gpuensemble.training.losses import Loss
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.compile import Array

_MOST_SCORED_ROWS = 10_000  # of the training rows, as in scikit-learn


def _weights_of(data: TrainingSet) -> Array:
    return data.backend.xp.ones(data.n_rows) if data.weights is None else data.weights


def split_off(data: TrainingSet, fraction: float, seed: int) -> TrainingSet:
    """Hold out the rows that scikit-learn would, with each class in proportion."""
    weights, collective = _weights_of(data), data.targets.collective
    rows = np.flatnonzero(to_host(weights))
    first, n_rows = int(np.sum(collective.exclusive_sum(np.array([len(rows)])))), len(rows)
    places, labels = np.arange(collective.sum(n_rows)), None
    if data.targets.classes is not None:
        labels = np.zeros(len(places), np.int32)
        labels[first : first + n_rows] = to_host(data.targets.values[0])[rows]
        labels = collective.sum(labels)
    try:
        _, chosen = train_test_split(places, test_size=fraction, stratify=labels, random_state=seed)
    except ValueError as error:
        raise ValueError(
            f"Rows cannot be held out for n_iter_no_change with validation_fraction={fraction}. "
            f"Change that, or pass X_val and y_val. {error}"
        ) from None
    is_held_out = np.zeros(len(weights), bool)
    is_held_out[rows[chosen[(chosen >= first) & (chosen < first + n_rows)] - first]] = True
    held_out = weights * data.backend.asarray(is_held_out)
    return replace(data, weights=weights - held_out, held_out=held_out)


def with_rows_added(data: TrainingSet, more: TrainingSet) -> TrainingSet:
    """Append `more`, which has the same bins, as held-out rows. The result shares no table."""
    assert data.columns is None
    backend, xp = data.backend, data.backend.xp
    table = data.table if data.rows is None else rows_of_table(backend, data.table, data.rows)
    n_rows, n_more = table.n_rows, more.table.n_rows
    values = xp.concatenate([data.targets.values, more.targets.values], axis=1)
    return TrainingSet(
        backend,
        data.features,
        with_rows_of(backend, table, more.table),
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
    """The held-out rows as `fit` got them; each part may be None."""

    X_val: Any = None
    y_val: Any = None
    sample_weight_val: Any = None
    offset_val: Any = None

    def check(self, has_offset: bool) -> None:
        if any(part is not None for part in self) and (self.X_val is None or self.y_val is None):
            raise ValueError(
                "X_val and y_val must be given together, also for sample_weight_val or offset_val."
            )
        if self.X_val is not None and has_offset != (self.offset_val is not None):
            raise ValueError("With X_val, offset and offset_val must be given together.")


def _tolerance_scale(scoring: Any) -> ToleranceScale:
    """What `tol` is a share of. scikit-learn's scores have no unit, unless named "neg_..."."""
    if callable(scoring):
        return ToleranceScale.SCORE
    name = scoring or ""
    is_loss = name == "loss" or (name.startswith("neg_") and not name.endswith("_ratio"))
    return ToleranceScale.START if is_loss else ToleranceScale.ONE


def with_validation_rows(
    model: Any, data: TrainingSet, loss: Loss, validation: Validation
) -> TrainingSet:
    """The training set with the rows of `X_val`, if there are any."""
    if validation.X_val is None:
        return data
    try:
        more = _validation_set(model, data, validation)
    except ValueError as error:
        raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from None
    for output in range(more.targets.n_outputs):
        loss.check_domain(more.targets.of(output), more.weights, "y_val")
    return with_rows_added(data, more)


def set_of_output(model: Any, options: Any, data: TrainingSet, output: int) -> TrainingSet:
    """One output's targets, class weights and held-out rows, as if it were the only one."""
    class_weight, n_outputs = vars(model).get("class_weight"), data.targets.n_outputs
    data = replace(data, targets=data.targets.of(output))
    if isinstance(class_weight, list):
        if len(class_weight) != n_outputs:
            raise ValueError(f"class_weight must have a dict for each of the {n_outputs} outputs.")
        class_weight = [class_weight[output]]
    if class_weight is not None and n_outputs > 1:
        weights = with_class_weights(data.targets, data.weights, class_weight, False)
        data = replace(data, weights=weights)
    if (held_out := data.held_out) is None:
        splits = options.n_iter_no_change and options.validation_fraction
        return split_off(data, options.validation_fraction, model._seed) if splits else data
    if class_weight is not None:
        held_out = held_out * class_factors(data.targets, data.weights, class_weight, False)
    if not data.targets.collective.max(scalar(data.backend.xp.any(held_out))):
        raise ValueError("Every row of X_val has weight zero.")
    return replace(data, held_out=held_out)


def _validation_set(model: Any, data: TrainingSet, validation: Validation) -> TrainingSet:
    backend, classes = data.backend, data.targets.classes
    view = View.of(validation.X_val)
    model._check_columns(view, reset=False)
    y = as_columns(validation.y_val, view.n_rows)
    model._check_outputs(y)
    if (n_outputs := y.size // len(y)) != data.targets.n_outputs:
        raise ValueError(f"y_val has {n_outputs} outputs, and y has {data.targets.n_outputs}.")
    targets = read_targets(backend, y, classes)
    if classes is not None and scalar(targets.values.min()) < 0:
        label = to_host(y).T.item(int(targets.values.argmin()))
        raise ValueError(f"the label {label!r} is not among those of y.")
    weights = read_weights(backend, validation.sample_weight_val, len(y))
    table = view.in_bins(backend, data.table.bins)
    return TrainingSet(backend, data.features, table, targets, weights)


def with_scorers(
    model: Any,
    lane: BoostingLane,
    view: View,
    X_val: Any,
    data: TrainingSet,
    so_far: Callable[..., Any],
) -> BoostingLane:
    """The lane, with what scores its rows after a round, unless the loss does."""
    if isinstance(model.scoring, str) and model.scoring == "loss":
        return lane
    scorer = check_scoring(model, model.scoring)
    if data.held_out is None and lane.patience is None:
        return lane

    def scorer_of(rows: np.ndarray, X: Any, weights: Array) -> Callable[..., float]:
        y, options = as_given(data.targets, rows), weights_for(scorer, to_host(weights)[rows])
        on_device = data.backend.asarray(rows)
        offset = [to_host(by_row)[rows] for by_row in lane.offset]
        by_row = np.stack(offset, axis=1) if offset else None

        def score(history: BoostingHistory, raw: Array) -> float:
            current = so_far(history, (X, to_host(raw[:, on_device]).T))
            return scorer(current._with_offset(by_row), X, y, **options)

        return score

    if model._scores_training_rows:
        rows = np.flatnonzero(to_host(weights := _weights_of(data)))
        rows = np.sort(np.random.RandomState(model._seed).permutation(rows)[:_MOST_SCORED_ROWS])
        lane = replace(lane, train_scorer=scorer_of(rows, view.take(rows).X, weights))
    if data.held_out is None:
        return replace(lane, scorer=lane.train_scorer)
    if X_val is None:
        rows = np.flatnonzero(to_host(data.held_out))
        return replace(lane, scorer=scorer_of(rows, view.take(rows).X, data.held_out))
    return replace(
        lane, scorer=scorer_of(np.arange(view.n_rows, data.n_rows), X_val, data.held_out)
    )


def with_early_stopping(
    model: Any, options: Any, lane: BoostingLane, best_baseline: Callable[[], np.ndarray]
) -> BoostingLane:
    """The lane, with the model's patience and tolerance."""
    if options.n_iter_no_change is None:
        return lane
    constant, tolerance_scale = None, _tolerance_scale(model.scoring)
    if tolerance_scale is ToleranceScale.START and (lane.start.forest or model._start is None):
        constant = best_baseline()
    earlier = model._scores().get("validation_score_", np.empty(0))[: lane.start.n_rounds]
    return replace(
        lane,
        patience=int(options.n_iter_no_change),
        tolerance=float(model.tol),
        tolerance_scale=tolerance_scale,
        constant=constant,
        earlier_scores=earlier.tolist(),
    )
