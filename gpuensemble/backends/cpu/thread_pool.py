"""Threads that stay for a whole fit, because a round of boosting has many short steps."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from gpuensemble.backends.protocol import Result
from gpuensemble.core import recorder
from gpuensemble_kernels.common.boosting.records import N_TALLIES, RowPass
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.cpu import steps
from gpuensemble_kernels.cpu.compile import specialised

Task = TypeVar("Task")

# Work is counted in additions to a histogram, of about a nanosecond each.
WORTH_A_THREAD = 150_000
_BRIEF = 50_000_000  # the calling thread takes no longer task, so that it hears Ctrl-C
_WORK_PER_ROW = 4  # of a pass


class ThreadPool:
    """Runs tasks on as many threads as their work repays, and stops once `cancelled[0]` is set."""

    def __init__(self, n_threads: int, cancelled: np.ndarray) -> None:
        self.n_threads, self.cancelled = n_threads, cancelled
        self._pool: ThreadPoolExecutor | None = None

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=not self.cancelled[0])
            self._pool = None

    def run(
        self, do: Callable[[int, Task], Result], tasks: Sequence[Task], work: int
    ) -> list[Result]:
        """`do(thread, task)` for each task, on as many threads as the work of all repays."""
        n_threads = max(1, min(self.n_threads, len(tasks), work // WORTH_A_THREAD))
        takes_part = work <= _BRIEF * len(tasks)
        if takes_part and n_threads == 1:
            results: list[Any] = [do(0, task) for task in tasks]
        else:
            results = self._run_on_threads(do, tasks, n_threads, takes_part)
        if self.cancelled[0]:  # from another thread, so the results may be incomplete
            raise CancelledError
        return results

    def _run_on_threads(
        self,
        do: Callable[[int, Task], Result],
        tasks: Sequence[Task],
        n_threads: int,
        takes_part: bool,
    ) -> list[Result]:
        results: list[Any] = [None] * len(tasks)
        numbers = iter(range(len(tasks)))

        def take_tasks(thread: int) -> None:
            for number in numbers:
                if not self.cancelled[0]:
                    results[number] = do(thread, tasks[number])

        self._pool = self._pool or ThreadPoolExecutor(self.n_threads, "gpuensemble")
        try:
            helpers = [self._pool.submit(take_tasks, n) for n in range(takes_part, n_threads)]
            if takes_part:
                take_tasks(0)
            for helper in helpers:
                helper.result()
        except BaseException:
            self.cancelled[0] = 1
            raise
        return results

    def pieces(self, first: int, end: int, work_per_item: int) -> list[tuple[int, int]]:
        """Equal pieces of a range: one for each thread that it repays, and none of them long."""
        work = (end - first) * work_per_item
        n_threads = max(1, min(self.n_threads, work // WORTH_A_THREAD))
        n_pieces = n_threads * max(1, math.ceil(work / (n_threads * _BRIEF)))
        bounds = [first + (end - first) * piece // n_pieces for piece in range(n_pieces + 1)]
        return list(pairwise(bounds))

    def run_pieces(
        self, do: Callable[[int, int], Result], first: int, end: int, work_per_item: int
    ) -> list[Result]:
        """`do(first, end)` for each of the range's `pieces`."""
        pieces, work = self.pieces(first, end, work_per_item), (end - first) * work_per_item
        return self.run(lambda _, piece: do(*piece), pieces, work)

    def row_pass(
        self, row_pass: RowPass, variant: int, state: Any, totals: Array, n_lanes: int, n_rows: int
    ) -> Callable[[int], None]:
        """`Backend.row_pass`, with each lane's rows shared among the threads."""
        kernel = recorder.timed(
            row_pass.step.__name__, specialised(steps.over_rows(row_pass, variant))
        )
        column = row_pass.column
        pieces = self.pieces(0, n_rows, _WORK_PER_ROW)
        tasks = [(lane, *piece) for lane in range(n_lanes) for piece in pieces]
        combine = np.maximum if row_pass.takes_maxima else np.add

        def run(round_: int) -> None:
            work = n_lanes * n_rows * _WORK_PER_ROW
            tallies = self.run(lambda _, task: kernel(state, totals, round_, *task), tasks, work)
            if column >= 0:
                by_lane = np.array(tallies).reshape(n_lanes, -1, N_TALLIES)
                totals[round_, :, column : column + N_TALLIES] = combine.reduce(by_lane, axis=1)

        return run
