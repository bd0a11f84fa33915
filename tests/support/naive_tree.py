"""A slow and obvious tree builder, which the engine must equal.

It tries every cut on boolean masks, and scores Gini and squared error in exact fractions. Only the
keyed random draws come from the product.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import pairwise

import numpy as np

from gpuensemble.training.sampling import tree_keys
from gpuensemble_kernels.common import keys

MISSING, LAST_BIN = 255, 254


@dataclass
class Node:
    rows: np.ndarray
    value: list
    impurity: float
    test: tuple | None = None  # feature, last bin on the left, whether missing values go left


@dataclass
class NaiveTree:
    codes: np.ndarray  # [row, feature]
    y: np.ndarray  # whole numbers, [row, output]
    weights: np.ndarray  # whole numbers
    criterion: str
    seed: int
    splitter: str
    max_features: int
    max_depth: int | None
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    monotonic_cst: list | None
    categorical_features: list
    places: list = field(default_factory=list)  # of each feature's bins
    nodes: list = field(default_factory=list)

    def build(self, engine_tests):
        """The nodes, depth first. `engine_tests` only settles ties between rounded logarithms."""
        self.engine_tests, self.total_weight = engine_tests, int(self.weights.sum())
        self.classifies = self.criterion in ("gini", "entropy")
        self.channels = self.y
        if self.classifies:
            self.channels = np.hstack([labels[:, None] == np.unique(labels) for labels in self.y.T])
        counted = self.channels[self.weights > 0].astype(int)
        centred = self.criterion == "squared_error"
        self.centre = np.clip(0, counted.min(axis=0), counted.max(axis=0)) * centred
        key = tree_keys(np.array([self.seed]))[0]
        with np.errstate(over="ignore"):
            self.codes = self.codes.copy()
            for feature in self.categorical_features:
                self.codes[:, feature] = self.ranks(feature, key)[self.codes[:, feature]]
            self.grow(np.flatnonzero(self.weights), key, 0, -math.inf, math.inf)
        return self.nodes

    def weight(self, rows):
        return int(self.weights[rows].sum())

    def means(self, rows):
        return [
            Fraction(int(s), self.weight(rows)) for s in self.weights[rows] @ self.channels[rows]
        ]

    def weighted_impurity(self, rows):
        weights, total = self.weights[rows].tolist(), 0
        for mean, column in zip(self.means(rows), self.channels[rows].T.tolist(), strict=True):
            for weight, value in zip(weights, column, strict=True):
                if self.criterion in ("gini", "squared_error"):
                    total += weight * (value - mean) ** 2
                elif value > 0:
                    log = math.log2 if self.classifies else math.log
                    total += weight * value * log(value / mean)
        return total / Fraction(self.y.shape[1])

    def ranks(self, feature, key):
        channel = 1
        if not (self.classifies and self.channels.shape[1] == 2):
            draw = keys.derive(keys.derive(key, keys.CATEGORY_CHANNEL), feature)
            channel = keys.below(draw, self.channels.shape[1])
        amounts = self.weights * (self.channels[:, channel] - self.centre[channel])
        prior = 10.0 / np.count_nonzero(self.weights)
        means = {}
        for level in np.unique(self.codes[self.weights > 0, feature]):
            rows = self.codes[:, feature] == level
            if level != MISSING and self.splitter == "random":
                means[level] = keys.derive(
                    keys.derive(keys.derive(key, keys.LEVEL_ORDER), feature), level
                )
            elif level != MISSING:
                means[level] = (amounts[rows].sum() + prior * amounts.sum()) / (
                    self.weight(rows) + prior * self.total_weight
                )
        ranks = np.full(256, MISSING)
        ranks[sorted(means, key=means.get)] = np.arange(len(means))
        return ranks

    def tests_of(self, rows, key, feature):
        codes = self.codes[rows, feature]
        occupied = np.unique(codes[codes != MISSING]).tolist()
        cuts = [(low + high) // 2 for low, high in pairwise(occupied)]
        if self.splitter == "random" and cuts:
            places = self.places[feature]
            low, high = int(places[occupied[0]]), int(places[occupied[-1]])
            drawn = low + keys.below(
                keys.derive(keys.derive(key, keys.RANDOM_SPLIT), feature), high - low
            )
            cuts = [int(np.count_nonzero(places <= drawn)) - 1]
        for cut in cuts:
            if MISSING in codes:
                yield from [(feature, cut, False), (feature, cut, True)]
            else:
                yield feature, cut, self.weight(rows[codes <= cut]) > self.weight(rows[codes > cut])
        if MISSING in codes and occupied:
            yield feature, LAST_BIN, False

    def sides(self, rows, test):
        feature, cut, missing_left = test
        codes = self.codes[rows, feature]
        left = np.where(codes == MISSING, missing_left, codes <= cut)
        return rows[left], rows[~left]

    def constrained_means(self, sides):
        return [float(self.means(side)[-1] - int(self.centre[-1])) for side in sides]

    def is_allowed(self, rows, test, lower, upper):
        sides = self.sides(rows, test)
        lightest = Fraction(str(self.min_weight_fraction_leaf)) * self.total_weight
        if any(len(side) < self.min_samples_leaf or self.weight(side) < lightest for side in sides):
            return False
        if self.criterion == "poisson" and any(0 in self.means(side) for side in sides):
            return False
        if self.monotonic_cst and self.monotonic_cst[test[0]]:
            low, high = self.constrained_means(sides)[:: self.monotonic_cst[test[0]]]
            return lower <= low <= high <= upper
        return True

    def best_test(self, rows, key, lower, upper):
        n, order_key = self.codes.shape[1], keys.derive(key, keys.FEATURE_ORDER)
        order = [int(keys.permuted(order_key, i, n, keys.index_bits(n))) for i in range(n)]
        for first in range(0, n, self.max_features):
            left_over = {
                test: sum(map(self.weighted_impurity, self.sides(rows, test)))
                for feature in order[first : first + self.max_features]
                for test in self.tests_of(rows, key, feature)
                if self.is_allowed(rows, test, lower, upper)
            }
            if left_over:
                best = min(left_over, key=left_over.get)
                engines = self.engine_tests[len(self.nodes) - 1]
                is_rounded = self.criterion in ("entropy", "poisson")
                if is_rounded and left_over.get(engines, math.inf) < left_over[best] + 1e-9:
                    best = engines
                gain = (self.weighted_impurity(rows) - left_over[best]) / self.total_weight
                return best if max(gain, 0) >= self.min_impurity_decrease else None
        return None

    def grow(self, rows, key, depth, lower, upper):
        impurity = float(self.weighted_impurity(rows) / self.weight(rows))
        node = Node(rows, [float(mean) for mean in self.means(rows)], impurity)
        self.nodes.append(node)
        is_mixed = len(np.unique(self.y[rows], axis=0)) > 1
        if is_mixed and len(rows) >= self.min_samples_split and depth != self.max_depth:
            node.test = self.best_test(rows, key, lower, upper)
        if node.test is None:
            if self.monotonic_cst:
                value = np.clip(node.value[-1], lower + self.centre[-1], upper + self.centre[-1])
                node.value = [1 - value, value][-len(node.value) :]
            return
        sides, bounds = self.sides(rows, node.test), [(lower, upper)] * 2
        if self.monotonic_cst and (direction := self.monotonic_cst[node.test[0]]):
            middle = sum(self.constrained_means(sides)) / 2
            bounds = [(lower, middle), (middle, upper)][::direction]
        for side, child, own in zip(
            sides, (keys.LEFT_CHILD, keys.RIGHT_CHILD), bounds, strict=True
        ):
            self.grow(side, keys.derive(key, child), depth + 1, *own)
