"""Rounds of boosting whose gradients come from the user's function."""

import math
from collections.abc import Sequence

import numpy as np

from gpuensemble.backends.protocol import Backend, in_turn
from gpuensemble.core.arrays import scalar
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.targets import Targets
from gpuensemble.training.boosting.rounds import BoostingRounds, BoostingState, RoundLosses
from gpuensemble.training.losses import Custom
from gpuensemble_kernels.common.boosting.records import HESSIAN, NEG_GRADIENT

_UNKNOWN = RoundLosses(math.nan, math.nan, math.nan, diverged=False)


class CustomRounds(BoostingRounds):
    """Takes the rounds of one lane. The function is called once at the start of each."""

    def __init__(
        self,
        backend: Backend,
        table: BinnedTable,
        targets: Targets,
        states: Sequence[BoostingState],
        most_rounds: int,
    ) -> None:
        super().__init__(backend, table, targets, states, most_rounds)
        (self._state,), self._take_rounds = states, in_turn
        self._rows = rows = slice(self._state.params.n_given_rows)
        self._y = targets.values[self._state.params.output, rows]
        self._trains = self._state.training.floats()[rows] > 0

    def _start(self) -> list[RoundLosses]:
        return [_UNKNOWN]

    def _take_round(self, round_: int) -> None:
        state, loss = self._state, self._state.params.loss
        assert isinstance(loss, Custom)
        number = state.next_round + round_ + 1
        gradients, hessians = loss.checked_derivatives(
            self._backend, self._y, state.raw[:, self._rows], self._trains, number
        )
        is_flat = not self._collective.max(scalar(hessians.max()))
        if is_flat and not state.params.l2 and self._collective.max(scalar(abs(gradients).max())):
            raise ValueError(
                f"In round {number}, the loss function returned only Hessians of zero, which give "
                "a leaf no value. Return ones for a loss that has no curvature."
            )
        gpairs = self._grower.state.gpairs
        gpairs[:, self._rows, NEG_GRADIENT] = (0.0 - gradients).view(np.int64)
        gpairs[:, self._rows, HESSIAN] = (0.0 + hessians).view(np.int64)
        self._prepare_next_round(round_)
        self._grower.grow(round_)
        self._add_round(round_)

    def _losses(self, entries: np.ndarray) -> list[RoundLosses]:
        return [_UNKNOWN]
