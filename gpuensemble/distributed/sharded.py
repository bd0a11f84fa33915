"""Sharding rows: each worker boosts on a run of them, and the client keeps the finished rounds."""

import pickle
from contextlib import closing, suppress
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from tqdm.auto import tqdm

from gpuensemble.core.table import Bins
from gpuensemble.data.extension import extended
from gpuensemble.data.reading import as_table, declared_categories, names_of
from gpuensemble.distributed import shard_tasks
from gpuensemble.distributed.all_reduce import WorkerLostError, start_actor
from gpuensemble.distributed.binning import Reading, find_bins, header_of
from gpuensemble.distributed.cluster import (
    Cluster,
    ResultLostError,
    Worker,
    check_fits,
    dask_module,
)
from gpuensemble.distributed.partitions import constant, merged, parts_of, runs_within, task
from gpuensemble.distributed.shard_tasks import Finished, ShardConfig
from gpuensemble.estimators import access
from gpuensemble.estimators._base import parameters
from gpuensemble.estimators._base.boosting.booster import Booster
from gpuensemble.estimators._base.boosting.held_out import Validation
from gpuensemble.estimators._base.boosting.other_names import refuse_other_names
from gpuensemble.estimators.adaboost import AdaBoostRegressor
from gpuensemble.training.adaboost.tree_learners import SHALLOW_DEPTH
from gpuensemble.training.class_weights import balancing_factors

_MOST_FRUITLESS_TRIES = 3
_BYTES_PER_ROW, _BYTES_PER_PREDICTION = 48, 40


def _refused_options(model: Any, validates: bool) -> dict[str, bool]:
    if isinstance(model, Booster):
        stops = validates or vars(model).get("early_stopping", model.n_iter_no_change)
        return {
            "max_depth=None with no max_leaf_nodes": not (model.max_depth or model.max_leaf_nodes),
            "a scoring other than 'loss'": bool(stops) and model.scoring != "loss",
        }
    if isinstance(model, AdaBoostRegressor) or (tree := access.base_tree(model)) is None:
        return {"AdaBoostRegressor, which resamples, or an estimator that is no tree": True}
    depth = min(tree.max_depth or np.inf, (tree.max_leaf_nodes or np.inf) - 1)
    return {
        "sampling='resample'": model.sampling == "resample",
        f"trees with no max_depth of {SHALLOW_DEPTH} or less": depth > SHALLOW_DEPTH,
        "trees with splitter='random'": tree.splitter == "random",
        "trees with ccp_alpha": tree.ccp_alpha > 0,
        "trees with class_weight": tree.class_weight is not None,
        "trees with monotonic_cst": tree.monotonic_cst is not None and any(tree.monotonic_cst),
    }


def check_can_shard(model: Any, options: dict[str, Any]) -> None:
    known = {"offset", *Validation._fields} if isinstance(model, Booster) else set()
    given = {name for name, value in options.items() if value is not None}
    if known:
        refuse_other_names(type(model), given - known, TypeError)
    refused = dict.fromkeys(given - known, True) | _refused_options(model, "X_val" in given)
    if causes := [cause for cause, applies in refused.items() if applies]:
        raise ValueError(f"Boosting on shards of the rows cannot take {causes[0]}.")
    Validation(*map(options.get, Validation._fields)).check(has_offset="offset" in given)


class _Table:
    """Parts, and where the rows that count start in each."""

    def __init__(self, cluster: Cluster, X: Any, y: Any, weights: Any, offset: Any) -> None:
        self.parts = parts_of(cluster, X, y, weights, offset)
        self.parts_to_bin = self.parts  # their weights include those of the classes
        self.header = cluster.result_of(task(header_of, self.parts[0].X))
        self._count(cluster)

    def weigh_classes(self, cluster: Cluster, classes: np.ndarray, class_weight: Any) -> None:
        """Apply class weights, since they shape the bins and a class of weight zero is left out."""
        known = constant(classes)
        if class_weight == "balanced":
            sizes = [task(shard_tasks.class_sizes, p.y, p.weights, known) for p in self.parts]
            (factors,) = balancing_factors(cluster.result_of(merged(sum, sizes))[None])
            class_weight = dict(zip(classes, factors, strict=True))
        shared = known, constant(class_weight)
        self.parts_to_bin = [
            part._replace(weights=task(shard_tasks.class_weighted, part.y, part.weights, *shared))
            for part in self.parts
        ]
        self.parts = [
            part._replace(weights=task(shard_tasks.weights_that_count, part.weights, other.weights))
            for part, other in zip(self.parts, self.parts_to_bin, strict=True)
        ]
        self._count(cluster)

    def _count(self, cluster: Cluster) -> None:
        counts = [part.n_rows for part in self.parts]
        if self.parts[0].weights is not None:
            tasks = [task(shard_tasks.n_counted, part.weights, part.n_rows) for part in self.parts]
            counts = cluster.result_of(task(list, tasks))
        self.starts, self.n_rows = np.cumsum([0, *counts]), sum(counts)
        if not self.n_rows:
            raise ValueError("Sample weights must contain at least one non-zero number.")

    def shares(self, config: Any, n_shards: int) -> list[list[Any]]:
        """For each shard, its binned pieces."""
        pieces = [task(shard_tasks.binned, config, *part[:4]) for part in self.parts]
        bounds, sizes = self.n_rows * np.arange(n_shards + 1) // n_shards, np.diff(self.starts)
        return [
            [
                pieces[number]
                if end - first == sizes[number]
                else task(shard_tasks.taken, pieces[number], slice(first, end))
                for number, first, end in runs_within(self.starts, *span)
            ]
            for span in pairwise(bounds.tolist())
        ]


class ShardedFit:
    """The client's side of a boosted fit whose rows are divided among the workers."""

    def __init__(
        self, cluster: Cluster, model: Any, X: Any, y: Any, weights: Any, options: dict[str, Any]
    ) -> None:
        self._cluster, self._model = cluster, model
        self._table = _Table(cluster, X, y, weights, options.get("offset"))
        self._loss = model.loss if isinstance(model, Booster) else None
        draft, self._held_out = access.shallow_copy(model), None
        earlier = access.warm_start_trees(draft) if isinstance(model, Booster) else None
        access.check_columns(draft, self._table.header, reset=earlier is None)
        if options.get("X_val") is not None:
            self._held_out = _Table(cluster, *map(options.get, Validation._fields))
            access.check_columns(draft, self._held_out.header, reset=False)
        classes, device, self._n_raw = None, access.engine_option(draft, "device"), 1
        self._check_memory(cluster.workers())  # at once, and again when the classes are known
        n_outputs = cluster.result_of(task(shard_tasks.count_outputs, self._table.parts[0].y))
        if is_classifier(model):
            found = [task(shard_tasks.classes_in, part.y) for part in self._table.parts]
            classes = cluster.result_of(merged(shard_tasks.merged_classes, found))
            if (
                class_weight := getattr(model, "class_weight", None)
            ) is not None and n_outputs == 1:
                self._table.weigh_classes(cluster, classes[0], class_weight)
        is_by_class = isinstance(model, Booster) and classes and len(classes[0]) > 2
        self._n_raw = len(classes[0]) if classes and is_by_class else n_outputs
        self._check_memory(cluster.workers())
        draft = access.shallow_copy(model)
        draft.random_state, draft.verbose = parameters.seed_of(model.random_state), 0
        bins = self._bins(device, earlier.bins if earlier else None)
        self._config = ShardConfig(draft, device, self._table.header, *bins, classes, self._loss)
        quantiles = vars(model).get("quantile", vars(model).get("alpha"))
        n_lanes = n_outputs * np.size(quantiles)
        most_rounds = vars(model).get("max_iter") or model.n_estimators
        self._n_rounds = n_lanes * (most_rounds - (len(model) if earlier else 0))
        self.finished: list[Finished] = []

    def _bins(self, device: str, earlier: Bins | None) -> tuple[Bins, Bins]:
        """Find the two sets of bins that `ShardConfig` holds."""
        chosen = access.engine_option(self._model, "categorical_features")
        max_bins = access.engine_option(self._model, "max_bins")
        parts, header = self._table.parts_to_bin, self._table.header
        categories = earlier.levels if earlier else declared_categories(chosen, as_table(header))
        reading = Reading(device, frozenset(categories))
        found = find_bins(self._cluster, parts, header, reading, int(max_bins))
        if earlier is None:
            return found, found
        extension = extended(earlier, found, int(max_bins), names_of(as_table(header)))
        return found, extension.bins.with_digits

    def _check_memory(self, workers: list[Worker]) -> None:
        n_features = self._table.header.shape[1]
        n_rows = self._table.n_rows + (self._held_out.n_rows if self._held_out else 0)
        row_bytes = 2 * n_features + _BYTES_PER_ROW + _BYTES_PER_PREDICTION * self._n_raw
        for worker in workers:
            check_fits(
                worker,
                n_rows // len(workers) * row_bytes,
                f"Each of {len(workers)} workers must hold its share of {n_rows:,} rows by "
                f"{n_features:,} features, binned and with their running state",
                "Add workers, give them more memory, or use fewer rows or features.",
            )

    def fitted(self) -> Any:
        """A copy of the estimator. If a worker is lost, the others share its rows and go on."""
        n_fruitless, title, is_quiet = 0, type(self._model).__name__, not self._model.verbose
        with tqdm(total=self._n_rounds, desc=title, unit="round", disable=is_quiet) as bar:
            while n_fruitless < _MOST_FRUITLESS_TRIES:
                n_before = len(self.finished)
                try:
                    fitted = self._try(bar)
                except WorkerLostError:
                    n_fruitless = n_fruitless + 1 if len(self.finished) == n_before else 0
                    continue
                finally:
                    self._cluster.free_all()
                fitted.random_state, fitted.verbose = self._model.random_state, self._model.verbose
                if self._loss is not None:
                    fitted.loss = self._loss
                return fitted
        raise RuntimeError(
            f"Workers were lost {_MOST_FRUITLESS_TRIES} times in a row with no round finished, "
            "perhaps for lack of memory. See their logs."
        )

    def _try(self, bar: tqdm) -> Any:
        cluster = self._cluster
        workers = cluster.workers()[: self._table.n_rows]
        self._check_memory(workers)
        addresses, config = [worker.address for worker in workers], constant(self._config)
        _alive, actor = start_actor(cluster, addresses)
        shares = self._table.shares(config, len(workers))
        held_out = self._held_out.shares(config, len(workers)) if self._held_out else None
        earlier = constant([finished.trees for finished in self.finished])
        with closing(dask_module().Queue(client=cluster.client)) as queue:
            tasks = []
            for rank, address in enumerate(addresses):
                with dask_module("dask").annotate(workers=[address]):
                    rows = task(shard_tasks.joined, shares[rank])
                    inputs = config, rows, held_out and held_out[rank], earlier, actor
                    tasks.append(task(shard_tasks.train, *inputs, rank, len(workers), queue.name))
            futures = cluster.compute(tasks, optimize_graph=False)
            return self._watch(futures, addresses, queue, bar)

    def _watch(self, futures: list[Any], addresses: list[str], queue: Any, bar: tqdm) -> Any:
        results: dict[Any, Any] = {}
        while waiting := [future for future in futures if future not in results]:
            done = self._cluster.some_done(waiting)
            news = queue.get(batch=True)
            self.finished += map(pickle.loads, news)
            bar.set_postfix_str(self.finished[-1].progress if self.finished else "", refresh=False)
            bar.update(len(news))
            if lost := {*addresses} - {worker.address for worker in self._cluster.workers()}:
                if addresses[0] in lost:
                    queue.close()  # on its behalf
                raise WorkerLostError
            for future in done:
                with suppress(ResultLostError):
                    results[future] = self._cluster.fetched(future)
            if any(isinstance(result, WorkerLostError) for result in results.values()):
                raise WorkerLostError
        return results[futures[0]]
