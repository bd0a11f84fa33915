"""Predicting with a forest: new rows in pieces of bounded size, training rows out of bag."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.threads import ranges
from gpuensemble.core.arrays import module_of, to_device_of
from gpuensemble.core.forest import Forest
from gpuensemble.core.model import FittedTrees, Link
from gpuensemble.core.table import BinnedTable
from gpuensemble.training.sampling import Sampler
from gpuensemble_kernels.common.boosting.links import exponentiate, logarithms, softmax
from gpuensemble_kernels.common.compile import Array

_MIN_PIECE_ROWS = 256


def in_pieces(
    backend: Backend,
    shape: tuple[int, int],
    binned: Callable[[slice | None], BinnedTable],
    width: int,
    like: Any,
    compute: Callable[[Backend, BinnedTable], Array],
) -> Array:
    """Join the results for pieces of a table's rows, beside `like`. A row needs `width` floats.

    `binned` gives a piece, or for None the whole.
    """
    n_rows, n_features = shape
    step = max(_MIN_PIECE_ROWS, backend.scratch_bytes() // (8 * (n_features + width)))
    if n_rows <= step:
        return to_device_of(like, compute(backend, binned(None)))
    results = None
    for first, end in ranges(n_rows, step):
        piece = to_device_of(like, compute(backend, binned(slice(first, end))))
        if results is None:
            results = module_of(piece).empty((n_rows, piece.shape[1]), piece.dtype)
        results[first:end] = piece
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


def class_scores(link: Link, backend: Backend, raw: Array) -> Array:
    """[row, class]: log-probabilities, but for a constant in each row and output."""
    raw = raw if link.scale == 1 else raw * link.scale
    if link.inverse == "softmax":
        return raw
    scores = backend.xp.zeros((len(raw), 2 * raw.shape[1]))
    scores[:, 1::2] = raw
    return scores


def inverse_link(link: Link, backend: Backend, raw: Array) -> Array:
    """Means, or every class's probability, from raw[row, k], which may be overwritten."""
    if link.inverse == "exponential":
        raw = backend.xp.ascontiguousarray(raw)
        backend.for_each(exponentiate, len(raw), raw)
    elif link.inverse != "identity":
        scores = class_scores(link, backend, raw)
        by_output = scores.reshape(-1, 2) if link.inverse == "sigmoid" else scores
        return probabilities(backend, by_output).reshape(scores.shape)
    elif link.ranks:
        rising = backend.xp.sort(raw + 0.0, axis=1)  # equal zeros may be sorted either way
        return backend.xp.stack([rising[:, rank] for rank in link.ranks], axis=1)
    return raw


def member_prediction(model: FittedTrees, backend: Backend, table: BinnedTable) -> Array:
    """float64 [row, channel]: the means or probabilities of a forest or a boosted model."""
    if model.combination == "mean":
        return mean_prediction(model.forest, backend, table)
    return inverse_link(model.link, backend, model.raw_predictions(backend, table).T)


def log_probabilities(backend: Backend, shares: Array) -> Array:
    """For shares[row, class]. NumPy's and CuPy's logarithms differ in the last bits."""
    logs = backend.xp.array(backend.asarray(shares), order="C")
    backend.for_each(logarithms, len(logs), logs)
    return to_device_of(shares, logs)


def out_of_bag_totals(
    backend: Backend,
    table: BinnedTable,
    forest: Forest,
    draws: Iterable[tuple[Sampler, np.ndarray]],
    one_by_one: bool,
) -> Iterator[tuple[Array, Array]]:
    """After more and more trees: each row's sum over those that never drew it, and their number.

    `draws` holds a sampler and seeds for each run of trees, in order.
    """
    xp, first = backend.xp, 0
    totals, n_votes = xp.zeros((table.n_rows, forest.n_channels)), xp.zeros(table.n_rows, np.int64)
    step = 1 if one_by_one else max(1, backend.scratch_bytes() // (5 * table.n_rows))
    for stored, seeds in draws:
        sampler = stored.on(backend)
        for start in range(0, len(seeds), step):
            drawn = sampler.counts(backend, seeds[start : start + step])
            backend.add_predictions(table, forest.part(first, first + len(drawn)), totals, drawn)
            n_votes += (drawn == 0).sum(axis=0)
            first += len(drawn)
            yield totals, n_votes


def tree_predictions(
    backend: Backend, table: BinnedTable, forest: Forest, n_classes: list[int] | None
) -> Array:
    """float64 [output, tree, row]: each tree's prediction, with a class as its index."""
    roots, predictions = backend.resident(
        forest.derived,
        ("leaf predictions", *(n_classes or ())),
        lambda: (forest.node_start[:-1], forest.leaf_predictions(n_classes)),
    )
    return predictions[:, (leaf_numbers(forest, backend, table) + roots).T]
