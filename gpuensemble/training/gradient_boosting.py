"""Gradient boosting: lanes take rounds together, and each stops on its own."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.forest import Forest, joined
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.targets import Targets
from gpuensemble.training.descent import Descent, DescentRules, Losses, Position, Share
from gpuensemble.training.lane_errors import errors_belong_to
from gpuensemble_kernels.common.compile import Array


class Staged(NamedTuple):
    """A model: raw prediction k is baseline[k] plus each round's rate times its k-th tree."""

    baseline: np.ndarray
    rates: np.ndarray  # [round]
    forest: Forest | None  # all rounds of the first raw prediction, then of the next; None if none

    def trees_of(self, raw: int) -> Forest:
        assert self.forest is not None
        return self.forest.part(raw * len(self.rates), (raw + 1) * len(self.rates))

    def scaled(self) -> list[Forest]:
        """For each raw prediction, its trees with their rates multiplied in."""
        if self.forest is None:
            return []
        if "scaled" not in self.forest.derived:
            parts = map(self.trees_of, range(len(self.baseline)))
            self.forest.derived["scaled"] = [
                replace(
                    part,
                    values=part.values * np.repeat(self.rates, np.diff(part.value_start))[:, None],
                )
                for part in parts
            ]
        return self.forest.derived["scaled"]

    def raw_predictions(self, backend: Backend, table: BinnedTable) -> Array:
        """float64 [raw prediction, row], added up in the order of training."""
        raw = backend.xp.empty((len(self.baseline), table.n_rows))
        for own, start in zip(raw, self.baseline.tolist(), strict=True):
            own.fill(start)  # which needs no upload
        for own, trees in zip(raw, self.scaled(), strict=False):
            backend.add_predictions(table, trees, own.reshape(-1, 1))
        return raw


class Boosted(NamedTuple):
    """A lane's model, and what its new rounds scored."""

    model: Staged
    losses: list[Losses]
    scores: list[float]  # on the held-out rows; higher is better
    first_out_of_bag_loss: float

    def first(self, n_rounds: int) -> "Boosted":
        """What a lane with no earlier rounds would have learnt in at most so many."""
        model, n = self.model, min(n_rounds, len(self.losses))
        by_raw = [model.trees_of(raw).part(0, n) for raw in range(len(model.baseline))]
        model = Staged(model.baseline, model.rates[:n], joined(by_raw, n * len(by_raw)))
        return Boosted(model, self.losses[:n], self.scores[:n], self.first_out_of_bag_loss)


@dataclass(frozen=True, eq=False)
class BoostingLane:
    rules: DescentRules
    start: Staged
    n_rounds: int  # with those of `start`
    weights: Array | None = None  # float64 [row]; it trains on those above zero
    held_out: Array | None = None  # likewise, for other rows, on which it is judged
    patience: int | None = None
    tolerance: float = 0.0
    #: Judges the lane after each round in place of the held-out loss; higher is better.
    scorer: Callable[["Course"], float] | None = None
    monitor: Callable[["Course"], bool] | None = None  # True stops the lane


class Course:
    """What a lane has learnt so far."""

    def __init__(self, backend: Backend, table: BinnedTable, lane: BoostingLane) -> None:
        held_out = None if lane.held_out is None else Share(backend, table.n_rows, lane.held_out)
        training = Share(backend, table.n_rows, lane.weights)
        raw = lane.start.raw_predictions(backend, table)
        self.lane = lane
        self.position = Position(lane.rules, training, held_out, raw, len(lane.start.rates))
        self.losses: list[Losses] = []
        self.scores: list[float] = []  # on the held-out rows; higher is better
        self.first_out_of_bag_loss = math.nan
        self._stopped = False
        self._recent = deque([-math.inf] * (lane.patience or 0), lane.patience)
        n_raw = len(lane.start.baseline)
        self._pieces = [[lane.start.trees_of(k)] if lane.start.forest else [] for k in range(n_raw)]

    @property
    def rounds_left(self) -> int:
        return 0 if self._stopped else self.lane.n_rounds - self.position.next_round

    def model(self) -> Staged:
        start, n_rounds = self.lane.start, self.position.next_round
        rates = np.r_[start.rates, np.full(n_rounds - len(start.rates), self.lane.rules.rate)]
        by_raw = [joined(pieces, n_rounds) for pieces in self._pieces]
        self._pieces = [[trees] for trees in by_raw]
        return Staged(start.baseline, rates, joined(by_raw, n_rounds * len(by_raw)))

    def so_far(self) -> Boosted:
        return Boosted(self.model(), self.losses, self.scores, self.first_out_of_bag_loss)

    def take(self, trees: Forest, losses: Sequence[Losses]) -> None:
        """Keep a window's rounds, up to the one at which the lane should have stopped."""
        lane, n_kept = self.lane, 0
        while n_kept < len(losses) and not self._stopped:
            self._check_finite(losses[n_kept].diverged)
            self.losses.append(losses[n_kept])
            if lane.held_out is not None and lane.scorer is None:
                self._judge(-losses[n_kept].held_out)
            n_kept += 1
        for raw, pieces in enumerate(self._pieces):
            pieces.append(trees.part(raw * len(losses), raw * len(losses) + n_kept))
            largest = float(abs(pieces[-1].values).max())
            self._check_finite(not math.isfinite(largest * lane.rules.rate))
        self.position.next_round += n_kept
        if lane.scorer is not None:
            self._judge(float(lane.scorer(self)))
        if lane.monitor is not None and lane.monitor(self):
            self._stopped = True

    def _judge(self, score: float) -> None:
        self.scores.append(score)
        if not self._recent:
            return
        if not score > -math.inf:
            raise ValueError(
                f"Early stopping cannot compare rounds: the validation score is {score}. Check "
                "that the held-out rows suit `scoring`, with every class, and the scale of y."
            )
        self._stopped = not score - self.lane.tolerance > min(self._recent)
        self._recent.append(score)

    def _check_finite(self, diverged: bool) -> None:
        if diverged:
            raise ValueError(
                f"Gradient boosting diverged after {len(self.lane.start.rates) + len(self.losses)} "
                "rounds: its predictions left the range of float64. Lower learning_rate or "
                "max_delta_step, or bring y to a smaller scale."
            )

    def begin(self, losses: Losses) -> None:
        self._check_finite(losses.diverged)
        if not self.losses:
            self.first_out_of_bag_loss = losses.out_of_bag


def train_gradient_boosting(
    backend: Backend,
    table: BinnedTable,
    targets: Targets,
    lanes: Sequence[BoostingLane],
    report_rounds: Callable[[int], object] = lambda n_rounds: None,
) -> list[Course]:
    """Lanes with one kind of loss are a batch, which is formed anew whenever one of them ends."""
    with closing(backend), backend.stage("boosting"):
        courses = [Course(backend, table, lane) for lane in lanes]
        while unfinished := [course for course in courses if course.rounds_left > 0]:
            code = unfinished[0].lane.rules.loss.code
            batch = [course for course in unfinished if course.lane.rules.loss.code == code]
            _train_until_one_ends(backend, table, targets, batch, report_rounds)
    return courses


def _train_until_one_ends(
    backend: Backend,
    table: BinnedTable,
    targets: Targets,
    courses: list[Course],
    report_rounds: Callable[[int], object],
) -> None:
    def rounds_left() -> int:
        return min(course.rounds_left for course in courses)

    is_watched = any(course.lane.scorer or course.lane.monitor for course in courses)
    positions = [course.position for course in courses]
    descent = Descent(backend, table, targets, positions, 1 if is_watched else rounds_left())
    for course, losses in zip(courses, descent.first_losses, strict=True):
        with errors_belong_to(course.lane):
            course.begin(losses)
    while n_rounds := min(descent.window, rounds_left()):
        trees, by_round = descent.advance(n_rounds)
        n_each = len(trees) // len(courses)
        for lane, course in enumerate(courses):
            own_trees = trees.part(lane * n_each, (lane + 1) * n_each)
            with errors_belong_to(course.lane):
                course.take(own_trees, [by_lane[lane] for by_lane in by_round])
        report_rounds(n_rounds * len(courses))
