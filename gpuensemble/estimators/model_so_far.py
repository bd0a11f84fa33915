"""The trees of a model that a scorer or monitor is handed, at a cost that does not grow."""

from collections import deque
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable, Bins
from gpuensemble.estimators.state import TreeModel
from gpuensemble.training.boosting.train import Staged
from gpuensemble_kernels.common.compile import Array

_MOST_TABLES = 8


class _Predicted(NamedTuple):
    codes: np.ndarray
    n_rounds: int
    raw: np.ndarray


class RunningPredictions:
    """The raw predictions for the last few tables, to which only newer rounds need be added.

    A table is known by its codes, since its owner may have copied or changed it.
    """

    def __init__(self, trees_of_rounds: Callable[[int, int], Forest]) -> None:
        self.trees_of_rounds = trees_of_rounds
        self._known: deque[_Predicted] = deque(maxlen=_MOST_TABLES)

    def raw_predictions(
        self, baseline: np.ndarray, rates: np.ndarray, backend: Backend, table: BinnedTable
    ) -> Array:
        """As `Staged` gives them, for as many rounds as there are rates."""
        codes, end, known = to_host(table.arrays.codes), len(rates), self._known.copy()
        same = next((own for own in known if np.array_equal(own.codes, codes)), None)
        if same is not None and same.n_rounds <= end:
            first, raw = same.n_rounds, backend.asarray(same.raw.copy())
        else:
            first, raw = 0, Staged(baseline, rates, None).raw_predictions(backend, table)
        if first < end:
            newer = Staged(baseline, rates[first:], self.trees_of_rounds(first, end))
            newer.add_to(raw, backend, table)
        latest = _Predicted(codes.copy(), end, to_host(raw).copy())
        self._known = deque([*(own for own in known if own is not same), latest], _MOST_TABLES)
        return raw


class ModelSoFar(TreeModel):
    """Its trees are joined into one forest only if something other than prediction needs that."""

    running: RunningPredictions
    known: tuple[Any, np.ndarray] | None  # a table, and the raw[row, k] that training has for it
    _n_rounds: int

    def __init__(
        self,
        bins: Bins,
        max_features: int,
        running: RunningPredictions,
        n_rounds: int,
        known: tuple[Any, np.ndarray] | None,
    ) -> None:
        super().__init__(bins, None, max_features, [])  # type: ignore[arg-type]
        del self.__dict__["forest"]
        self.__dict__.update(running=running, known=known, _n_rounds=n_rounds)

    @cached_property
    def forest(self) -> Forest:
        return self.running.trees_of_rounds(0, self._n_rounds)
