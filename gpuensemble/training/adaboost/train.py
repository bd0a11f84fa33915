"""AdaBoost: SAMME and AdaBoost.R2, for lanes that take their rounds together."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import scalar, to_host
from gpuensemble.core.forest import Forest, joined
from gpuensemble.data.targets import Targets
from gpuensemble.training.fixed_point import copies_of, fixed_weights, stacked_copies
from gpuensemble.training.sampling import member_seeds, tree_keys
from gpuensemble.training.scheduler.jobs import BYTES_PER_BOOSTED_ROW, BaseLane, Report, no_report
from gpuensemble.training.scheduler.merging import Merged, count_merged_rows
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.boosting import adaboost as passes
from gpuensemble_kernels.common.boosting.records import N_TOTALS, RowPass
from gpuensemble_kernels.common.compile import Array


@dataclass(frozen=True, eq=False)
class AdaBoostLane(BaseLane):
    """One AdaBoost model to train. Only a lane of trees can be a job."""

    learner: Any  # a `TreeLearner`, or an unfitted estimator
    n_rounds: int
    rate: float  # the learning rate
    seed: int
    weights: Array | None = None  # float64 [row]; its rows are those above zero
    loss: int = passes.MISCLASSIFIED  # the kernels' code for a row's error
    resamples: bool = False  # each learner gets rows drawn by weight, in place of the weights

    @property
    def length(self) -> int:
        return self.n_rounds

    def batch_key(self, targets: Targets) -> tuple[int, bool, bool]:
        return self.loss, self.resamples, self.learner.is_shallow(targets, self.weights)

    def bytes_needed(self, data: TrainingSet) -> tuple[int, int]:
        tree = self.learner.params.tree_bytes(data.n_rows)
        return count_merged_rows(data) * BYTES_PER_BOOSTED_ROW + 4 * tree, self.length * tree

    @classmethod
    def train(
        cls, backend: Backend, batch: Merged, lanes: Sequence[Self], report: Report
    ) -> list[tuple[Forest, "AdaBoostState"]]:
        learners = partial(lanes[0].learner.for_batch, backend, batch.table, batch.targets)
        trained = train_adaboost(backend, batch.targets, lanes, learners, report)
        # These lie on the device.
        emptied: dict[str, Any] = {"pieces": [], "weights": None, "lane": None}
        return [
            (joined(state.pieces, len(state.votes)), replace(state, **emptied)) for state in trained
        ]

    def prefix_of(self, result: tuple[Forest, "AdaBoostState"]) -> tuple[Forest, "AdaBoostState"]:
        (forest, state), n = result, min(self.length, len(result[0]))
        errors, votes = state.errors[:n], state.votes[:n]
        return forest.part(0, n), replace(state, errors=errors, votes=votes)


@dataclass(eq=False)
class AdaBoostState:
    """A lane's row weights, and its members so far."""

    lane: AdaBoostLane
    n_rows: int  # whose weight is above zero
    weights: Array  # float64 [row], of one copy; those of all copies add up to 1
    n_copies: int  # the sum of `copies`, or else `n_rows`
    copies: Array | None = None  # int64 [row]: whole sample weights, which act as repeated rows
    pieces: list[Any] = field(
        default_factory=list
    )  # runs of members, from `Learners.finished_learners`
    errors: list[float] = field(default_factory=list)  # each member's weighted error
    votes: list[float] = field(default_factory=list)  # each member's weight in the ensemble
    stopped: bool = False  # early, by a perfect or a useless member
    starts_at_chance: bool = False  # the first member was no better than chance

    @property
    def rounds_left(self) -> int:
        return 0 if self.stopped else self.lane.n_rounds - len(self.votes)

    def seeds(self, n_rounds: int) -> np.ndarray:
        """The seeds of its next members."""
        return member_seeds(self.lane.seed, len(self.votes), len(self.votes) + n_rounds)

    def judge(self, entries: list[list[int]], n_classes: int) -> int:
        """Take a window's errors, and return how many of its learners to keep.

        A perfect learner is the last. One that is no better than chance ends the lane and is
        dropped, unless it is the first.
        """
        n_before = len(self.votes)
        for entry in entries:
            error, total = entry[passes.ERROR], entry[passes.TOTAL]
            vote = float(passes.vote_of(error, total, n_classes, self.lane.rate))
            self.stopped = vote == 0
            if error and self.stopped and self.votes:
                break
            self.errors.append(error / total)
            self.votes.append(vote or 1.0)
            if self.stopped:
                self.starts_at_chance = error > 0
                break
        return len(self.votes) - n_before


class Learners(Protocol):
    """Fits one learner for each of some lanes in each round."""

    window: int  # rounds between two harvests
    only_launches: bool  # `fit` neither allocates nor waits
    resolutions: list[float]  # for each lane, the largest miss that may be only rounding

    def fit(self, round_: int) -> None:
        """Fit to the rows' present amounts, and fill the sample's predictions."""

    def finished_learners(self, n_rounds: int, n_kept: list[int]) -> list[Any]:
        """For each lane, the learners of the window's first rounds."""


@dataclass(frozen=True, eq=False)
class Sample:
    """What the learners of some lanes are fitted to. The arrays change in each round."""

    states: Sequence[AdaBoostState]
    resampled: bool  # rows are drawn by weight
    weights: Array  # float64 [lane, row], of one copy
    copies: Array  # int64 [lane, row]; no rows if all are 1
    amounts: Array  # int64 [lane, row]: the weights in fixed point, or how often each was drawn
    predictions: Array  # float64 [lane, row]


def _new_state(backend: Backend, targets: Targets, lane: AdaBoostLane) -> AdaBoostState:
    xp, n_table_rows, collective = backend.xp, targets.values.shape[1], targets.collective
    if lane.weights is None:
        n_rows = collective.sum(n_table_rows)
        return AdaBoostState(lane, n_rows, xp.full(n_table_rows, 1 / n_rows), n_rows)
    n_rows = collective.sum(scalar(xp.count_nonzero(lane.weights)))
    if not lane.resamples:
        heaviest = collective.max(scalar(lane.weights.max()))
        copies, n_copies = copies_of(lane.weights, heaviest, n_rows, collective)
        if copies is not None:
            weights = xp.where(copies > 0, 1 / n_copies, 0.0)
            return AdaBoostState(lane, n_rows, weights, n_copies, copies)
    fixed = fixed_weights(lane.weights, n_rows, collective)
    weights = lane.weights / fixed.unit / float(fixed.total)
    weights = xp.where(lane.weights > 0, xp.maximum(weights, passes.LIGHTEST), 0.0)
    return AdaBoostState(lane, n_rows, weights, n_rows)


def train_adaboost(
    backend: Backend,
    targets: Targets,
    lanes: Sequence[AdaBoostLane],
    learners_for: Callable[[Sample], Learners],
    report_rounds: Report = no_report,
) -> list[AdaBoostState]:
    """Train lanes of one `batch_key` as a batch, which is formed anew when one of them ends."""
    with closing(backend), backend.stage("boosting"):
        states = [_new_state(backend, targets, lane) for lane in lanes]
        while batch := [state for state in states if state.rounds_left]:
            rounds = _Rounds(backend, targets, batch, learners_for)
            while n_rounds := min(rounds.learners.window, *(state.rounds_left for state in batch)):
                rounds.advance(n_rounds)
                report_rounds(n_rounds * len(batch))
    return states


class _Rounds:
    """The device's arrays and passes for one batch of lanes."""

    def __init__(
        self,
        backend: Backend,
        targets: Targets,
        states: list[AdaBoostState],
        learners_for: Callable[[Sample], Learners],
    ) -> None:
        xp, self.backend, self.states = backend.xp, backend, states
        loss, resamples = states[0].lane.loss, states[0].lane.resamples
        weights = xp.stack([state.weights for state in states])
        for state, row in zip(states, weights, strict=True):
            state.weights = row
        fixed = (weights * passes.WHOLE + 0.5).astype(np.int64)
        amounts = xp.empty_like(fixed) if resamples else fixed
        copies = stacked_copies(xp, [state.copies for state in states], weights.shape[1])
        self.sample = Sample(states, resamples, weights, copies, amounts, xp.empty(weights.shape))
        self.learners = learners_for(self.sample)
        self.weighting = passes.AdaBoostArrays(
            n_classes=2 if targets.classes is None else len(targets.classes[0]),
            rates=backend.asarray(np.array([state.lane.rate for state in states], float)),
            resolutions=backend.asarray(np.array(self.learners.resolutions)),
            targets=targets.values[0].astype(np.float64, copy=False),
            misses=self.sample.predictions,
            weights=weights,
            fixed=fixed,
            copies=copies,
        )
        self.totals = xp.zeros((self.learners.window, len(states), N_TOTALS), np.int64)

        def bound(row_pass: RowPass, variant: int) -> Callable[[int], None]:
            return backend.row_pass(row_pass, variant, self.weighting, self.totals, *weights.shape)

        self.find_misses = bound(passes.FIND_MISSES, min(loss, passes.LINEAR))
        variant = loss | (passes.COPIED if len(copies) else 0)
        self.weighted_errors = bound(passes.WEIGHTED_ERRORS, variant)
        self.reweight = bound(passes.REWEIGHT, variant)
        self.normalise_weights = bound(passes.NORMALISE_WEIGHTS, 0)
        self.take_rounds = backend.repeater(self.learners.only_launches and not resamples)

    def advance(self, n_rounds: int) -> None:
        seeds = np.stack([state.seeds(n_rounds) for state in self.states])
        keys = self.backend.asarray(tree_keys(seeds)) if self.sample.resampled else None

        def take_round(round_: int) -> None:
            if keys is not None:
                self._draw_rows(keys, round_)
            self.learners.fit(round_)
            self.find_misses(round_)
            self.weighted_errors(round_)
            self.reweight(round_)
            self.normalise_weights(round_)

        self.take_rounds(take_round, n_rounds)
        by_lane = to_host(self.totals[:n_rounds]).swapaxes(0, 1).tolist()
        self.totals.fill(0)
        n_classes, judged = self.weighting.n_classes, zip(self.states, by_lane, strict=True)
        n_kept = [state.judge(entries, n_classes) for state, entries in judged]
        pieces = self.learners.finished_learners(n_rounds, n_kept)
        for state, piece in zip(self.states, pieces, strict=True):
            state.pieces.append(piece)

    def _draw_rows(self, keys: Array, round_: int) -> None:
        backend, xp = self.backend, self.backend.xp
        counts, every_row = xp.zeros(self.weighting.fixed.shape, np.int32), xp.empty(0, np.int32)
        cumulative = xp.cumsum(self.weighting.fixed, axis=1)
        for lane, state in enumerate(self.states):
            key, lane_counts = keys[lane, round_ : round_ + 1], counts[lane : lane + 1]
            backend.draw_bootstraps(
                key, state.n_rows, every_row, cumulative[lane], False, lane_counts
            )
        self.sample.amounts[...] = counts
