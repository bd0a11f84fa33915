"""Running rows through a forest: new ones in pieces of bounded size, and its own out of bag."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import beside, module_of
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable, Bins
from gpuensemble.data.binning import bin_with
from gpuensemble.data.features import Features
from gpuensemble.training.sampling import Sampler
from gpuensemble_kernels.common.boosting.links import softmax
from gpuensemble_kernels.common.compile import Array

_MIN_PIECE_ROWS = 256


def in_pieces(
    backend: Backend,
    features: Features,
    bins: Bins,
    width: int,
    like: Any,
    compute: Callable[[Backend, BinnedTable], Array],
) -> Array:
    """Join the results for pieces of the rows, beside `like`. A row needs `width` floats."""
    n_rows, n_features = features.shape
    step = max(_MIN_PIECE_ROWS, backend.scratch_bytes() // (8 * (n_features + width)))
    if n_rows <= step:
        return beside(like, compute(backend, bin_with(backend, features, bins)))
    results = None
    for first in range(0, n_rows, step):
        rows = slice(first, first + step)
        piece = beside(like, compute(backend, bin_with(backend, features.take(rows), bins)))
        if results is None:
            results = module_of(like).empty((n_rows, piece.shape[1]), piece.dtype)
        results[rows] = piece
    return results


def mean_prediction(forest: Forest, backend: Backend, table: BinnedTable) -> Array:
    """float64 [row, channel]."""
    totals = backend.xp.zeros((table.n_rows, forest.n_channels))
    backend.add_predictions(table, forest, totals)
    totals /= len(forest)
    return totals


def leaf_numbers(forest: Forest, backend: Backend, table: BinnedTable) -> Array:
    """int64 [row, tree]."""
    leaves = backend.xp.empty((table.n_rows, len(forest)), np.int64)
    backend.find_leaves(table, forest, leaves)
    return leaves


def probabilities(backend: Backend, scores: Array) -> Array:
    """The softmax of scores[row, class], which may be overwritten."""
    scores = backend.xp.ascontiguousarray(scores)
    backend.for_each(softmax, len(scores), scores)
    return scores


def out_of_bag_prediction(
    backend: Backend,
    table: BinnedTable,
    forest: Forest,
    draws: Iterable[tuple[Sampler, np.ndarray]],
) -> Array:
    """Each row's mean over the trees that never drew it, or NaN if all did.

    `draws` holds a sampler and seeds for each run of trees, in order.
    """
    xp, first = backend.xp, 0
    totals, n_votes = xp.zeros((table.n_rows, forest.n_channels)), xp.zeros(table.n_rows, np.int64)
    step = max(1, backend.scratch_bytes() // (5 * table.n_rows))
    for stored, seeds in draws:
        sampler = stored.on(backend)
        for start in range(0, len(seeds), step):
            drawn = sampler.counts(backend, seeds[start : start + step])
            backend.add_predictions(table, forest.part(first, first + len(drawn)), totals, drawn)
            n_votes += (drawn == 0).sum(axis=0)
            first += len(drawn)
    return totals / xp.where(n_votes > 0, n_votes, np.nan)[:, None]


def tree_predictions(
    backend: Backend, table: BinnedTable, forest: Forest, n_classes: list[int] | None
) -> Array:
    """float64 [output, tree, row]: each tree's own prediction, with a class as its index."""
    leaves = leaf_numbers(forest, backend, table) + backend.asarray(forest.node_start[:-1])
    return backend.asarray(forest.leaf_predictions(n_classes))[:, leaves.T]
