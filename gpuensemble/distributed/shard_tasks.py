"""What workers do in a sharded fit: bin their rows, and run the estimator's `fit` on them."""

import pickle
from collections import deque
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from gpuensemble.backends.calls import running_on
from gpuensemble.backends.choice import training_backend
from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable, Bins
from gpuensemble.data.dataset import Dataset, Labels
from gpuensemble.data.features import Features
from gpuensemble.data.reading import read_features
from gpuensemble.data.tables import table_from
from gpuensemble.data.targets import (
    Targets,
    as_columns,
    finite_floats,
    read_known_labels,
    read_labels,
    read_targets,
    read_weights,
)
from gpuensemble.data.views import Source, View
from gpuensemble.distributed.all_reduce import DaskCollective, WorkerLostError
from gpuensemble.distributed.binning import codes_of, counted_rows
from gpuensemble.distributed.cluster import dask_module, worker_threads
from gpuensemble.distributed.shard_backend import ShardBackend
from gpuensemble.estimators import access
from gpuensemble.training.class_weights import with_class_weights


class ShardConfig(NamedTuple):
    """What all shards of a fit share."""

    estimator: Any  # before the fit, with its seed fixed
    device: str
    header: Any  # X's first row, for its columns
    found: Bins  # that a first fit would find in the rows
    bins: Bins  # of the table, which in a warm start extend the earlier ones
    classes: list[np.ndarray] | None  # of each output
    loss: Any  # a booster's, since a fitted one is pickled without a function


class Rows(NamedTuple):
    """Some binned rows, on the host."""

    codes: np.ndarray  # uint8 [feature, row]
    targets: np.ndarray  # [output, row]: values, or places in the classes
    weights: np.ndarray | None
    offset: np.ndarray | None  # [column, row]


def classes_in(y: Any) -> list[np.ndarray]:
    """Each output's classes."""
    return read_labels(CpuBackend(1), as_columns(y, len(y))).classes or []


def merged_classes(all_classes: list[list[np.ndarray]]) -> list[np.ndarray]:
    return [classes_in(np.concatenate(found))[0] for found in zip(*all_classes, strict=True)]


def count_outputs(y: Any) -> int:
    return as_columns(y, len(y)).size // len(y)


def _as_given(values: np.ndarray) -> np.ndarray:
    """values[column, row] as a user would pass them."""
    return values[0] if len(values) == 1 else values.T


def n_counted(weights: Any, n_rows: int) -> int:
    rows = counted_rows(weights, n_rows)
    return n_rows if rows is None else len(rows)


def _labels_and_weights(y: Any, weights: Any, classes: np.ndarray) -> tuple[Targets, np.ndarray]:
    host, y = CpuBackend(1), as_columns(y, len(y))
    weights = read_weights(host, 1.0 if weights is None else weights, len(y))
    return read_known_labels(host, y, [classes]), np.asarray(weights)


def class_sizes(y: Any, weights: Any, classes: np.ndarray) -> np.ndarray:
    """Count each class's rows whose weight is above zero."""
    targets, weights = _labels_and_weights(y, weights, classes)
    return np.bincount(targets.values[0], weights > 0, len(classes))


def class_weighted(
    y: Any, weights: Any, classes: np.ndarray, class_weight: dict[Any, float]
) -> np.ndarray:
    targets, weights = _labels_and_weights(y, weights, classes)
    return with_class_weights(targets, weights, class_weight, balance_weights=False)


def weights_that_count(weights: Any, combined: np.ndarray) -> np.ndarray:
    """The row weights, with zero where a class weighs zero. The fit applies other class weights."""
    weights = read_weights(CpuBackend(1), weights, len(combined))
    return np.where(combined > 0, 1.0 if weights is None else weights, 0.0)


def binned(config: ShardConfig, X: Any, y: Any, weights: Any, offset: Any) -> Rows:
    """A partition in the fit's bins, without the rows of weight zero."""
    host, y = CpuBackend(1), as_columns(y, len(y))
    codes, weights = codes_of(X, config.bins, config.device), read_weights(host, weights, len(y))
    targets = read_targets(host, y, config.classes).values
    if config.classes is not None and targets.min() < 0:
        raise ValueError(f"The label {y.T.item(targets.argmin())!r} of y_val is not among y's.")
    if offset is not None:
        offset = np.full(len(y), offset) if np.isscalar(offset) else offset
        offset = finite_floats(host, offset.reshape(len(y), -1).T, "offset")
    rows = Rows(codes, targets, weights, offset)
    return rows if weights is None or weights.all() else taken(rows, weights > 0)


def taken(rows: Rows, which: Any) -> Rows:
    return Rows._make(None if array is None else array[..., which].copy() for array in rows)


def joined(pieces: list[Rows]) -> Rows:
    by_field = zip(*pieces, strict=True)
    return Rows._make(None if parts[0] is None else np.hstack(parts) for parts in by_field)


class _ShardSource(Source):
    def __init__(self, config: ShardConfig, codes: np.ndarray) -> None:
        super().__init__(config.header)
        self._config, self._codes, self.n_rows = config, codes, codes.shape[1]

    def found_bins(self, *arguments: Any) -> Bins:
        return self._config.found

    def for_training(
        self, backend: Backend, categories: Collection[int], max_bins: int, by: Any
    ) -> tuple[Features, BinnedTable]:
        return read_features(self.table, categories), self.in_bins(backend, self._config.bins, None)

    def in_bins(self, backend: Backend, bins: Bins, columns: np.ndarray | None) -> BinnedTable:
        return table_from(backend, self._codes, bins)


class _ShardLabels(Labels):
    """One shard's targets, numbered among the classes of all shards."""

    def __init__(self, targets: Targets, source: Source) -> None:
        super().__init__(_as_given(targets.values), source)
        self._on_host = targets

    def targets(self, backend: Backend, classifies: bool) -> Targets:
        return replace(self._on_host, values=backend.asarray(self._on_host.values))


def _validation(config: ShardConfig, rows: Rows, held_out: list[Rows]) -> dict[str, Any]:
    """A shard's validation arguments for `fit`. A row of weight zero keeps them non-empty."""
    padding = taken(rows, [0])._replace(weights=np.zeros(1))
    weighted = [
        piece._replace(weights=np.ones(piece.targets.shape[1])) if piece.weights is None else piece
        for piece in held_out
    ]
    codes, y, weights, offset = joined([padding, *weighted])
    if config.classes is not None:
        y = np.stack([classes[places] for classes, places in zip(config.classes, y, strict=True)])
    return {
        "X_val": View(_ShardSource(config, codes)),
        "y_val": _as_given(y),
        "sample_weight_val": weights,
        "offset_val": None if offset is None else _as_given(offset),
    }


class Finished(NamedTuple):
    """A round's trees, and what one shard has sent so far."""

    trees: Forest
    n_bytes: int
    n_trips: int
    progress: str  # for the client's bar, as of the round before


def train(
    config: ShardConfig,
    rows: Rows,
    held_out: list[Rows] | None,
    earlier: list[Forest],
    actor: bytes,
    rank: int,
    n_shards: int,
    queue_name: str,
) -> Any:
    """Fit on one shard. The first reports each new round to the queue, and returns the model."""
    collective = DaskCollective(actor, rank, n_shards)
    dask_module().secede()  # or two fits could each hold a thread that the other waits for

    queue = dask_module().Queue(queue_name) if collective.rank == 0 else None

    progress = deque([""], 1)

    def keep(trees: Forest) -> None:
        if queue:
            queue.put(
                pickle.dumps(Finished(trees, collective.n_bytes, collective.n_trips, *progress))
            )

    source, estimator = _ShardSource(config, rows.codes), access.shallow_copy(config.estimator)
    labels = _ShardLabels(Targets(rows.targets, config.classes, collective), source)
    options = {} if held_out is None else _validation(config, rows, held_out)
    if config.loss is not None:
        estimator.loss, options["show_progress"] = config.loss, progress.append
        options["offset"] = None if rows.offset is None else _as_given(rows.offset)
    try:
        with running_on(config.device):
            backend = training_backend(config.device, worker_threads())
            source.backend = cast(Backend, ShardBackend(backend, collective, iter(earlier), keep))
            access.fit_to(estimator, Dataset(View(source), labels, rows.weights), **options)
    except WorkerLostError:
        return WorkerLostError()  # if raised, it would fill the workers' logs
    finally:
        if queue:
            queue.close()
    return estimator if collective.rank == 0 else None
