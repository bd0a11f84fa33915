"""Rounds of boosting as replays of a CUDA graph: a launch from Python outlasts most kernels."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.cuda.steps import advance_clock

if TYPE_CHECKING:
    from gpuensemble.backends.cuda.device import Device


class Replay:
    """A graph freezes its arguments, so kernels add `clock` to the number of their round."""

    def __init__(self, device: "Device", clock: Array) -> None:
        self._device, self._clock = device, clock
        self._advance = device.bind(advance_clock, clock, threads=1)
        self._next_round: Callable[[], None] | None = None

    def __call__(self, take_round: Callable[[int], None], n_rounds: int) -> None:
        def take_next_round() -> None:
            take_round(0)
            self._advance(1)

        if self._next_round is None:
            take_next_round()  # loads the kernels, which a capture cannot
            self._next_round, n_rounds = self._device.captured(take_next_round), n_rounds - 1
        for _ in range(n_rounds):
            self._next_round()
        self._clock.fill(0)
