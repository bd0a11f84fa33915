"""What workers do in a sharded fit: bin their rows, and run the estimator's `fit` on them."""

import pickle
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
from gpuensemble.data.binning import table_from
from gpuensemble.data.dataset import Dataset, Labels
from gpuensemble.data.features import Features
from gpuensemble.data.reading import read_features
from gpuensemble.data.targets import (
    Targets,
    as_columns,
    read_known_labels,
    read_labels,
    read_values,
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
    classes: np.ndarray | None


class Rows(NamedTuple):
    """Some binned rows, on the host."""

    codes: np.ndarray  # uint8 [feature, row]
    targets: np.ndarray  # values, or places in the classes
    weights: np.ndarray | None


def _one_column(y: Any) -> np.ndarray:
    if (y := as_columns(y, len(y))).size > len(y):
        raise ValueError(f"y should be a 1d array, got an array of {y.shape[1]} columns instead.")
    return y.reshape(-1)


def classes_in(y: Any) -> np.ndarray:
    return (read_labels(CpuBackend(1), _one_column(y)).classes or [])[0]


def merged_classes(all_classes: list[np.ndarray]) -> np.ndarray:
    return classes_in(np.concatenate(all_classes))


def n_counted(weights: Any, n_rows: int) -> int:
    rows = counted_rows(weights, n_rows)
    return n_rows if rows is None else len(rows)


def _labels_and_weights(y: Any, weights: Any, classes: np.ndarray) -> tuple[Targets, np.ndarray]:
    host, y = CpuBackend(1), _one_column(y)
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


def binned(config: ShardConfig, X: Any, y: Any, weights: Any) -> Rows:
    """A partition in the fit's bins, without the rows of weight zero."""
    host, y = CpuBackend(1), _one_column(y)
    codes, weights = codes_of(X, config.bins, config.device), read_weights(host, weights, len(y))
    if config.classes is None:
        (targets,) = read_values(host, y).values
    elif (targets := read_known_labels(host, y, [config.classes]).values[0]).min() < 0:
        raise ValueError(f"The label {y.item(targets.argmin())!r} of y_val is not among y's.")
    rows = Rows(codes, targets, weights)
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
        super().__init__(targets.values[0], source)
        self._on_host = targets

    def targets(self, backend: Backend, classifies: bool) -> Targets:
        return replace(self._on_host, values=backend.asarray(self._on_host.values))


def _validation(config: ShardConfig, rows: Rows, held_out: list[Rows]) -> dict[str, Any]:
    """A shard's validation arguments for `fit`. A row of weight zero keeps them non-empty."""
    padding = taken(rows, [0])._replace(weights=np.zeros(1))
    weighted = [
        piece._replace(weights=np.ones(len(piece.targets))) if piece.weights is None else piece
        for piece in held_out
    ]
    codes, y, weights = joined([padding, *weighted])
    y = y if config.classes is None else config.classes[y]
    return {"X_val": View(_ShardSource(config, codes)), "y_val": y, "sample_weight_val": weights}


class Finished(NamedTuple):
    """A round's trees, and what one shard has sent so far."""

    trees: Forest
    n_bytes: int
    n_trips: int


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

    def keep(trees: Forest) -> None:
        if queue:
            queue.put(pickle.dumps(Finished(trees, collective.n_bytes, collective.n_trips)))

    source, estimator = _ShardSource(config, rows.codes), access.shallow_copy(config.estimator)
    classes = None if config.classes is None else [config.classes]
    labels = _ShardLabels(Targets(rows.targets[None], classes, collective), source)
    options = {} if held_out is None else _validation(config, rows, held_out)
    try:
        with running_on(config.device):
            backend = training_backend(config.device, worker_threads())
            source.backend = cast(Backend, ShardBackend(backend, collective, earlier, keep))
            access.fit_to(estimator, Dataset(View(source), labels, rows.weights), **options)
    except WorkerLostError:
        return WorkerLostError()  # if raised, it would fill the workers' logs
    finally:
        if queue:
            queue.close()
    return estimator if collective.rank == 0 else None
