"""Bins for a warm start: the earlier features mean what they did, and new values get bins too."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuensemble.core.forest import Forest
from gpuensemble.core.table import (
    FIRST_LEVEL,
    NEW_LEVEL,
    Bins,
    Feature,
    Kind,
    Levels,
    count_places,
    digit_features,
)
from gpuensemble.data.features import column_label
from gpuensemble.data.levels import in_order
from gpuensemble.data.spelling import as_spelled_in
from gpuensemble_kernels.common.nodes import FEATURE_SHIFT, TEST
from gpuensemble_kernels.common.records import MISSING, N_CODES

NEEDS_STATISTICS = -1
#: Another sample of the same values seldom puts more of its edges in one earlier bin.
_MOST_EDGES_IN_A_BIN = 3


class Extension(NamedTuple):
    """A warm start's bins, and how they relate to the earlier model's."""

    bins: Bins  # the earlier features keep their numbers
    latest: np.ndarray  # each column's feature for new trees, or NEEDS_STATISTICS
    #: For each earlier feature that has gained edges, its bins' new numbers.
    renumbered: dict[int, np.ndarray]

    def carried_over(self, forest: Forest) -> Forest:
        """Earlier trees, which send every value where they did."""
        nodes, splits = forest.nodes.copy(), np.flatnonzero(~forest.is_leaf)
        tests = nodes[splits, TEST]
        numbers = np.tile(np.arange(N_CODES, dtype=np.uint32), (1 + len(self.renumbered), 1))
        numbering = np.zeros(len(self.bins.kinds), np.intp)
        for place, (feature, bin_numbers) in enumerate(self.renumbered.items(), 1):
            numbering[feature], numbers[place] = place, bin_numbers
        last_left = tests & MISSING
        nodes[splits, TEST] += numbers[numbering[tests >> FEATURE_SHIFT], last_left] - last_left
        n_added = len(self.bins.category_features) - forest.ranks.shape[1]
        ranks = np.pad(forest.ranks, ((0, 0), (0, n_added), (0, 0)), constant_values=MISSING)
        return replace(forest, nodes=nodes, ranks=ranks)


def _respelled(found: Levels, earlier: Levels, label: str) -> Levels:
    return dict(zip(as_spelled_in(earlier, list(found), label), found.values(), strict=True))


def _all_levels(earlier: Levels, found: Levels) -> Levels:
    if found.keys() <= earlier.keys() and count_places(earlier) == FIRST_LEVEL + len(earlier):
        return earlier
    return {name: number for number, name in enumerate(in_order(earlier.keys() | found.keys()))}


def _in_levels(feature: Feature, levels: Levels, wider: Levels) -> Feature:
    """The same feature, to which names that are only in `wider` are new."""
    if wider == levels:
        return feature
    places = [levels.get(name, NEW_LEVEL - FIRST_LEVEL) + FIRST_LEVEL for name in wider]
    return feature._replace(lookup=feature.level_codes(levels)[[*range(FIRST_LEVEL), *places]])


def _with_edges(feature: Feature, found: Feature, max_bins: int) -> Feature | None:
    """The feature, as fine as the one that was found; or None if it cannot be."""
    is_known = not len(found.edges) or found.edges.tobytes() == feature.edges.tobytes()
    if is_known or not len(added := np.setdiff1d(found.edges, feature.edges)):
        return feature
    if len(feature.edges) + len(added) < max_bins:
        return feature._replace(edges=np.union1d(feature.edges, added))
    crowded = np.bincount(np.searchsorted(feature.edges, added)).max()
    is_continuous = len(found.edges) >= max_bins // 2  # else each of its few values needs a bin
    return feature if is_continuous and crowded <= _MOST_EDGES_IN_A_BIN else None


def _with_levels(feature: Feature, found: Feature, levels: Levels) -> Feature | None:
    """The feature, with the levels that were found added; or None if they cannot be.

    A tree sends a code for which it has no rank where missing values go.
    """
    codes, wanted = feature.level_codes(levels).copy(), found.level_codes(levels)
    if feature.kind != found.kind or feature.kind == Kind.ORDERED:
        return feature if feature.kind == found.kind and np.array_equal(codes, wanted) else None
    known, is_added = codes[codes != MISSING], (codes == MISSING) & (wanted != MISSING)
    if len(np.unique(known)) < len(known) or len(known) + is_added.sum() > MISSING:
        return None
    codes[is_added] = len(known) + np.arange(is_added.sum())
    return Feature.looked_up(feature.column, feature.kind, codes) if is_added.any() else feature


def _joined_levels(
    earlier: Bins, found: Bins, names: list[str] | None
) -> tuple[dict[int, Levels], dict[int, Levels]]:
    """The levels that were found, in the earlier spelling; and those of both."""
    respelled = {
        j: _respelled(found.levels[j], known, column_label(names, j))
        for j, known in earlier.levels.items()
    }
    return respelled, {j: _all_levels(known, respelled[j]) for j, known in earlier.levels.items()}


def _all_in_levels(bins: Bins, own: dict[int, Levels], wider: dict[int, Levels]) -> list[Feature]:
    return [
        _in_levels(known, own[j], wider[j]) if (j := known.column) in wider else known
        for known in bins.features()
    ]


def side_by_side(earlier: Bins, more: Bins, names: list[str] | None) -> tuple[Bins, np.ndarray]:
    """The earlier features and then those of `more` that have edges; and the latter's numbers."""
    respelled, levels = _joined_levels(earlier, more, names)
    added = [own for own in _all_in_levels(more, respelled, levels) if len(own.edges)]
    features = _all_in_levels(earlier, earlier.levels, levels) + added
    return Bins.of_features(features, levels), len(earlier.kinds) - 1 + np.cumsum(more.n_bins > 1)


def extended(earlier: Bins, found: Bins, max_bins: int, names: list[str] | None) -> Extension:
    """Extend the earlier bins with `found`, those that a first fit would have on the new rows."""
    respelled, levels = _joined_levels(earlier, found, names)
    features = _all_in_levels(earlier, earlier.levels, levels)
    latest, renumbered = np.full(earlier.n_columns, NEEDS_STATISTICS), {}
    digits: list[Feature] = []
    further: dict[int, list[int]] = {}
    for number, column in enumerate(earlier.sources.tolist(), earlier.n_columns):
        further.setdefault(column, []).append(number)
    for column, new in enumerate(found.features()[: found.n_columns]):
        if column in levels and new.kind == Kind.DIGIT:
            digits += digit_features(column, levels[column])
            continue
        if column in levels:
            new = _in_levels(
                new._replace(lookup=new.level_codes(found.levels[column])),
                respelled[column],
                levels[column],
            )
        elif new.kind != features[column].kind:  # blank, or else refused when it is binned
            new = features[column]
        for number in reversed([column, *further.get(column, ())]):
            old = features[number]
            if column in levels:
                suited = _with_levels(old, new, levels[column])
            elif (suited := _with_edges(old, new, max_bins)) and suited is not old:
                renumbered[number] = np.full(N_CODES, len(suited.edges))
                renumbered[number][: len(old.edges)] = np.searchsorted(suited.edges, old.edges)
            if suited is not None:
                features[number], latest[column] = suited, number
                break
        else:
            latest[column] = len(features)
            features.append(new)
    return Extension(Bins.of_features(features + digits, levels), latest, renumbered)
