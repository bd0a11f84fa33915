"""Replacing a shared table's digits with target statistics from one fit's training rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import numpy as np

from gpuensemble.core.table import (
    FIRST_LEVEL,
    BinnedTable,
    Bins,
    Feature,
    Kind,
    count_places,
    in_table_order,
)
from gpuensemble.data.extension import NEEDS_STATISTICS, Extension
from gpuensemble.data.lookups import looked_up, places_in
from gpuensemble.data.targets import Targets
from gpuensemble.training.level_statistics import Statistic, level_statistics
from gpuensemble.training.sampling import member_seeds
from gpuensemble_kernels.common.records import MISSING


@dataclass(frozen=True, eq=False)
class Recoding:
    """One fit's target statistics, and the features that it has with them."""

    bins: Bins  # with statistics in place of digits
    codes: dict[int, np.ndarray]  # uint8 [the lane's row], on the host, for each statistic
    #: The features that new trees may test: one for each column, then the others.
    usable: np.ndarray
    key: Any = field(default_factory=uuid4)  # survives the trip to a worker


def statistics_of_distinct_rows(
    places: dict[int, tuple[np.ndarray, int]],
    targets: Targets,
    weights: np.ndarray | None,
    rows: np.ndarray | None,
) -> dict[int, list[Statistic]]:
    """Statistics that count a row's copies as one, or each would see its target in the rest."""
    if rows is None or len(np.unique(rows)) == len(rows):
        return level_statistics(places, targets, weights)
    _, firsts, copy_of = np.unique(rows, return_index=True, return_inverse=True)
    first_copy = firsts[copy_of]
    summed = np.bincount(first_copy, weights, len(rows)).astype(np.float64)
    return {
        column: [statistic._replace(codes=statistic.codes[first_copy]) for statistic in found]
        for column, found in level_statistics(places, targets, summed).items()
    }


def shuffled_levels(
    places: dict[int, tuple[np.ndarray, int]], *_: Any
) -> dict[int, list[Statistic]]:
    """In place of statistics, where there is no target: the levels in a fixed random order."""
    found = {}
    for column, (by_row, n_places) in places.items():
        ranks = member_seeds(0, FIRST_LEVEL, n_places).argsort(kind="stable")
        lookup = np.r_[[MISSING] * FIRST_LEVEL, ranks * MISSING // len(ranks)].astype(np.uint8)
        found[column] = [Statistic(lookup, lookup[by_row])]
    return found


def find_recodings(
    table: BinnedTable,
    rows: np.ndarray | None,
    columns: np.ndarray | None,
    by_lane: Sequence[tuple[Targets, np.ndarray | None]],
    extension: Extension | None,
    find: Callable[..., dict[int, list[Statistic]]] = statistics_of_distinct_rows,
) -> list[Recoding]:
    """The statistics of some rows and columns, where None is all, from targets on the host.

    Each lane of one model has its targets and weights. All share one table of their statistics.
    """
    bins, n_rows = extension.bins if extension else table.bins, by_lane[0][0].values.shape[1]
    has_digits = bins.kinds[: bins.n_columns] == Kind.DIGIT
    latest = np.where(has_digits, NEEDS_STATISTICS, np.arange(bins.n_columns))
    latest = extension.latest if extension else latest
    wanted = np.flatnonzero(latest == NEEDS_STATISTICS)
    read = places_in(
        table, (wanted if columns is None else np.intersect1d(wanted, columns)).tolist()
    )
    places = {
        column: (by_row if rows is None else by_row[rows], count_places(bins.levels[column]))
        for column, by_row in read.items()
    }
    features, codes = bins.features(), {}
    earlier = [feature for feature in features if feature.kind == Kind.STATISTIC]

    def features_of(column: int, found: dict[int, list[Statistic]]) -> Iterator[Feature]:
        if latest[column] != NEEDS_STATISTICS:
            yield features[latest[column]]
            return
        unread = np.zeros(count_places(bins.levels[column]), np.uint8), np.zeros(n_rows, np.uint8)
        for lookup, row_codes in found.get(column, [unread]):
            if (feature := _taken_from(earlier, column, lookup)) is None:
                features.append(feature := Feature.looked_up(column, Kind.STATISTIC, lookup))
            codes[id(feature)] = row_codes
            yield feature

    all_found = (find(places, *lane, rows) if places else {} for lane in by_lane)
    all_usable = [
        in_table_order([each for j in range(len(latest)) for each in features_of(j, found)])
        for found in all_found
    ]
    kept = in_table_order([feature for feature in features if feature.kind != Kind.DIGIT])
    numbers = {id(feature): number for number, feature in enumerate(kept)}
    bins, key = Bins.of_features(kept, bins.levels), uuid4()
    all_codes = looked_up(table, bins, [numbers[id(feature)] for feature in earlier])
    all_codes |= {numbers[feature]: by_row for feature, by_row in codes.items()}
    return [
        Recoding(bins, all_codes, np.array([numbers[id(feature)] for feature in usable]), key)
        for usable in all_usable
    ]


def with_residual_means(
    recoding: Recoding,
    table: BinnedTable,
    columns: list[int],
    residuals: Targets,
    weights: np.ndarray | None,
) -> Recoding:
    """Adds these columns' mean residuals, wherever the levels differ in them."""
    levels, features = recoding.bins.levels, recoding.bins.features()
    places = {j: (rows, count_places(levels[j])) for j, rows in places_in(table, columns).items()}
    found = level_statistics(places, residuals, weights, only_means=True)
    n_before, codes = len(features), dict(recoding.codes)
    for column, means in found.items():
        for mean in means:
            codes[len(features)] = mean.codes
            features.append(Feature.looked_up(column, Kind.STATISTIC, mean.lookup))
    usable = np.r_[recoding.usable, n_before : len(features)]
    return Recoding(Bins.of_features(features, levels), codes, usable)


def _taken_from(earlier: list[Feature], column: int, lookup: np.ndarray) -> Feature | None:
    """Remove and return an equal feature, so that a warm start on the same rows equals one fit."""
    for place, feature in enumerate(earlier):
        if feature.column == column and np.array_equal(feature.lookup, lookup):  # type: ignore[arg-type]
            return earlier.pop(place)
    return None
