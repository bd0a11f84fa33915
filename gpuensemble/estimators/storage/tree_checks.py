"""Checks of stored bins, trees and draws. Kernels follow their indices without looking."""

from typing import Any

import numpy as np

from gpuensemble.core.forest import Forest
from gpuensemble.core.mixture import LevelStatistics
from gpuensemble.core.table import FIRST_LEVEL, Bins, Kind, Levels, count_places
from gpuensemble.data.reading import MAX_ROWS
from gpuensemble.training.leaf_rows import LeafRows
from gpuensemble.training.sampling import MAX_DRAWS, Sampler
from gpuensemble_kernels.common.nodes import (
    CLASS_LEAF,
    FEATURE_SHIFT,
    LINK,
    MAX_FEATURES,
    TEST,
    VALUE_LEAF,
)
from gpuensemble_kernels.common.records import MISSING, N_CODES

#: The lowest and highest code of each table of levels that has been checked, by its id.
CodeRanges = dict[int, np.ndarray]


def require(holds: Any, flaw: str) -> None:
    if not holds:
        raise ValueError(flaw)


def check_array(name: str, array: Any, dtype: Any, *shape: int | None) -> None:
    """A length of None may be any."""
    fits = isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == len(shape)
    fits = fits and all(wanted in (None, n) for wanted, n in zip(shape, array.shape, strict=True))
    require(fits, f"{name} has the wrong type or shape")


def check_count(name: str, count: Any, lowest: int, highest: int) -> None:
    is_whole = isinstance(count, int | np.integer) and not isinstance(count, bool)
    require(is_whole and lowest <= count <= highest, f"{name} is out of range")


def check_indices(name: str, indices: np.ndarray, n: int) -> None:
    require(((indices >= 0) & (indices < n)).all(), f"{name} is out of range")


def _check_starts(name: str, starts: Any, n_items: int, lowest: int, highest: int) -> None:
    check_array(name, starts, np.int64, None)
    check_indices(name, starts, n_items + 1)
    spans_all = len(starts) > 1 and starts[0] == 0 and starts[-1] == n_items
    sizes = np.diff(starts)
    require(spans_all and lowest <= sizes.min() <= sizes.max() <= highest, f"{name} is wrong")


def _code_range(levels: Levels, known: CodeRanges) -> np.ndarray:
    """Members share tables, and one may have millions of names."""
    if id(levels) not in known:
        require({*map(type, levels.keys())} <= {str, int, float}, "a level has no proper name")
        require({*map(type, codes := levels.values())} <= {int}, "a level's code is no integer")
        known[id(levels)] = np.array([min(codes), max(codes)] if codes else [])
    return known[id(levels)]


def check_bins(
    bins: Bins, n_columns: int, code_ranges: CodeRanges, lacks: Kind = Kind.DIGIT
) -> None:
    """A mixture's bins have digits and lack statistics. All others lack digits."""
    check_array("sources", bins.sources, np.int32, None)
    check_indices("a feature's column", bins.sources, n_columns)
    n_features = n_columns + len(bins.sources)
    check_array("kinds", bins.kinds, np.uint8, n_features)
    check_indices("a feature's kind", bins.kinds, len(Kind))
    require(lacks not in bins.kinds, "a feature's kind is out of range")
    check_array("edges", bins.edges, np.float64, None)
    check_array("edge_start", bins.edge_start, np.int64, n_features + 1)
    _check_starts("edge_start", bins.edge_start, len(bins.edges), 0, MISSING - 1)
    falls = np.flatnonzero(bins.edges[1:] < bins.edges[:-1]) + 1
    is_ordered = np.isfinite(bins.edges).all() and np.isin(falls, bins.edge_start).all()
    require(is_ordered, "edges are out of order")
    _check_levels(bins, code_ranges)


def _check_levels(bins: Bins, code_ranges: CodeRanges) -> None:
    has_levels, columns = bins.kinds >= Kind.CATEGORY, list(bins.levels.keys())
    are_listed = columns == np.flatnonzero(has_levels[: bins.n_columns]).tolist()
    are_listed &= np.array_equal(has_levels, has_levels[bins.columns])
    are_whole = {*map(type, [*columns, *bins.lookups.keys()])} <= {int}
    require(are_listed and are_whole, "levels are not those of the category features")
    for levels in bins.levels.values():
        codes = _code_range(levels, code_ranges)
        check_indices("a level's code", codes, count_places(levels) - FIRST_LEVEL)
    features = np.flatnonzero(has_levels).tolist()
    require(bins.lookups.keys() <= {*features}, "a feature without levels has a lookup")
    for number in features:
        column, kind, _, lookup = bins.feature(number)
        levels, n_bins = bins.levels[column], bins.n_bins[number]
        if lookup is None:
            require(kind == Kind.CATEGORY and number == column, "a feature lacks its lookup")
            check_indices("a level's code", _code_range(levels, code_ranges), n_bins)
        else:
            check_array("a lookup", lookup, np.uint8, count_places(levels))
            check_indices("a level's code", lookup[lookup != MISSING], n_bins)


def check_statistics(statistics: list[LevelStatistics], bins: Bins) -> None:
    for columns, keys, lookups in statistics:
        are_named = all(type(j) is int and j in bins.levels for j in columns)
        require(
            type(columns) is tuple and len(columns) in (1, 2) and are_named,
            "a statistic's columns are wrong",
        )
        check_array("a statistic's keys", keys, np.int64, None)
        require(len(keys) and (keys[1:] > keys[:-1]).all(), "a statistic's keys are out of order")
        check_array("a statistic's lookups", lookups, np.uint8, None, len(keys) + 1)
    n_features = len(bins.kinds) + sum(len(each.lookups) for each in statistics)
    check_count("the number of features", n_features, 1, MAX_FEATURES)


def check_training_codes(codes: Any, bins: Bins, draws: list[tuple[Sampler, np.ndarray]]) -> None:
    is_listed = type(codes) is dict and {*map(type, codes)} <= {int}
    require(is_listed and codes.keys() <= {*bins.statistic_features}, "training_codes is wrong")
    for by_row in codes.values():
        for n_rows in {sampler.n_table_rows for sampler, _ in draws} or {0}:
            check_array("training_codes", by_row, np.uint8, n_rows)


def check_forest(forest: Forest, bins: Bins, n_channels: int) -> None:
    check_array("nodes", forest.nodes, np.uint32, None, 2)
    _check_starts("node_start", forest.node_start, len(forest.nodes), 1, len(forest.nodes))
    tests, links, is_leaf = forest.nodes[:, TEST], forest.nodes[:, LINK], forest.is_leaf
    check_array("gain", forest.gain, np.float64, len(tests))
    check_array("leaf_weight", forest.leaf_weight, np.float64, int(is_leaf.sum()))
    check_array("leaf_rows", forest.leaf_rows, np.int32, len(forest.leaf_weight))
    n_slots = len(bins.category_features)
    check_array("ranks", forest.ranks, np.uint8, len(forest), n_slots, N_CODES)
    check_array("value_start", forest.value_start, np.int64, len(forest) + 1)
    _check_shapes_of_trees(forest)
    check_indices("a split's feature", tests[~is_leaf] >> FEATURE_SHIFT, len(bins.kinds))
    check_indices("a split's bin", tests[~is_leaf] & MISSING, MISSING)
    check_indices("a leaf's class", links[tests == CLASS_LEAF], n_channels)
    valued = np.flatnonzero(tests == VALUE_LEAF)
    check_array("values", forest.values, np.float64, len(valued), n_channels)
    require(np.isfinite(forest.values).all(), "a leaf's value is not finite")
    starts = np.searchsorted(valued, forest.node_start)
    require(np.array_equal(starts, forest.value_start), "value_start is wrong")
    places = np.arange(len(valued)) - np.repeat(starts[:-1], np.diff(starts))
    require(np.array_equal(links[valued], places), "a leaf links to the wrong value")


def _check_shapes_of_trees(forest: Forest) -> None:
    """Each tree is binary and numbered depth first.

    Count splits less leaves before each node. The count first falls below a root's where its tree
    ends, and a split's right child is the next node with the same count.
    """
    is_leaf, roots = forest.is_leaf, forest.node_start[:-1]
    counts = np.r_[0, np.cumsum(np.where(is_leaf, np.int8(-1), np.int8(1)))]
    ends_agree = np.array_equal(counts[forest.node_start], -np.arange(len(roots) + 1))
    lowest = np.minimum.reduceat(counts[:-1], roots)
    require(ends_agree and np.array_equal(lowest, counts[roots]), "a tree is not whole")
    splits = np.flatnonzero(~is_leaf)
    rights = splits + forest.nodes[splits, LINK]
    check_indices("a split's link", rights, len(is_leaf))
    has_parent = np.zeros(len(is_leaf), bool)
    has_parent[roots] = has_parent[splits + 1] = has_parent[rights] = True
    is_nested = (rights > splits).all() and np.array_equal(counts[rights], counts[splits])
    require(is_nested and has_parent.all(), "a split links to the wrong node")


def check_draws(draws: list[tuple[Sampler, np.ndarray]], n_members: int) -> None:
    for sampler, seeds in draws:
        check_array("seeds", seeds, np.uint32, None)
        check_count("n_table_rows", sampler.n_table_rows, 1, MAX_ROWS)
        check_array("rows", sampler.rows, np.int32, None)
        check_indices("a drawn row", sampler.rows, sampler.n_table_rows)
        n_rows, totals = len(sampler.rows) or sampler.n_table_rows, sampler.cumulative_weight
        check_array("cumulative_weight", totals, np.int64, None)
        rises = (totals > np.r_[0, totals[:-1]][: len(totals)]).all()
        require(len(totals) in (0, n_rows) and rises, "cumulative_weight is wrong")
        check_array("heavy", sampler.heavy, np.int32, None)
        check_indices("a heavy row", sampler.heavy, len(totals))
        if len(sampler.heavy):  # some row must be left to draw, and sums must not overflow
            require(len(sampler.heavy) < len(totals) and totals[-1] < 2**62, "heavy is wrong")
        require(type(sampler.distinct) is bool, "distinct is neither true nor false")
        check_count("n_draws", sampler.n_draws, 0, n_rows if sampler.distinct else MAX_DRAWS)
    require(sum(len(seeds) for _, seeds in draws) == n_members, "a member has no seed")


def check_leaf_rows(listed: LeafRows, draws: list[tuple[Sampler, np.ndarray]]) -> None:
    forest, (rows, targets, weights), places, ends = listed
    check_array("the leaves' rows", rows, np.int32, None)
    (n_table_rows,) = {sampler.n_table_rows for sampler, _ in draws}
    check_indices("a leaf's row", rows, n_table_rows)
    check_array("the leaves' targets", targets, np.float64, len(rows))
    require(len(rows) and (targets[1:] >= targets[:-1]).all(), "the targets are out of order")
    check_array("the leaves' weights", weights, np.int64, len(weights) and len(rows))
    require((weights > 0).all(), "a row's weight is not above zero")
    check_array("the leaves' places", places, np.int32, len(forest), len(rows))
    check_indices("a leaf's place", places, len(rows))
    check_array("the leaves' ends", ends, np.int32, len(forest.nodes))
    check_indices("a leaf's end", ends, len(rows) + 1)
    falls, roots = np.flatnonzero(ends[1:] < ends[:-1]) + 1, forest.node_start
    is_whole = np.isin(falls, roots).all() and (ends[roots[1:] - 1] == len(rows)).all()
    require(is_whole, "a tree does not list every row")
