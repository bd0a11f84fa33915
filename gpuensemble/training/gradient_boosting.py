"""Gradient boosting: lanes take rounds together, and each stops on its own."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.forest import Forest, joined
from gpuensemble.core.model import WeightedTrees
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.targets import Targets
from gpuensemble.training.descent import Descent, DescentRules, Losses, Position, Share
from gpuensemble.training.early_stopping import EarlyStopping, Yardstick
from gpuensemble.training.grown_trees import GrownTrees
from gpuensemble.training.lane_errors import errors_belong_to
from gpuensemble.training.residual_scales import ResidualScales
from gpuensemble_kernels.common.compile import Array


class Boosted(NamedTuple):
    """A lane's model, and what its new rounds scored, also those that the model does not keep."""

    model: WeightedTrees
    losses: list[Losses]
    scores: list[float]  # on the held-out rows; higher is better
    first_out_of_bag_loss: float
    n_earlier: int  # rounds that the lane started with, which always stay
    start_score: float | None  # which a new round must beat; None if all rounds are kept

    def first(self, n_rounds: int) -> "Boosted":
        """What the lane would have learnt in at most so many new rounds.

        The best of fewer rounds comes no later, so the model has the trees for it.
        """
        model, losses, scores = self.model, self.losses[:n_rounds], self.scores[:n_rounds]
        n_new = len(losses) if self.start_score is None else np.argmax([self.start_score, *scores])
        if (n := self.n_earlier + int(n_new)) < model.n_rounds:
            by_raw = [model.trees_of(raw).part(0, n) for raw in range(len(model.baseline))]
            forest = joined(by_raw, n * len(by_raw))
            model = replace(model, forest=forest, tree_weights=model.tree_weights[:n])
        return self._replace(model=model, losses=losses, scores=scores)


@dataclass(frozen=True, eq=False)
class BoostingLane:
    rules: DescentRules
    start: WeightedTrees
    n_rounds: int  # with those of `start`
    weights: Array | None = None  # float64 [row]; it trains on those above zero
    held_out: Array | None = None  # likewise, for other rows, on which it is judged
    patience: int | None = None
    tolerance: float = 0.0
    yardstick: Yardstick = Yardstick.START
    constant: np.ndarray | None = None  # the best raw predictions; None if `start` is just those
    earlier_scores: Sequence[float] = ()  # of the rounds of `start`
    #: Judges raw predictions in place of the held-out loss; higher is better.
    scorer: Callable[["Course", Array], float] | None = None
    monitor: Callable[["Course"], bool] | None = None  # True stops the lane


class Course:
    """What a lane has learnt so far."""

    def __init__(
        self, backend: Backend, table: BinnedTable, targets: Targets, lane: BoostingLane
    ) -> None:
        held_out = None if lane.held_out is None else Share(backend, table.n_rows, lane.held_out)
        training = Share(backend, table.n_rows, lane.weights)
        raw = lane.start.raw_predictions(backend, table)
        self.lane, scales = lane, None
        if lane.rules.loss.leaf_quantile is not None:
            scales = ResidualScales(
                lane.rules.loss, targets.values[0], training.fixed(), training.copies
            )
        self.position = Position(lane.rules, training, held_out, raw, lane.start.n_rounds, scales)
        self.losses: list[Losses] = []
        self.scores: list[float] = []  # on the held-out rows; higher is better
        self.first_out_of_bag_loss = math.nan
        self._stopped = False
        self._stopping: EarlyStopping | None = None
        self._start_score: float | None = None
        self.trees = GrownTrees(n_raw := len(lane.start.baseline))
        if lane.start.forest:
            self.trees.add([lane.start.trees_of(k) for k in range(n_raw)])

    @property
    def rounds_left(self) -> int:
        return 0 if self._stopped else self.lane.n_rounds - self.position.next_round

    def model(self) -> WeightedTrees:
        start, n_rounds = self.lane.start, self.position.next_round
        rates = np.r_[start.tree_weights, np.full(n_rounds - start.n_rounds, self.lane.rules.rate)]
        return replace(start, forest=self.trees.rounds(0, n_rounds), tree_weights=rates)

    def result(self) -> Boosted:
        """Under early stopping, its model ends with the best round."""
        record = self.losses, self.scores, self.first_out_of_bag_loss
        whole = Boosted(self.model(), *record, self.lane.start.n_rounds, self._start_score)
        return whole.first(len(self.losses))

    def take(self, trees: Forest, losses: Sequence[Losses]) -> None:
        """Keep a window's rounds, up to the one at which the lane should have stopped."""
        lane, n_kept = self.lane, 0
        while n_kept < len(losses) and not self._stopped:
            self._check_finite(losses[n_kept].diverged)
            self.losses.append(losses[n_kept])
            if lane.held_out is not None and lane.scorer is None:
                self._judge(-losses[n_kept].held_out)
            n_kept += 1
        by_raw = [trees.part(first, first + n_kept) for first in range(0, len(trees), len(losses))]
        self.trees.add(by_raw)
        for own in by_raw:
            largest = float(abs(own.values).max())
            self._check_finite(not math.isfinite(largest * lane.rules.rate))
        self.position.next_round += n_kept
        if lane.scorer is not None:
            self._judge(float(lane.scorer(self, self.position.raw)))
        if lane.monitor is not None and lane.monitor(self):
            self._stopped = True

    def _judge(self, score: float) -> None:
        self.scores.append(score)
        self._stopped = self._stopping is not None and self._stopping.stops_at(score)

    def _check_finite(self, diverged: bool) -> None:
        if diverged:
            n_rounds = self.lane.start.n_rounds + len(self.losses)
            raise ValueError(
                f"Gradient boosting diverged after {n_rounds} "
                "rounds: its predictions left the range of float64. Lower learning_rate or "
                "max_delta_step, or bring y to a smaller scale."
            )

    def begin(self, losses: Losses, losses_at: Callable[[Position], Losses]) -> None:
        """Given its losses as it joins a batch."""
        self._check_finite(losses.diverged)
        if self.losses:
            return
        lane, self.first_out_of_bag_loss = self.lane, losses.out_of_bag
        if lane.patience is None:
            return

        def score_of(raw: Array) -> float:
            if lane.scorer is not None:
                return float(lane.scorer(self, raw))
            is_known = raw is self.position.raw
            return -(losses if is_known else losses_at(replace(self.position, raw=raw))).held_out

        scale = 1.0 if lane.yardstick is Yardstick.ONE else None
        if lane.yardstick is Yardstick.START:
            scale = score_of(self._constant_raw())
        start = score_of(self.position.raw) if lane.start.forest else -math.inf
        self._start_score = -math.inf if math.isnan(start) else start
        # Earlier scores count only if they are of these rows, by this measure.
        earlier = lane.earlier_scores if start in lane.earlier_scores[-1:] else [start]
        self._stopping = EarlyStopping(lane.patience, lane.tolerance, scale, earlier)

    def _constant_raw(self) -> Array:
        if self.lane.constant is None:
            return self.position.raw
        raw = self.position.raw.copy()
        for own, value in zip(raw, self.lane.constant.tolist(), strict=True):
            own.fill(value)
        return raw


def train_gradient_boosting(
    backend: Backend,
    table: BinnedTable,
    targets: Targets,
    lanes: Sequence[BoostingLane],
    report_rounds: Callable[[int], object] = lambda n_rounds: None,
) -> list[Course]:
    """Lanes with one kind of loss are a batch, which is formed anew whenever one of them ends."""
    with closing(backend), backend.stage("boosting"):
        courses = [Course(backend, table, targets, lane) for lane in lanes]
        while unfinished := [course for course in courses if course.rounds_left > 0]:
            code = unfinished[0].lane.rules.loss.code
            batch = [course for course in unfinished if course.lane.rules.loss.code == code]
            _train_until_one_ends(backend, table, targets, batch, report_rounds)
    return courses


def _losses_at(
    backend: Backend, table: BinnedTable, targets: Targets, position: Position
) -> Losses:
    return Descent(backend, table, targets, [position], 1).first_losses[0]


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
            course.begin(losses, partial(_losses_at, backend, table, targets))
    while n_rounds := min(descent.window, rounds_left()):
        trees, by_round = descent.advance(n_rounds)
        n_each = len(trees) // len(courses)
        for lane, course in enumerate(courses):
            own_trees = trees.part(lane * n_each, (lane + 1) * n_each)
            with errors_belong_to(course.lane):
                course.take(own_trees, [by_lane[lane] for by_lane in by_round])
        report_rounds(n_rounds * len(courses))
