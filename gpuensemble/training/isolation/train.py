"""Growing isolation trees, and making bins of their thresholds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.backends.threads import ranges
from gpuensemble.core.arrays import to_host
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import Bins, Feature, Kind
from gpuensemble.data.features import Features
from gpuensemble.training.isolation.values import Rarities, values_of
from gpuensemble.training.sampling import Sampler, tree_keys
from gpuensemble_kernels.common import isolation
from gpuensemble_kernels.common.arithmetic import log
from gpuensemble_kernels.common.isolation import IsolationTrees, Values
from gpuensemble_kernels.common.nodes import MAX_FEATURES, VALUE_LEAF, pack_test
from gpuensemble_kernels.common.records import MISSING, N_CODES

_MOST_EDGES = MISSING - 1
_GRID = 2.0**-28  # of path lengths, whose sums are then exact
_NODE_BYTES = 4 * isolation.N_FIELDS + 8
_MOST_DRAWS_ON_GPU = 1024  # where a tree has one thread


class _Nodes(NamedTuple):
    """The nodes of several trees, end to end."""

    fields: np.ndarray  # int32 [node, field]
    thresholds: np.ndarray  # float64 [node]
    sizes: np.ndarray  # int64 [tree]


def mean_path_length(n_rows: np.ndarray) -> np.ndarray:
    """Of a tree that isolates so many rows (Liu, Ting and Zhou, 2008), as scikit-learn has it."""
    others = np.maximum(n_rows - 1.0, 1.0)
    lengths = 2 * (log(others) + np.euler_gamma) - 2 * others / (others + 1)
    return np.where(n_rows > 2, np.rint(lengths / _GRID) * _GRID, n_rows - 1.0)


def depth_limit(n_draws: int) -> int:
    """That of a balanced tree. Rows that lie deeper are no outliers."""
    return (max(n_draws, 2) - 1).bit_length()


def _grown(
    backend: Backend,
    features: Features,
    rarities: Rarities,
    sampler: Sampler,
    seeds: np.ndarray,
    subspaces: np.ndarray,
) -> _Nodes:
    """Only the rows that these trees draw are read."""
    xp, shape = backend.xp, (len(seeds), 2 * sampler.n_draws - 1)
    keys, drawn = backend.asarray(tree_keys(seeds)), xp.empty((shape[0], sampler.n_draws), np.int32)
    weights = backend.asarray(sampler.cumulative_weight)
    given = keys, features.shape[0], weights, sampler.distinct, drawn
    backend.for_each(isolation.draw_positions, len(seeds), *given, item_work=9 * sampler.n_draws)
    rows, places = np.unique(to_host(drawn).reshape(-1), return_inverse=True)
    *arrays, n_columns = values_of(features.take(rows), rarities)
    values = Values._make([*map(backend.asarray, arrays), n_columns])
    trees = IsolationTrees(
        backend.asarray(places.astype(np.int32).reshape(drawn.shape)),
        xp.zeros((*shape, isolation.N_FIELDS), np.int32),
        xp.zeros(shape),
        xp.zeros(len(seeds), np.int64),
    )
    depth = depth_limit(sampler.n_draws)
    growth = values, keys, backend.asarray(subspaces), depth, trees
    work = 10 * depth * sampler.n_draws
    backend.for_each(isolation.grow_isolation_tree, len(seeds), *growth, item_work=work)
    fields, thresholds, sizes = map(to_host, trees[1:])
    is_used = np.arange(shape[1]) < sizes[:, None]
    return _Nodes(fields[is_used], thresholds[is_used], sizes)


def _in_bins(
    columns: np.ndarray, thresholds: np.ndarray, kinds: np.ndarray, rarities: Rarities
) -> tuple[Bins, np.ndarray, np.ndarray]:
    """Bins with every threshold as an edge; and each split's feature and last bin to go left.

    A column gets a further feature for each 254 thresholds after its first.
    """

    def feature(column: int, edges: np.ndarray) -> Feature:
        if column not in rarities.levels:
            return Feature(column, int(kinds[column]), edges)
        lookup = edges.searchsorted(rarities.by_place[column])
        return Feature.looked_up(column, Kind.ORDERED, lookup)

    features = [feature(column, np.empty(0)) for column in range(len(kinds))]
    numbers, last_left = np.empty((2, len(columns)), np.int64)
    order = np.argsort(columns, kind="stable")
    tested, starts = np.unique(columns[order], return_index=True)
    for column, splits in zip(tested.tolist(), np.split(order, starts[1:]), strict=False):
        edges, ranks = np.unique(thresholds[splits] + 0.0, return_inverse=True)
        part, last_left[splits] = np.divmod(ranks, _MOST_EDGES)
        numbers[splits] = np.where(part, len(features) + part - 1, column)
        parts = [feature(column, edges[a:b]) for a, b in ranges(len(edges), _MOST_EDGES)]
        features[column] = parts[0]
        features += parts[1:]
    if len(features) > MAX_FEATURES:
        raise ValueError("The trees have too many thresholds. Lower max_samples or n_estimators.")
    return Bins.of_features(features, rarities.levels), numbers, last_left


def train_isolation_trees(
    backend: Backend,
    features: Features,
    rarities: Rarities,
    sampler: Sampler,
    seeds: np.ndarray,
    subspaces: np.ndarray,
    report: Callable[[int], object],
) -> tuple[Forest, Bins]:
    """Trees whose leaves hold path lengths. `features` has the rows that the sampler may draw."""
    if sampler.n_draws > _MOST_DRAWS_ON_GPU and backend.name != CpuBackend.name:
        backend = CpuBackend(backend.n_threads)
    most = backend.scratch_bytes() // (2 * sampler.n_draws * _NODE_BYTES)
    groups = []
    for first, end in ranges(len(seeds), max(most, backend.n_threads)):
        with backend.stage("growing isolation trees"):
            own = seeds[first:end], subspaces[first:end]
            groups.append(_grown(backend, features, rarities, sampler, *own))
        report(end - first)
    grown = _Nodes(*map(np.concatenate, zip(*groups, strict=True)))
    is_leaf = grown.fields[:, isolation.COLUMN] == isolation.LEAF
    splits, leaves = grown.fields[~is_leaf].T, grown.fields[is_leaf].T
    tested = splits[isolation.COLUMN], grown.thresholds[~is_leaf]
    bins, numbers, last_left = _in_bins(*tested, features.kinds(), rarities)
    n_rows = leaves[isolation.END_ROW] - leaves[isolation.FIRST_ROW]
    value_start = np.r_[0, np.cumsum(grown.sizes // 2 + 1)]
    nodes = np.full((len(is_leaf), 2), VALUE_LEAF, np.uint32)
    tests = pack_test(numbers, last_left, splits[isolation.MISSING_LEFT])  # type: ignore[arg-type]
    nodes[~is_leaf] = np.c_[tests, splits[isolation.LINK]]
    nodes[is_leaf, 1] = np.arange(len(n_rows)) - value_start[:-1].repeat(np.diff(value_start))
    forest = Forest(
        node_start=np.r_[0, np.cumsum(grown.sizes)],
        value_start=value_start,
        nodes=nodes,
        gain=np.zeros(len(nodes)),
        leaf_weight=n_rows.astype(np.float64),
        leaf_rows=n_rows,
        values=(leaves[isolation.DEPTH] + mean_path_length(n_rows))[:, None],
        ranks=np.empty((len(seeds), 0, N_CODES), np.uint8),
    )
    return forest, bins
