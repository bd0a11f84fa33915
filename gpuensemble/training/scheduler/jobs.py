"""A lane is one model in a batch. `LaneJob` trains lanes together, as far as memory allows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from time import perf_counter
from traceback import clear_frames
from typing import Any, Self

import numpy as np

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.data.targets import Targets
from gpuensemble.training.scheduler.lane_errors import errors_pass_on, is_out_of_memory, owner_of
from gpuensemble.training.scheduler.merging import Merged, can_join, merge_key, merged
from gpuensemble.training.scheduler.plans import Job
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.compile import Array

#: Is told how many more trees or rounds are done.
Report = Callable[[int], object]

BYTES_PER_BOOSTED_ROW = 96
_MEMORY_SHARE = 0.25  # of what is free, on the device and on the host


def no_report(amount: int) -> None:
    """The `Report` for a caller that shows no progress."""


class BaseLane(ABC):
    """One model to train: its parameters, its seeds and the weights of its rows.

    Each training loop has a frozen dataclass that derives from this.
    """

    weights: Array | None

    @property
    def has_callbacks(self) -> bool:
        """Whether it calls user code. It then trains alone, on the user's thread and its rows."""
        return False

    @property
    @abstractmethod
    def length(self) -> int:
        """The number of trees or rounds to train."""

    def batch_key(self, targets: Targets) -> Hashable:
        """Equal for lanes of this class that can share a batch."""
        return None

    @abstractmethod
    def bytes_needed(self, data: TrainingSet) -> tuple[int, int]:
        """Roughly what it adds to a batch on the device, and the size of its result."""

    def map_weights(self, convert: Callable[[Array | None], Array | None]) -> Self:
        """A copy with its rows' weights converted, for another table or device."""
        return replace(self, weights=convert(self.weights))  # type: ignore[type-var]

    @classmethod
    @abstractmethod
    def train(
        cls, backend: Backend, batch: Merged, lanes: Sequence[Self], report: Report
    ) -> list[Any]:
        """Each lane's result, on the host."""

    @abstractmethod
    def prefix_of(self, result: Any) -> Any:
        """Its result, from that of a lane that differs only in being longer."""


class LaneJob(Job):
    """The job of training a lane on a training set. Its result is that of the lane's `train`."""

    def __init__(self, data: TrainingSet, lane: BaseLane, prefix_key: Hashable = None) -> None:
        super().__init__()
        self.data, self.lane, self.prefix_key, self.length = data, lane, prefix_key, lane.length
        lane_key = self if lane.has_callbacks else lane.batch_key(data.targets)
        self.batch_key = type(lane), data.backend.key, merge_key(data), lane_key

    def end_as_prefix(self, longer: Job) -> None:
        self.report(self.length)
        seconds = longer.seconds * self.length / longer.length
        self.end(self.lane.prefix_of(longer.result), None, seconds)

    @classmethod
    def do(cls, jobs: Sequence[Self]) -> None:
        backend, table = jobs[0].data.backend, jobs[0].data.table
        if jobs[0].data.remote_trainer and not jobs[0].lane.has_callbacks:
            jobs[0].data.remote_trainer(jobs)
            return
        if len(jobs) > 1:
            jobs = list(compress(jobs, can_join([job.data for job in jobs])))
            needs = np.cumsum([job.lane.bytes_needed(job.data) for job in jobs], axis=0)
            budget = np.multiply(_MEMORY_SHARE, (backend.free_bytes(), CpuBackend().free_bytes()))
            jobs = jobs[: max(1, int((needs <= budget).all(axis=1).sum()))]

        def do_range(backend: Backend, first: int, end: int) -> None:
            """A batch that lacks memory is halved, and a job that fails leaves it."""
            batches = [jobs[first:end]]
            while batches:
                batches += reversed(cls._left_after_trying(backend, batches.pop()))

        backend.in_lanes(do_range, len(jobs), table.n_rows * table.row_cells)

    @classmethod
    def _train(cls, backend: Backend, jobs: Sequence[Self], report: Report) -> list[Any]:
        batch = merged(backend, [job.data for job in jobs])
        lanes = [
            job.lane.map_weights(partial(batch.weights_in_table, backend, number))
            for number, job in enumerate(jobs)
        ]
        with errors_pass_on(lanes, jobs):
            return lanes[0].train(backend, batch, lanes, report)

    @classmethod
    def _left_after_trying(cls, backend: Backend, jobs: Sequence[Self]) -> list[Sequence[Self]]:
        """Train one batch. Returns those to try in its place, if it lacked memory or a job failed.

        Any other error of a batch is a bug, and is raised.
        """
        start, length = perf_counter(), sum(job.length for job in jobs)

        def report(amount: int) -> None:
            for job in jobs:
                job.report(amount if len(jobs) == 1 else amount * job.length / length)

        try:
            results = cls._train(backend, jobs, report)
        except Exception as error:
            if (place := 0 if len(jobs) == 1 else owner_of(error, jobs)) is not None:
                if len(jobs) > 1:
                    clear_frames(error.__traceback__)  # they hold the whole batch's memory
                jobs[place].end(None, error, perf_counter() - start)
                return [[*jobs[:place], *jobs[place + 1 :]]] if len(jobs) > 1 else []
            if is_out_of_memory(error):
                return [jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]]
            raise
        for job, result in zip(jobs, results, strict=True):
            job.end(result, None, (perf_counter() - start) * job.length / max(length, 1))
        return []
