"""The trees of a model that a scorer or monitor is handed, at a cost that does not grow."""

from collections import deque
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.forest import Forest
from gpuensemble.core.model import FittedTrees, WeightedTrees
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.compile import Array

_MOST_TABLES = 8


class _Predicted(NamedTuple):
    codes: list[np.ndarray]
    n_rounds: int
    raw: np.ndarray


class RunningPredictions:
    """The raw predictions for the last few tables, to which only newer rounds need be added.

    A table is known by its codes, since its owner may have copied or changed it.
    """

    def __init__(self, trees_of_rounds: Callable[[int, int], Forest]) -> None:
        self.trees_of_rounds = trees_of_rounds
        self._known: deque[_Predicted] = deque(maxlen=_MOST_TABLES)

    def raw_predictions(self, model: WeightedTrees, backend: Backend, table: BinnedTable) -> Array:
        """As the model would give them, but without reading its forest."""
        arrays = table.arrays.codes if table.is_sparse else [table.arrays.codes]
        codes, end, known = (
            list(map(to_host, arrays)),
            model.n_rounds,
            self._known.copy(),
        )
        same = next(
            (other for other in known if all(map(np.array_equal, other.codes, codes))), None
        )
        if same is not None and same.n_rounds <= end:
            first, raw = same.n_rounds, backend.asarray(same.raw.copy())
        else:
            first, raw = 0, model.initial_predictions(backend, table)
        if first < end:
            trees, weights = self.trees_of_rounds(first, end), model.tree_weights[first:]
            newer = WeightedTrees(trees, tree_weights=weights, baseline=model.baseline)
            newer.add_to(raw, backend, table)
        latest = _Predicted([array.copy() for array in codes], end, to_host(raw).copy())
        others = (other for other in known if other is not same)
        self._known = deque([*others, latest], _MOST_TABLES)
        return raw


class ModelSoFar(FittedTrees):
    """A model in training. Its trees are joined only if more than prediction needs them."""

    running: RunningPredictions
    known: tuple[Any, np.ndarray] | None  # a table, and the raw[row, k] that training has for it

    def __init__(self, model: FittedTrees, running: RunningPredictions, known: Any) -> None:
        """`model` has everything but the trees."""
        self.__dict__.update(vars(model), running=running, known=known)
        del self.__dict__["forest"]

    @property
    def tested_columns(self) -> np.ndarray:
        return np.ones(self.bins.n_columns, bool)

    @cached_property
    def forest(self) -> Forest:
        return self.running.trees_of_rounds(0, self.n_rounds)

    def raw_predictions(self, backend: Backend, table: BinnedTable) -> Array:
        return self.running.raw_predictions(self, backend, table)
