"""Rounds of boosting as replays of a CUDA graph: a launch from Python outlasts most kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from gpuensemble.core.arrays import to_host
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.cuda.boosting.records import PAUSED, ROUND
from gpuensemble_kernels.cuda.steps import advance_round

if TYPE_CHECKING:
    from gpuensemble.backends.cuda.device import Device


@dataclass
class ReplayState:
    """What a replay shares with the grower whose rounds it takes."""

    on_device: Array  # int64 [ROUND, PAUSED]: rounds replayed, and whether one stopped short
    n_levels: int  # the most that a graph launches for one round
    may_pause: bool = False  # set by a grower whose trees can be deeper than that
    replaying: bool = False  # the round must only launch
    resuming: bool = False  # the round has its first `n_levels` behind it


class Replay:
    """A `Repeater` that captures a round as a CUDA graph, and replays it.

    A graph freezes its arguments, so kernels add a counter on the device to the number of their
    round. It freezes the number of levels too. A round that needs more pauses the replay, which
    makes later ones do nothing. It is finished by plain launches, and a deeper graph takes the
    next.
    """

    def __init__(self, device: "Device", progress: ReplayState) -> None:
        self._device, self._progress, self._is_loaded = device, progress, False
        self._advance = device.bind(advance_round, progress.on_device, threads=1)
        self._next_round: Callable[[], None] | None = None

    def __call__(self, take_round: Callable[[int], None], n_rounds: int) -> None:
        progress, n_done = self._progress, 0
        while n_done < n_rounds:
            self._replay(take_round, n_rounds - n_done)
            n_done = int(to_host(progress.on_device)[ROUND]) if progress.may_pause else n_rounds
            if n_done < n_rounds:
                progress.on_device[PAUSED:].fill(0)
                self._take(take_round, resuming=True)
                progress.n_levels += (progress.n_levels + 1) // 2
                self._next_round, n_done = None, n_done + 1
        progress.on_device.fill(0)

    def _replay(self, take_round: Callable[[int], None], n_rounds: int) -> None:
        if not self._is_loaded:
            self._take(take_round)  # loads the kernels, which a capture cannot
            self._is_loaded, n_rounds = True, n_rounds - 1
        if self._next_round is None:
            self._next_round = self._device.captured(partial(self._take, take_round))
        for _ in range(n_rounds):
            self._next_round()

    def _take(self, take_round: Callable[[int], None], resuming: bool = False) -> None:
        progress = self._progress
        progress.replaying, progress.resuming = not resuming, resuming
        try:
            take_round(0)
        finally:
            progress.replaying = progress.resuming = False
        self._advance(1)
