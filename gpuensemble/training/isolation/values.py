"""The numbers that isolation trees cut. A category's is how rare it is."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.core.table import MISSING_LEVEL, Kind, Levels, count_places
from gpuensemble.data.features import Features
from gpuensemble.data.levels import count_levels, level_features, level_places
from gpuensemble.data.sparse import SparseFeatures
from gpuensemble_kernels.common.arithmetic import log
from gpuensemble_kernels.common.isolation import Values

_NONE = np.empty(0, np.int64)


class Rarities(NamedTuple):
    """The levels of each category column, and a number for each place of its lookups."""

    levels: dict[int, Levels]
    by_place: dict[int, np.ndarray]


def _rarities(places: np.ndarray, n_places: int, weights: np.ndarray | None) -> np.ndarray:
    """Minus the logarithm of each level's share. A missing value is one more level.

    A fraction of its rank is added, so that equally common levels can be cut apart. A new name
    is like the middle one of those that only one row has, or else like the rarest.
    """
    counts = np.bincount(places, minlength=n_places)
    totals = counts if weights is None else np.bincount(places, weights / weights.max(), n_places)
    seen = np.flatnonzero(counts)
    seen = seen[np.argsort(-totals[seen], kind="stable")]
    shares = np.maximum(totals[seen] / totals[seen[0]], np.finfo(float).tiny)
    found = np.arange(len(seen)) / len(seen) - log(shares)
    single = found[counts[seen] == 1]
    by_place = np.full(n_places, single[len(single) // 2] if len(single) else found[-1])
    by_place[MISSING_LEVEL] = found[0]  # if there was none; as among numbers, it joins the most
    by_place[seen] = found
    return by_place


def find_rarities(
    features: Features, categories: Collection[int], weights: np.ndarray | None
) -> Rarities:
    """From rows whose weights are all above zero."""
    found = Rarities({}, {})
    for j in sorted({*categories, *np.flatnonzero(features.kinds() == Kind.CATEGORY).tolist()}):
        column, label = features.column(j), features.label(j)
        levels = found.levels[j] = level_features(j, count_levels(column, label))[0]
        places = level_places(levels, column, label)
        found.by_place[j] = _rarities(places, count_places(levels), weights)
    return found


def values_of(features: Features, rarities: Rarities) -> Values:
    """All its rows, on the host."""
    n_columns = features.shape[1]
    if isinstance(features, SparseFeatures) and features.stays_sparse(bool(rarities.levels)):
        matrix = features.matrix
        indices = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
        return Values(matrix.data.astype(np.float64), *indices, n_columns)
    values, unread = np.empty(features.shape), {j: {} for j in rarities.levels}  # type: ignore[var-annotated]
    for slab in features.slabs(CpuBackend(1), unread, n_columns, reread=False):
        values[:, slab.first : slab.end] = slab.values
    for j, levels in rarities.levels.items():
        places = level_places(levels, features.column(j), features.label(j))
        values[:, j] = rarities.by_place[j][places]
    return Values(values.reshape(-1), _NONE, _NONE, n_columns)
