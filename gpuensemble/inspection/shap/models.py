"""SHAP values of one model's trees, or of a mixture's, for the user's columns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.mixture import Mixture
from gpuensemble.core.model import IDENTITY, FittedTrees, Link, adaboost_decisions
from gpuensemble.core.table import BinnedTable
from gpuensemble.inspection.shap.forests import ChannelSum
from gpuensemble.training.prediction import inverse_link, log_probabilities, member_prediction
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.nodes import FEATURE_SHIFT, TEST

_CLOSE_LOGS = 1e-5  # within this, the arithmetic mean equals the logarithmic one to 1e-11


class Explanation(NamedTuple):
    """For each output, SHAP values and the expected value that they start from."""

    values: list[Array]  # float64 [column, row] or [column, column, row]
    base: np.ndarray  # float64 [output]

    def times(self, matrix: np.ndarray) -> "Explanation":
        """That of the outputs @ matrix. Sums are in a fixed order, for the same bits."""

        def combined(parts: Sequence[Array], factors: list[float]) -> Array:
            terms = [part * factor for part, factor in zip(parts, factors, strict=True) if factor]
            return sum(terms[1:], terms[0]) if terms else parts[0] * 0.0

        by_output = matrix.T.tolist()
        base = np.array([combined(self.base.tolist(), factors) for factors in by_output])
        return Explanation([combined(self.values, factors) for factors in by_output], base)

    def plus(self, other: "Explanation") -> "Explanation":
        pairs = zip(self.values, other.values, strict=True)
        return Explanation([own + more for own, more in pairs], self.base + other.base)


class TreesExplainer:
    """Explains a model's raw predictions. All features of one column are a single player."""

    def __init__(
        self, model: FittedTrees, classifies: bool, sources: Sequence[tuple[int, ...]]
    ) -> None:
        """`sources` has, for each feature, the one or two columns that it is made from."""
        forest, n_channels = model.forest, model.forest.n_channels
        n_splits = np.bincount(forest.nodes[~forest.is_leaf, TEST] >> FEATURE_SHIFT)
        tested = np.flatnonzero(n_splits).tolist()
        self._owners = sorted({sources[feature] for feature in tested}, key=lambda c: (len(c), c))
        numbers = {columns: number for number, columns in enumerate(self._owners)}
        self._players = np.zeros(len(sources), np.int64)
        self._players[tested] = [numbers[sources[feature]] for feature in tested]
        if model.combination == "sum":
            self.sums = [ChannelSum(each, 0, np.ones(len(each))) for each in model.scaled()]
            self._matrix, self._baseline = np.eye(len(self.sums)), model.baseline
            return
        factors, matrix = np.full(len(forest), 1 / len(forest)), np.eye(n_channels)
        if model.combination == "vote" and n_channels > 1:
            forest, matrix = forest.labelled(), adaboost_decisions(n_channels)
            factors = model.tree_weights / sum(model.tree_weights.tolist())
        self._matrix, self._baseline, first = matrix, np.zeros(matrix.shape[1]), 0
        if classifies and n_channels == 2:  # the first class has what the second leaves
            self._matrix, self._baseline, first = matrix[1:] - matrix[0], matrix[0], 1
        self.sums = [ChannelSum(forest, channel, factors) for channel in range(first, n_channels)]

    @property
    def n_players(self) -> int:
        return max(1, len(self._owners))

    def explain(
        self,
        backend: Backend,
        table: BinnedTable,
        shape: tuple[int, ...],
        report: Callable[[float], object],
    ) -> Explanation:
        """`shape` has the number of columns: once, or for interactions twice."""
        by_player, values, base = (self.n_players,) * len(shape), [], []
        for each in self.sums:
            found, mean = each.explain(backend, table, self._players, by_player, report)
            for axis, n_columns in enumerate(shape):
                found = self._by_column(backend, found.swapaxes(0, axis), n_columns)
                found = found.swapaxes(0, axis)
            if len(shape) == 2:  # halves of pairs may have been added in two orders
                found = found * 0.5 + found.swapaxes(0, 1) * 0.5
            values.append(found)
            base.append(mean)
        result = Explanation(values, np.array(base)).times(self._matrix)
        return result._replace(base=result.base + self._baseline)

    def _by_column(self, backend: Backend, by_player: Array, n_columns: int) -> Array:
        totals = backend.xp.zeros((n_columns, *by_player.shape[1:]))
        single = np.array([columns[0] for columns in self._owners if len(columns) == 1], np.int64)
        totals[backend.asarray(single)] = by_player[: len(single)]
        for player, pair in enumerate(self._owners[len(single) :], len(single)):
            for column in pair:
                totals[column] += by_player[player] * 0.5
        return totals


class MixtureExplainer:
    """Explains a mixture's predictions, which are means or probabilities."""

    def __init__(self, model: Mixture, classifies: bool, columns: list[int]) -> None:
        sources = [tuple(sorted({columns[j] for j in own})) for own in model.feature_columns]
        self._model = model
        self._members = [TreesExplainer(member, classifies, sources) for member in model.members]
        self.sums = [each for member in self._members for each in member.sums]
        self.n_players = max(member.n_players for member in self._members)

    def explain(
        self,
        backend: Backend,
        table: BinnedTable,
        shape: tuple[int, ...],
        report: Callable[[float], object],
    ) -> Explanation:
        total = None
        for explainer, member, weight in zip(
            self._members, self._model.members, self._model.weights.tolist(), strict=True
        ):
            found = explainer.explain(backend, table, shape, report)
            if member.link != IDENTITY:
                predicted = member_prediction(member, backend, table)
                found = _through_link(backend, member.link, found, predicted)
            found = found.times(weight * np.eye(len(found.base)))
            total = found if total is None else total.plus(found)
        assert total is not None
        return total


def _through_link(backend: Backend, link: Link, raw: Explanation, predicted: Array) -> Explanation:
    """Values that add up to predicted[row, output], from those that add up to its raw form.

    A change in log p times the logarithmic mean of its ends is the change in p. In a softmax,
    the change in the normaliser is the mean of the classes' raw changes, weighted by those means.
    """
    base = inverse_link(link, backend, backend.asarray(raw.base[None].copy()))
    gaps = log_probabilities(backend, predicted) - log_probabilities(backend, base)
    are_close, where = abs(gaps) < _CLOSE_LOGS, backend.xp.where
    secants = (predicted - base) / where(are_close, 1.0, gaps)
    means = list(where(are_close, (predicted + base) / 2, secants).T)
    values = [raw.values[0] * 0.0, *raw.values] if link.inverse == "sigmoid" else raw.values
    if link.inverse != "exponential":
        normaliser = sum(own * mean for own, mean in zip(values, means, strict=True)) / sum(means)
        values = [own - normaliser for own in values]
    values = [own * mean for own, mean in zip(values, means, strict=True)]
    return Explanation(values, to_host(base)[0])
