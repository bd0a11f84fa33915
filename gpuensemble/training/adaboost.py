"""AdaBoost: SAMME and AdaBoost.R2, for lanes that take their rounds together."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core import peers
from gpuensemble.core.arrays import scalar, to_host
from gpuensemble.data.targets import Targets
from gpuensemble.training.fixed_point import copies_of, fixed_weights, stacked_copies
from gpuensemble.training.sampling import member_seeds, tree_keys
from gpuensemble_kernels.common.boosting import adaboost as passes
from gpuensemble_kernels.common.boosting.records import N_TOTALS
from gpuensemble_kernels.common.compile import Array


@dataclass(frozen=True, eq=False)
class AdaBoostLane:
    learner: Any  # what `Learners` needs to know of it
    n_rounds: int
    rate: float
    seed: int
    weights: Array | None = None  # float64 [row]; its rows are those above zero


@dataclass(eq=False)
class Committee:
    """What a lane has learnt so far."""

    lane: AdaBoostLane
    n_rows: int
    weights: Array  # float64 [row], of one copy; those of all copies add up to 1
    n_copies: int
    copies: Array | None = None  # int64 [row]: whole sample weights, which act as repeated rows
    pieces: list[Any] = field(default_factory=list)  # runs of members, from `Learners.harvest`
    errors: list[float] = field(default_factory=list)
    votes: list[float] = field(default_factory=list)
    stopped: bool = False
    starts_at_chance: bool = False

    @property
    def rounds_left(self) -> int:
        return 0 if self.stopped else self.lane.n_rounds - len(self.votes)

    def seeds(self, n_rounds: int) -> np.ndarray:
        """Of its next members."""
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

    def harvest(self, n_rounds: int, n_kept: list[int]) -> list[Any]:
        """For each lane, the learners of the window's first rounds."""


@dataclass(frozen=True, eq=False)
class Sample:
    """What the learners of some lanes are fitted to. The arrays change in each round."""

    committees: Sequence[Committee]
    resampled: bool
    weights: Array  # float64 [lane, row], of one copy
    copies: Array  # int64 [lane, row]; no rows if all are 1
    amounts: Array  # int64 [lane, row]: the weights in fixed point, or how often each was drawn
    predictions: Array  # float64 [lane, row]


def _new_committee(
    backend: Backend, n_table_rows: int, lane: AdaBoostLane, resamples: bool
) -> Committee:
    xp = backend.xp
    if lane.weights is None:
        n_rows = peers.total(n_table_rows)
        return Committee(lane, n_rows, xp.full(n_table_rows, 1 / n_rows), n_rows)
    n_rows = peers.total(scalar(xp.count_nonzero(lane.weights)))
    if not resamples:
        copies, n_copies = copies_of(
            lane.weights, peers.largest(scalar(lane.weights.max())), n_rows
        )
        if copies is not None:
            weights = xp.where(copies > 0, 1 / n_copies, 0.0)
            return Committee(lane, n_rows, weights, n_copies, copies)
    fixed = fixed_weights(lane.weights, n_rows)
    weights = lane.weights / fixed.unit / float(fixed.total)
    weights = xp.where(lane.weights > 0, xp.maximum(weights, passes.LIGHTEST), 0.0)
    return Committee(lane, n_rows, weights, n_rows)


def train_adaboost(
    backend: Backend,
    targets: Targets,
    lanes: Sequence[AdaBoostLane],
    loss: int,
    resamples: bool,
    learners_for: Callable[[Sample], Learners],
    report_rounds: Callable[[int], object] = lambda n_rounds: None,
) -> list[Committee]:
    """The lanes are a batch, which is formed anew whenever one of them ends."""
    with closing(backend), backend.stage("boosting"):
        n_rows = targets.values.shape[1]
        committees = [_new_committee(backend, n_rows, lane, resamples) for lane in lanes]
        while batch := [committee for committee in committees if committee.rounds_left]:
            rounds = _Rounds(backend, targets, batch, loss, resamples, learners_for)
            while n_rounds := min(rounds.learners.window, *(own.rounds_left for own in batch)):
                rounds.advance(n_rounds)
                report_rounds(n_rounds * len(batch))
    return committees


class _Rounds:
    def __init__(
        self,
        backend: Backend,
        targets: Targets,
        committees: list[Committee],
        loss: int,
        resamples: bool,
        learners_for: Callable[[Sample], Learners],
    ) -> None:
        xp, self.backend, self.committees = backend.xp, backend, committees
        weights = xp.stack([committee.weights for committee in committees])
        for committee, own in zip(committees, weights, strict=True):
            committee.weights = own
        fixed = (weights * passes.WHOLE + 0.5).astype(np.int64)
        amounts = xp.empty_like(fixed) if resamples else fixed
        copies = stacked_copies(xp, [own.copies for own in committees], weights.shape[1])
        self.sample = Sample(
            committees, resamples, weights, copies, amounts, xp.empty(weights.shape)
        )
        self.learners = learners_for(self.sample)
        self.state = passes.AdaBoostState(
            n_classes=2 if targets.classes is None else len(targets.classes[0]),
            rates=backend.asarray(np.array([own.lane.rate for own in committees], float)),
            resolutions=backend.asarray(np.array(self.learners.resolutions)),
            targets=targets.values[0].astype(np.float64, copy=False),
            misses=self.sample.predictions,
            weights=weights,
            fixed=fixed,
            copies=copies,
        )
        self.totals = xp.zeros((self.learners.window, len(committees), N_TOTALS), np.int64)
        bound = partial(
            backend.row_pass,
            state=self.state,
            totals=self.totals,
            n_lanes=len(weights),
            n_rows=weights.shape[1],
        )
        self.find_misses = bound(passes.FIND_MISSES, min(loss, passes.LINEAR))
        variant = loss | (passes.COPIED if len(copies) else 0)
        self.weighted_errors = bound(passes.WEIGHTED_ERRORS, variant)
        self.reweight = bound(passes.REWEIGHT, variant)
        self.normalise_weights = bound(passes.NORMALISE_WEIGHTS, 0)
        self.take_rounds = backend.repeater(self.learners.only_launches and not resamples)

    def advance(self, n_rounds: int) -> None:
        seeds = np.stack([committee.seeds(n_rounds) for committee in self.committees])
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
        n_kept = [
            committee.judge(entries, self.state.n_classes)
            for committee, entries in zip(self.committees, by_lane, strict=True)
        ]
        pieces = self.learners.harvest(n_rounds, n_kept)
        for committee, piece in zip(self.committees, pieces, strict=True):
            committee.pieces.append(piece)

    def _draw_rows(self, keys: Array, round_: int) -> None:
        backend, xp = self.backend, self.backend.xp
        counts, every_row = xp.zeros(self.state.fixed.shape, np.int32), xp.empty(0, np.int32)
        cumulative = xp.cumsum(self.state.fixed, axis=1)
        for lane, committee in enumerate(self.committees):
            own_key, own_counts = keys[lane, round_ : round_ + 1], counts[lane : lane + 1]
            backend.draw_bootstraps(
                own_key, committee.n_rows, every_row, cumulative[lane], False, own_counts
            )
        self.sample.amounts[...] = counts
