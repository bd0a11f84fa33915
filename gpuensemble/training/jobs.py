"""The engine's jobs: a lane of each training loop, in the terms of its own rows."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import compress
from time import perf_counter
from traceback import clear_frames
from typing import Any, Self

import numpy as np

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.forest import Forest, joined
from gpuensemble.core.table import BinnedTable
from gpuensemble.training.adaboost import AdaBoostLane, Committee, train_adaboost
from gpuensemble.training.bagged_trees import TrainedLane, train_bagged_trees
from gpuensemble.training.gradient_boosting import Boosted, BoostingLane, train_gradient_boosting
from gpuensemble.training.lane_errors import errors_pass_on, is_out_of_memory, owner_of
from gpuensemble.training.lanes import Lane, TreeRules
from gpuensemble.training.merging import Merged, Portion, can_join, merged
from gpuensemble.training.plans import Job
from gpuensemble.training.tree_learners import is_shallow, tree_learners

Report = Callable[[int], object]

_MEMORY_SHARE = 0.25  # of what is free, on the device and on the host
_BYTES_PER_LEAF = 100  # in a finished tree, and in a round's nodes
_BYTES_PER_BOOSTED_ROW = 96


class LaneJob(Job):
    can_move = True  # to another process

    def __init__(
        self, backend: Backend, portion: Portion, lane: Any, kin: Hashable, method: Hashable
    ) -> None:
        """Only lanes of the same `method` can share a batch."""
        super().__init__()
        self.backend, self.portion, self.lane, self.kin = backend, portion, lane, kin
        self.batch_key = type(self), backend.key, portion.merge_key, method

    @abstractmethod
    def _working_bytes(self) -> int:
        """Roughly what it adds to a batch on the device."""

    @abstractmethod
    def _result_bytes(self) -> int: ...

    @classmethod
    @abstractmethod
    def _train(
        cls, backend: Backend, whole: Merged, jobs: Sequence[Self], report: Report
    ) -> list[Any]: ...

    def moved_to(self, backend: Backend, table: BinnedTable, first: int, end: int) -> Self:
        """A copy for another device, of trees [first, end) if it is a forest."""
        job, targets = copy(self), self.portion.targets
        targets = replace(targets, values=backend.asarray(np.require(targets.values, None, "W")))
        job.backend, job.portion = backend, replace(self.portion, table=table, targets=targets)
        by_row = {name: getattr(self.lane, name, None) for name in ("weights", "held_out")}
        moved = {name: backend.asarray(own) for name, own in by_row.items() if own is not None}
        job.lane = replace(self.lane, **moved)
        return job

    def _tree_bytes(self, rules: TreeRules) -> int:
        n_rows, deepest = self.portion.targets.values.shape[1], min(rules.max_depth or 31, 31)
        return _BYTES_PER_LEAF * min(n_rows // 2 + 1, 2**deepest, rules.max_leaf_nodes or n_rows)

    @classmethod
    def do(cls, jobs: Sequence[Self]) -> None:
        backend, table = jobs[0].backend, jobs[0].portion.table
        if table.elsewhere and jobs[0].can_move:
            table.elsewhere.do(jobs)
            return
        if len(jobs) > 1:
            jobs = list(compress(jobs, can_join([job.portion for job in jobs])))
            needs = np.cumsum([(job._working_bytes(), job._result_bytes()) for job in jobs], axis=0)
            room = np.multiply(_MEMORY_SHARE, (backend.free_bytes(), CpuBackend().free_bytes()))
            jobs = jobs[: max(1, int((needs <= room).all(axis=1).sum()))]

        def do_range(own: Backend, first: int, end: int) -> None:
            cls._do_or_divide(own, jobs[first:end])

        backend.in_lanes(do_range, len(jobs), table.n_rows * table.n_features)

    @classmethod
    def _do_or_divide(cls, backend: Backend, jobs: Sequence[Self]) -> None:
        """A batch that lacks memory is halved, and a job that fails leaves it.

        Any other error of a batch is a bug, and is raised.
        """
        batches = [jobs]
        while batches:
            batches += reversed(cls._left_after_trying(backend, batches.pop()))

    @classmethod
    def _left_after_trying(cls, backend: Backend, jobs: Sequence[Self]) -> list[Sequence[Self]]:
        start, length = perf_counter(), sum(job.length for job in jobs)

        def report(amount: int) -> None:
            for job in jobs:
                job.report(amount if len(jobs) == 1 else amount * job.length / length)

        try:
            results = cls._train(backend, merged(backend, [j.portion for j in jobs]), jobs, report)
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


class TreesJob(LaneJob):
    """Its result is a `TrainedLane`, with the sampler on the host."""

    def __init__(self, backend: Backend, portion: Portion, lane: Lane, kin: Hashable) -> None:
        super().__init__(backend, portion, lane, kin, None)
        self.length = len(lane.seeds)

    def moved_to(self, backend: Backend, table: BinnedTable, first: int, end: int) -> Self:
        job, rules = super().moved_to(backend, table, first, end), self.lane.rules
        if rules.subspaces is not None and len(rules.subspaces) > 1:
            rules = replace(rules, subspaces=rules.subspaces[first:end])
        job.lane = replace(job.lane, rules=rules, seeds=job.lane.seeds[first:end])
        job.length = end - first
        return job

    def _working_bytes(self) -> int:
        return self.portion.n_merged_rows * (40 + 16 * self.portion.targets.n_outputs)

    def _result_bytes(self) -> int:
        return self.length * self._tree_bytes(self.lane.rules)

    @classmethod
    def _train(
        cls, backend: Backend, whole: Merged, jobs: Sequence[Self], report: Report
    ) -> list[TrainedLane]:
        lanes = [
            replace(job.lane, weights=whole.spread(number, job.lane.weights, backend))
            for number, job in enumerate(jobs)
        ]
        with errors_pass_on(lanes, jobs):
            trained = train_bagged_trees(backend, whole.table, whole.targets, lanes, report)
        return [
            TrainedLane(
                forest if len(jobs) == 1 else forest.copy(),  # or each would keep all alive
                sampler.on(CpuBackend()).among(to_host(places)),
            )
            for (forest, sampler), places in zip(trained, whole.places, strict=True)
        ]

    def shortened(self, result: TrainedLane) -> TrainedLane:
        return result._replace(forest=result.forest.part(0, self.length))


class BoostingJob(LaneJob):
    """Its result is a `Boosted`."""

    def __init__(
        self, backend: Backend, portion: Portion, lane: BoostingLane, kin: Hashable
    ) -> None:
        # The user's callbacks run on the user's thread, and see only their own lane's rows.
        method = self if lane.scorer or lane.monitor else lane.rules.loss.code
        super().__init__(backend, portion, lane, None if lane.monitor else kin, method)
        self.length, self.can_move = lane.n_rounds - lane.start.n_rounds, method is not self

    def _working_bytes(self) -> int:
        rows = self.portion.n_merged_rows * _BYTES_PER_BOOSTED_ROW
        return self.lane.rules.loss.n_raw * (rows + 4 * self._tree_bytes(self.lane.rules.trees))

    def _result_bytes(self) -> int:
        return self.length * self.lane.rules.loss.n_raw * self._tree_bytes(self.lane.rules.trees)

    @classmethod
    def _train(
        cls, backend: Backend, whole: Merged, jobs: Sequence[Self], report: Report
    ) -> list[Boosted]:
        lanes = []
        for number, job in enumerate(jobs):
            weights, held_out = whole.spread(number, job.lane.weights, backend), job.lane.held_out
            held_out = None if held_out is None else whole.spread(number, held_out, backend)
            lanes.append(replace(job.lane, weights=weights, held_out=held_out))
        with errors_pass_on(lanes, jobs):
            courses = train_gradient_boosting(backend, whole.table, whole.targets, lanes, report)
        return [course.result() for course in courses]

    def shortened(self, result: Boosted) -> Boosted:
        return result.first(self.length)


class AdaBoostJob(LaneJob):
    """For trees. Its result is their forest, and their `Committee`."""

    def __init__(
        self,
        backend: Backend,
        portion: Portion,
        lane: AdaBoostLane,
        kin: Hashable,
        loss: int,
        resamples: bool,
    ) -> None:
        shallow = is_shallow(lane, portion.targets)
        super().__init__(backend, portion, lane, kin, (loss, resamples, shallow))
        self.length, self._method = lane.n_rounds, (loss, resamples)

    def _working_bytes(self) -> int:
        rows = self.portion.n_merged_rows * _BYTES_PER_BOOSTED_ROW
        return rows + 4 * self._tree_bytes(self.lane.learner.rules)

    def _result_bytes(self) -> int:
        return self.length * self._tree_bytes(self.lane.learner.rules)

    @classmethod
    def _train(
        cls, backend: Backend, whole: Merged, jobs: Sequence[Self], report: Report
    ) -> list[tuple[Forest, Committee]]:
        lanes = [
            replace(job.lane, weights=whole.spread(number, job.lane.weights, backend))
            for number, job in enumerate(jobs)
        ]
        learners = partial(tree_learners, backend, whole.table, whole.targets)
        method = jobs[0]._method
        with errors_pass_on(lanes, jobs):
            trained = train_adaboost(backend, whole.targets, lanes, *method, learners, report)
        # These lie on the device.
        emptied: dict[str, Any] = {"pieces": [], "weights": None, "lane": None}
        return [(joined(own.pieces, len(own.votes)), replace(own, **emptied)) for own in trained]

    def shortened(self, result: tuple[Forest, Committee]) -> tuple[Forest, Committee]:
        (forest, committee), n = result, min(self.length, len(result[0]))
        errors, votes = committee.errors[:n], committee.votes[:n]
        return forest.part(0, n), replace(committee, errors=errors, votes=votes)
