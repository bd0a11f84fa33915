"""Target statistics: a category column as its levels' shrunken mean targets, and their counts.

They are found on the host. Sums over rows are exact, so they do not depend on shards.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gpuensemble.core.collective import Collective
from gpuensemble.data.targets import Targets
from gpuensemble.training.fixed_point import unit_of
from gpuensemble_kernels.common.keys import derive
from gpuensemble_kernels.common.records import MISSING

#: With more, a row stands out among its level by what its fold lacks, and trees learn that. On
#: `amazon_access`, ten folds put the out-of-bag AUC 0.026 above that of new rows, and four 0.003.
N_FOLDS = 4
MOST_MEANS = 16  # of one column
#: In standard errors: how far levels, or levels of like count, must differ by more than chance.
_LEAST_LEVEL_EFFECT, _LEAST_COUNT_EFFECT = 3.0, 4.0
_CLEAR_EFFECT = 10.0  # a weaker mean is left out beside one that is twice as strong
#: Where each level has a bin, counts add only what new levels are like. The share of rows that
#: are alone in their level is about that of new levels.
_SINGLE_SHARE = 0.01
_EXACT_BITS = 52  # float64 adds whole numbers exactly up to here
_SAMPLE_ROWS = 4096
_MOST_MEDIANS = 1024  # of a weight; one huge row would hide the differences between all others
_EVEN_EDGES = 32


class Statistic(NamedTuple):
    """One target statistic of a category column, already binned."""

    lookup: np.ndarray  # uint8 [place]: from all training rows
    codes: np.ndarray  # uint8 [row]: for a training row, from the rows of the other folds


def _tickets(purpose: int, counters: np.ndarray, bound: int) -> np.ndarray:
    with np.errstate(over="ignore"):
        keys = derive(np.uint64(purpose), counters)  # type: ignore[arg-type]
    return (keys % np.uint64(bound)).astype(np.intp)


def _total(values: np.ndarray) -> float:
    """The sum, added from left to right so that it is the same on every machine."""
    return float(np.cumsum(values)[-1]) if len(values) else 0.0


class _Addends:
    """A number for each row, rounded so that any sum of them is exact."""

    def __init__(self, values: np.ndarray, rows: "_Rows") -> None:
        self._collective = rows.collective
        largest = rows.collective.max(float(np.abs(values).max(initial=0.0)))
        self._unit = unit_of(largest, rows.n_rows, _EXACT_BITS)
        self._whole = np.rint(values / self._unit)

    def total(self) -> float:
        return self._collective.sum(int(self._whole.sum())) * self._unit

    def by(self, groups: np.ndarray, n_groups: int) -> np.ndarray:
        sums = np.bincount(groups, self._whole, n_groups).astype(np.int64)
        return self._collective.sum(sums) * self._unit


class _Rows:
    """The training rows of this process."""

    def __init__(self, weights: np.ndarray, collective: Collective) -> None:
        self.collective = collective
        self.n_rows: int = collective.sum(len(weights))
        self._first = int(np.sum(collective.exclusive_sum(np.array([len(weights)]))))
        self.folds = _tickets(0, self._first + np.arange(len(weights)), N_FOLDS)
        sample = self.sample(weights)
        weights = np.minimum(weights, _MOST_MEDIANS * float(sample[len(sample) // 2]))
        self.relative = weights / collective.max(float(weights.max(initial=0.0)))
        self.weights = _Addends(self.relative, self)
        squares = _Addends(self.relative * self.relative, self)
        self.usual_weight = squares.total() / self.weights.total()

    def sample(self, values: np.ndarray) -> np.ndarray:
        """A sorted sample of the values. Each run of rows gives one, so a period does no harm."""
        step = math.ceil(self.n_rows / _SAMPLE_ROWS)
        runs = np.arange(self.n_rows // step)
        rows = runs * step + _tickets(1, runs, step) - self._first
        is_here, bits = (rows >= 0) & (rows < len(values)), np.zeros(len(runs), np.int64)
        bits[is_here] = values[rows[is_here]].view(np.int64)
        return np.sort(self.collective.sum(bits).view(np.float64))


def _without_outliers(rows: _Rows, values: np.ndarray) -> np.ndarray:
    """The values, clipped and scaled to at most 1.

    One huge target would otherwise hide the differences between all other levels.
    """
    sample, values = rows.sample(values) / 8, values / 8  # leaves room for the differences
    n_outside = 1 + len(sample) // 200 if len(sample) >= 20 else 0
    low, high = sample[n_outside], sample[-1 - n_outside]
    values = values - low
    if high > low:
        values = values.clip(-2 * (high - low), 3 * (high - low))
    return values / (rows.collective.max(float(np.abs(values).max(initial=0.0))) or 1.0)


def _channels(rows: _Rows, targets: Targets) -> Iterator[np.ndarray]:
    """The targets to average by level. With very many classes, the bits of a class's number."""
    for values, n_classes in zip(targets.values, targets.channels_per_output, strict=True):
        if targets.classes is None:
            yield _without_outliers(rows, values)
        elif n_classes > MOST_MEANS:
            yield from ((values >> bit) & 1 for bit in range((n_classes - 1).bit_length()))
        else:
            yield from (values == label for label in range(n_classes <= 2, n_classes))


class _Channel:
    """Each row's weight, times its distance from the mean of all; and that without weights."""

    def __init__(self, rows: _Rows, values: np.ndarray) -> None:
        mean = _Addends(rows.relative * values, rows).total() / rows.weights.total()
        distances = values - mean
        self.amounts = self.distances = _Addends(rows.relative * distances, rows)
        if rows.weights.total() != rows.n_rows:
            distances = values - _Addends(values * 1.0, rows).total() / rows.n_rows
            self.distances = _Addends(distances, rows)
        self.squares = _Addends(distances * distances, rows)
        self.sum_of_squares = self.squares.total()


class _Sums(NamedTuple):
    """Sums over the rows of each group, without their weights.

    A few heavy rows would hide an effect, and weights that follow the class would feign one.
    """

    rows: np.ndarray
    distances: np.ndarray
    squares: np.ndarray

    def by_count(self) -> "_Sums":
        """The sums of the groups merged by size: those whose row counts share a power of two."""
        octaves = np.frexp(self.rows)[1]
        return _Sums(*(np.bincount(octaves, sums) for sums in self))

    def effect(self, sum_of_squares: float) -> tuple[float, float]:
        """The variance between groups, in its standard errors; and the prior's weight in rows.

        That variance is the mean product of the distances of two rows in one group. The weight is
        the variance within groups over it.
        """
        filled = _Sums(*(sums[self.rows > 0] for sums in self))
        n, s, q = (sums[filled.rows > 1] for sums in filled)
        if (products := _total((s * s - q) / n)) <= 0:
            return 0.0, 0.0
        variance = _total(self.squares) / _total(self.rows)
        error = variance * math.sqrt(2 * _total(1 - 1 / n))
        explained = _total(filled.distances * filled.distances / filled.rows)
        prior_weight = max(sum_of_squares - explained, 0.0) / products
        return products / error if error else 0.0, prior_weight


def _edges(values: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
    """Bin edges between the levels' values: all if they fit, else quantiles and some even steps."""
    distinct, places = np.unique(values, return_inverse=True)
    gaps = np.arange(len(distinct) - 1)
    if len(gaps) >= MISSING:
        rising, n_parts = np.cumsum(np.bincount(places, n_rows)), MISSING - _EVEN_EDGES
        quantiles = np.searchsorted(rising, rising[-1] * np.arange(1, n_parts) / n_parts)
        shares = np.arange(1, _EVEN_EDGES + 1) / (_EVEN_EDGES + 1)
        even = np.searchsorted(distinct, distinct[0] + (distinct[-1] - distinct[0]) * shares) - 1
        gaps = np.intersect1d(gaps, np.r_[quantiles, even])
    return (distinct[gaps] + distinct[gaps + 1]) / 2


def _coded(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.searchsorted(edges, values).astype(np.uint8)


def _means(amounts: np.ndarray, weights: np.ndarray, prior_weight: float) -> np.ndarray:
    """The levels' shrunken means, as distances from the prior."""
    return amounts / np.where(weights > 0, weights + prior_weight, np.inf)


class _Column:
    def __init__(
        self, rows: _Rows, counted: slice | np.ndarray, places: np.ndarray, n: int
    ) -> None:
        self._rows, self._counted, self._all_places, self._n = rows, counted, places, n
        self._places = places[counted].astype(np.intp, copy=False)
        self._counts = rows.collective.sum(np.bincount(self._places, minlength=n))
        self._weights = rows.weights.by(self._places, n)
        self._means: list[tuple[float, Statistic]] = []
        self._count_matters = False

    def sums_of(self, channel: _Channel) -> _Sums:
        by_row = channel.distances, channel.squares
        return _Sums(self._counts, *(each.by(self._places, self._n) for each in by_row))

    def try_channel(self, channel: _Channel) -> None:
        """Keep the channel's means if the levels differ in them. Trees would fit mere noise."""
        sums = self.sums_of(channel)
        effect, prior_weight = sums.effect(channel.sum_of_squares)
        if effect >= _LEAST_LEVEL_EFFECT:
            self._means.append((effect, self._mean(channel, prior_weight)))
            if len(self._means) > MOST_MEANS:
                self._means.pop(int(np.argmin([effect for effect, _ in self._means])))
        if sums.by_count().effect(channel.sum_of_squares)[0] >= _LEAST_COUNT_EFFECT:
            self._count_matters = True

    def _mean(self, channel: _Channel, prior_rows: float) -> Statistic:
        totals = channel.amounts.by(self._places, self._n)
        prior_weight = prior_rows * self._rows.usual_weight
        means = _means(totals, self._weights, prior_weight)
        edges = _edges(means, self._counts)
        cells, n_cells = self._places * N_FOLDS + self._rows.folds, self._n * N_FOLDS
        amounts = np.repeat(totals, N_FOLDS) - channel.amounts.by(cells, n_cells)
        weights = np.repeat(self._weights, N_FOLDS) - self._rows.weights.by(cells, n_cells)
        statistic = self._of_levels(_coded(edges, means))
        out_of_fold = _coded(edges, _means(amounts, weights, prior_weight))
        statistic.codes[self._counted] = out_of_fold[cells]
        return statistic

    def _of_levels(self, lookup: np.ndarray) -> Statistic:
        return Statistic(lookup, lookup[self._all_places])

    def statistics(self, only_means: bool) -> list[Statistic]:
        """The statistics to keep: few, since each may displace a better feature in a draw."""
        if not (self._means or self._count_matters or only_means):
            return [self._of_levels(np.zeros(self._n, np.uint8))]
        strongest = max((effect for effect, _ in self._means), default=0.0)
        means = [
            mean for effect, mean in self._means if effect >= min(strongest / 2, _CLEAR_EFFECT)
        ]
        if only_means:
            return means
        counts = np.maximum(self._counts, 1)  # a new level is like one that was seen once
        n_levels, n_single = np.count_nonzero(self._counts), np.count_nonzero(self._counts == 1)
        if means and n_levels < MISSING and n_single < _SINGLE_SHARE * self._rows.n_rows:
            return means
        count = self._of_levels(_coded(_edges(counts, self._counts), counts))
        return [*means, count] if count.lookup.any() or not means else means


def level_statistics(
    places: dict[int, tuple[np.ndarray, int]],
    targets: Targets,
    weights: np.ndarray | None,
    only_means: bool = False,
) -> dict[int, list[Statistic]]:
    """Each column's statistics, given its rows' places in its lookups and their length.

    Rows of weight zero add nothing, and get what new rows would.
    """
    counted = slice(None) if weights is None else np.flatnonzero(weights)
    weights = np.ones(targets.values.shape[1]) if weights is None else weights[counted]
    rows = _Rows(weights, targets.collective)
    columns = {column: _Column(rows, counted, *entry) for column, entry in places.items()}
    for values in _channels(rows, Targets(targets.values[:, counted], targets.classes)):
        channel = _Channel(rows, values)
        for column in columns.values():
            column.try_channel(channel)
    return {number: column.statistics(only_means) for number, column in columns.items()}


def level_effects(
    all_places: Iterable[tuple[np.ndarray, int]], targets: Targets, weights: np.ndarray
) -> list[float]:
    """For each column, by how many standard errors its levels differ in some output."""
    counted = np.flatnonzero(weights)
    rows = _Rows(weights[counted], targets.collective)
    by_output = _channels(rows, Targets(targets.values[:, counted], targets.classes))
    channels = [_Channel(rows, values) for values in by_output]
    return [
        max(column.sums_of(each).effect(each.sum_of_squares)[0] for each in channels)
        for column in (_Column(rows, counted, *entry) for entry in all_places)
    ]
