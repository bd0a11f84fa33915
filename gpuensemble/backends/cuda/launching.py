"""Grids for kernels whose threads share a flat range of work."""

import math
from typing import TYPE_CHECKING, Any

from gpuensemble.backends.cuda.sizing import Tuning

if TYPE_CHECKING:
    from gpuensemble.backends.cuda.device import Device

MAX_GRID_HEIGHT = 65535
_THREADS_PER_MULTIPROCESSOR = 2048
_ROWS_PER_THREAD = 4


class Launcher:
    """Chooses grids, and launches kernels with the usual size of block."""

    def __init__(self, device: "Device", tuning: Tuning) -> None:
        self._device, self._threads = device, tuning.threads

    def blocks(self, n_items: int) -> int:
        return max(1, math.ceil(n_items / self._threads))

    def resident(self, n_blocks: int) -> int:
        """No more blocks than the device holds at once, for a kernel that loops over its work."""
        most = self._device.multiprocessors * _THREADS_PER_MULTIPROCESSOR // self._threads
        return max(1, min(n_blocks, most))

    def lanes(self, n_lanes: int, n_rows: int) -> tuple[int, int]:
        """A grid of (lanes, tiles of rows)."""
        wanted = n_lanes * self.blocks(n_rows // _ROWS_PER_THREAD)
        return n_lanes, math.ceil(self.resident(wanted) / n_lanes)

    def run(self, kernel: Any, grid: int | tuple[int, int], *arguments: Any) -> None:
        self._device.bind(kernel, *arguments, threads=self._threads)(grid)

    def for_each(self, kernel: Any, n_items: int, *arguments: Any) -> None:
        """Launch with a thread per item."""
        self.run(kernel, self.blocks(n_items), *arguments)

    def over_columns(self, kernel: Any, n_rows: int, n_columns: int, *arguments: Any) -> None:
        """Launch with enough threads to fill the device, and at least one per column."""
        filling = self._device.multiprocessors * _THREADS_PER_MULTIPROCESSOR
        self.for_each(kernel, max(n_columns, min(n_rows * n_columns // 4, filling)), *arguments)
