"""The rows on which a boosted model is judged as it trains."""

from dataclasses import replace

import numpy as np
from sklearn.model_selection import train_test_split

from gpuensemble.core.arrays import to_host
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.binning import rows_of_table
from gpuensemble.data.targets import Targets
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
