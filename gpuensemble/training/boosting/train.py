"""Gradient boosting: lanes take rounds together, and each stops independently."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.forest import Forest, joined
from gpuensemble.core.model import WeightedTrees
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.targets import Targets
from gpuensemble.training.boosting.custom_rounds import CustomRounds
from gpuensemble.training.boosting.early_stopping import EarlyStopping, ToleranceScale
from gpuensemble.training.boosting.grown_trees import GrownTrees
from gpuensemble.training.boosting.residual_scales import ResidualScales
from gpuensemble.training.boosting.rounds import (
    BoostingParams,
    BoostingRounds,
    BoostingState,
    RoundLosses,
    WeightedRows,
)
from gpuensemble.training.losses import Custom
from gpuensemble.training.scheduler.jobs import BYTES_PER_BOOSTED_ROW, BaseLane, Report, no_report
from gpuensemble.training.scheduler.lane_errors import errors_belong_to
from gpuensemble.training.scheduler.merging import Merged, count_merged_rows
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.compile import Array


class Boosted(NamedTuple):
    """A lane's model, and what its new rounds scored, also those that the model does not keep."""

    model: WeightedTrees
    losses: list[RoundLosses]
    scores: list[float]  # on the held-out rows; higher is better
    first_losses: RoundLosses  # before the first round, with the held-out score as `held_out`
    n_earlier: int  # rounds that the lane started with, which always stay
    start_score: float | None  # which a new round must beat; None if all rounds are kept

    def first(self, n_rounds: int) -> "Boosted":
        """The result that the lane would have had after at most so many new rounds.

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
class BoostingLane(BaseLane):
    """One gradient-boosted model to train."""

    params: BoostingParams
    start: WeightedTrees  # the baseline, and in a warm start the earlier rounds
    n_rounds: int  # with those of `start`
    weights: Array | None = None  # float64 [row]; it trains on those above zero
    held_out: Array | None = None  # likewise, for other rows, on which it is judged
    patience: int | None = None  # `n_iter_no_change`; with no held-out rows, for training rows
    offset: Sequence[Array] = ()  # float64 [row], added to each raw prediction
    tolerance: float = 0.0  # the least gain in score that counts
    tolerance_scale: ToleranceScale = ToleranceScale.START  # what `tolerance` is a share of
    constant: np.ndarray | None = None  # the best raw predictions; None if `start` is just those
    earlier_scores: Sequence[float] = ()  # of the rounds of `start`
    #: Judges raw predictions in place of the held-out loss; higher is better.
    scorer: Callable[["BoostingHistory", Array], float] | None = None
    train_scorer: Callable[["BoostingHistory", Array], float] | None = None  # gives `train_score`
    monitor: Callable[["BoostingHistory"], bool] | None = None  # True stops the lane
    on_scores: Callable[[list[float]], object] | None = None  # is shown those of its rounds so far

    @property
    def length(self) -> int:
        return self.n_rounds - self.start.n_rounds

    @property
    def has_callbacks(self) -> bool:
        return bool(self.scorer or self.monitor) or isinstance(self.params.loss, Custom)

    def batch_key(self, targets: Targets) -> int:
        return self.params.loss.code

    def bytes_needed(self, data: TrainingSet) -> tuple[int, int]:
        n_raw, tree = self.params.loss.n_raw, self.params.trees.tree_bytes(data.n_rows)
        rows = count_merged_rows(data) * BYTES_PER_BOOSTED_ROW
        return n_raw * (rows + 4 * tree), n_raw * self.length * tree

    def map_weights(self, convert: Callable[[Array | None], Array | None]) -> Self:
        held_out = None if self.held_out is None else convert(self.held_out)
        offset = tuple(map(convert, self.offset))
        return replace(self, weights=convert(self.weights), held_out=held_out, offset=offset)

    @classmethod
    def train(
        cls, backend: Backend, batch: Merged, lanes: Sequence[Self], report: Report
    ) -> list[Boosted]:
        histories = train_gradient_boosting(backend, batch.table, batch.targets, lanes, report)
        return [history.result() for history in histories]

    def prefix_of(self, result: Boosted) -> Boosted:
        return result.first(self.length)


class BoostingHistory:
    """A lane's trees, losses and scores so far, and its early stopping."""

    def __init__(
        self, backend: Backend, table: BinnedTable, targets: Targets, lane: BoostingLane
    ) -> None:
        held_out = None if lane.held_out is None else WeightedRows(backend, targets, lane.held_out)
        training = WeightedRows(backend, targets, lane.weights)
        self.lane, scales = lane, None
        raw = self._with_offset(lane.start.initial_predictions(backend, table))
        lane.start.add_to(raw, backend, table)
        if lane.params.loss.leaf_quantile is not None:
            values = targets.values[lane.params.output]
            values = values - lane.offset[0] if lane.offset else values
            scales = ResidualScales(
                backend,
                lane.params.loss,
                values,
                training.fixed(),
                training.copies,
                targets.collective,
            )
        self.state = BoostingState(
            lane.params, training, held_out, raw, lane.start.n_rounds, scales
        )
        self.losses: list[RoundLosses] = []
        self.scores: list[float] = []  # on the held-out rows; higher is better
        self.first_losses = RoundLosses(math.nan, math.nan, math.nan, diverged=False)
        self._stopped = False
        self._stopping: EarlyStopping | None = None
        self._start_score: float | None = None
        self.trees = GrownTrees(n_raw := len(lane.start.baseline))
        if lane.start.forest:
            self.trees.add([lane.start.trees_of(k) for k in range(n_raw)])

    def _with_offset(self, raw: Array) -> Array:
        for by_row, offset in zip(raw, self.lane.offset, strict=False):
            by_row += offset
        return raw

    @property
    def rounds_left(self) -> int:
        return 0 if self._stopped else self.lane.n_rounds - self.state.next_round

    def model(self) -> WeightedTrees:
        start, n_rounds = self.lane.start, self.state.next_round
        rates = np.r_[start.tree_weights, np.full(n_rounds - start.n_rounds, self.lane.params.rate)]
        return replace(start, forest=self.trees.rounds(0, n_rounds), tree_weights=rates)

    def result(self) -> Boosted:
        """The lane's result. Under early stopping, its model ends with the best round."""
        record = self.losses, self.scores, self.first_losses
        whole = Boosted(self.model(), *record, self.lane.start.n_rounds, self._start_score)
        return whole.first(len(self.losses))

    def take(self, trees: Forest, losses: Sequence[RoundLosses]) -> None:
        """Keep a window's rounds, up to the one at which the lane should have stopped."""
        lane, n_kept = self.lane, 0
        while n_kept < len(losses) and not self._stopped:
            self._check_finite(losses[n_kept].diverged)
            self.losses.append(self._with_train_score(losses[n_kept]))
            if lane.scorer is None and (lane.held_out is not None or lane.patience):
                self._judge(self._score_of(losses[n_kept]))
            n_kept += 1
        by_raw = [trees.part(first, first + n_kept) for first in range(0, len(trees), len(losses))]
        self.trees.add(by_raw)
        for raw_trees in by_raw:
            largest = float(abs(raw_trees.values).max())
            self._check_finite(not math.isfinite(largest * lane.params.rate))
        self.state.next_round += n_kept
        if lane.scorer is not None:
            self._judge(float(lane.scorer(self, self.state.raw)))
        if lane.train_scorer is not None:
            train_score = float(lane.train_scorer(self, self.state.raw))
            self.losses[-1] = self.losses[-1]._replace(train_score=train_score)
        if lane.on_scores is not None and self.scores:
            lane.on_scores(self.scores)
        if lane.monitor is not None and lane.monitor(self):
            self._stopped = True

    def _score_of(self, losses: RoundLosses) -> float:
        loss = losses.in_bag if self.lane.held_out is None else losses.held_out
        return -loss * self.lane.params.loss.metric_scale

    def _with_train_score(self, losses: RoundLosses) -> RoundLosses:
        return losses._replace(train_score=-losses.in_bag * self.lane.params.loss.metric_scale)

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

    def begin(self, losses: RoundLosses, losses_at: Callable[[BoostingState], RoundLosses]) -> None:
        """Set up early stopping, from the losses that the lane has as it joins a batch."""
        self._check_finite(losses.diverged)
        if self.losses:
            return
        lane = self.lane
        self.first_losses = self._with_train_score(losses)._replace(held_out=self._score_of(losses))
        if lane.scorer and lane.train_scorer:
            self.first_losses = losses._replace(
                held_out=float(lane.scorer(self, self.state.raw)),
                train_score=float(lane.train_scorer(self, self.state.raw)),
            )
        if lane.patience is None:
            return

        def score_of(raw: Array) -> float:
            if lane.scorer is not None:
                return float(lane.scorer(self, raw))
            is_known = raw is self.state.raw
            return self._score_of(losses if is_known else losses_at(replace(self.state, raw=raw)))

        scale = 1.0 if lane.tolerance_scale is ToleranceScale.ONE else None
        if lane.tolerance_scale is ToleranceScale.START:
            scale = score_of(self._constant_raw())
        start = score_of(self.state.raw) if lane.start.forest else -math.inf
        self._start_score = -math.inf if math.isnan(start) else start
        # Earlier scores count only if they are of these rows, by this measure.
        earlier = lane.earlier_scores if start in lane.earlier_scores[-1:] else [start]
        self._stopping = EarlyStopping(lane.patience, lane.tolerance, scale, earlier)

    def _constant_raw(self) -> Array:
        if self.lane.constant is None:
            return self.state.raw
        raw = self.state.raw.copy()
        for row, value in zip(raw, self.lane.constant.tolist(), strict=True):
            row.fill(value)
        return self._with_offset(raw)


def train_gradient_boosting(
    backend: Backend,
    table: BinnedTable,
    targets: Targets,
    lanes: Sequence[BoostingLane],
    report_rounds: Report = no_report,
) -> list[BoostingHistory]:
    """Train the lanes. Those of one loss are a batch, which is formed anew when one ends."""
    kind = CustomRounds if isinstance(lanes[0].params.loss, Custom) else BoostingRounds
    rounds_for = partial(kind, backend, table, targets)
    with closing(backend), backend.stage("boosting"):
        histories = [BoostingHistory(backend, table, targets, lane) for lane in lanes]
        while unfinished := [history for history in histories if history.rounds_left > 0]:
            code = unfinished[0].lane.params.loss.code
            batch = [history for history in unfinished if history.lane.params.loss.code == code]
            _train_until_one_ends(rounds_for, batch, report_rounds)
    return histories


def _train_until_one_ends(
    rounds_for: Callable[..., BoostingRounds], histories: list[BoostingHistory], report: Report
) -> None:
    def rounds_left() -> int:
        return min(history.rounds_left for history in histories)

    is_watched = any(history.lane.has_callbacks for history in histories)
    states = [history.state for history in histories]
    rounds = rounds_for(states, 1 if is_watched else rounds_left())
    for history, losses in zip(histories, rounds.first_losses, strict=True):
        with errors_belong_to(history.lane):
            history.begin(losses, lambda state: rounds_for([state], 1).first_losses[0])
    while n_rounds := min(rounds.window, rounds_left()):
        trees, by_round = rounds.advance(n_rounds)
        n_each = len(trees) // len(histories)
        for lane, history in enumerate(histories):
            lane_trees = trees.part(lane * n_each, (lane + 1) * n_each)
            with errors_belong_to(history.lane):
                history.take(lane_trees, [by_lane[lane] for by_lane in by_round])
        report(n_rounds * len(histories))
