"""A forest lane's rows, weights and targets in fixed point, and its bootstrap."""

import math
import numbers
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import scalar
from gpuensemble.core.caller import warn_caller
from gpuensemble.data.targets import Targets, rows_that_count
from gpuensemble.training.fixed_point import (
    FixedTargets,
    FixedWeights,
    fixed_copies,
    fixed_targets,
    fixed_weights,
)
from gpuensemble.training.sampling import MAX_DRAWS, Sampler, heavy_places, tree_keys
from gpuensemble.training.tree_params import limit_fields
from gpuensemble.training.wide_ranges import has_wide_targets, has_wide_weights
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import POISSON, TREE

if TYPE_CHECKING:
    from gpuensemble.training.forest.train import ForestLane


def count_draws(max_samples: float | None, n_rows: int, total_weight: float) -> int:
    """How many rows a bootstrap draws."""
    if max_samples is None:
        return n_rows
    wanted = max_samples
    if not isinstance(max_samples, numbers.Integral):
        wanted = max(1.0, max_samples * total_weight)
        if wanted < max(10, n_rows ** (1 / 3)):
            warn_caller(
                f"max_samples={max_samples} of a total weight of {total_weight:g} gives "
                f"a low number ({int(wanted)}) of bootstrap samples. An integer sets it directly.",
            )
    if wanted > MAX_DRAWS:
        raise ValueError(f"max_samples asks for {wanted:,.0f} draws; the limit is {MAX_DRAWS:,}.")
    return int(wanted)


def sampler_of(
    backend: Backend,
    n_table_rows: int,
    rows: Array | None,
    weights: FixedWeights,
    n_draws: int,
    distinct: bool,
) -> Sampler:
    """The sampler of a bootstrap over `rows`, which are those of weight above zero."""
    xp, values = backend.xp, weights.values
    n_rows, cumulative = n_table_rows if rows is None else len(rows), xp.empty(0, np.int64)
    is_weighted = n_draws and not distinct
    if is_weighted and values is not None and scalar(values.max()) * n_rows != weights.total:
        cumulative = xp.cumsum(values if rows is None else values[rows])
    listed = xp.empty(0, np.int32) if rows is None else rows.astype(np.int32)
    heavy = heavy_places(cumulative, n_draws)
    return Sampler(n_table_rows, listed, cumulative, n_draws, distinct, heavy)


class PreparedLane:
    """A lane's rows, weights and targets in the engine's integer form."""

    def __init__(self, backend: Backend, targets: Targets, lane: "ForestLane") -> None:
        n_table_rows, rows = targets.values.shape[1], rows_that_count(lane.weights)
        self.lane, self.params = lane, lane.params
        self.n_rows = n_table_rows if rows is None else len(rows)
        if lane.copies is None:
            self.weights = fixed_weights(lane.weights, self.n_rows, targets.collective)
        else:
            self.weights = fixed_copies(lane.weights, lane.copies)
        n_draws = 0
        if lane.bootstrap:
            total_weight = self.weights.total * self.weights.unit
            n_draws = count_draws(lane.max_samples, self.n_rows, total_weight)
        self.sampler = sampler_of(backend, n_table_rows, rows, self.weights, n_draws, lane.distinct)
        if lane.bootstrap:  # rows are drawn in proportion to their weight, and then just counted
            self.weights = FixedWeights(None, 1.0, n_draws, True)
        may_be_wide = lane.keeps_light_rows and not self.weights.whole
        self.has_wide_weights = may_be_wide and has_wide_weights(lane.weights, self.n_rows)
        self.has_wide_targets = False
        self.targets: FixedTargets | None = None
        if targets.classes is None:
            values, centred = targets.values, lane.params.criterion != POISSON
            if not centred:
                _check_poisson(values if rows is None else values[:, rows])
            self.targets = fixed_targets(values, rows, self.weights, targets.collective, centred)
            n_terms = self.weights.total if self.weights.whole else self.n_rows
            self.has_wide_targets = has_wide_targets(values, rows, centred, n_terms)

    @property
    def most_distinct_rows(self) -> int:
        return min(self.n_rows, self.sampler.n_draws or self.n_rows)

    def tree_records(self) -> np.ndarray:
        """The lane's trees, but for where their statistics lie."""
        trees = np.zeros(len(self.lane.seeds), TREE)
        fields = limit_fields(self.params, self.n_rows, self.most_distinct_rows) | {
            "key": tree_keys(self.lane.seeds),
            "total_weight": self.weights.total,
            "min_leaf_weight": self.min_leaf_weight(self.weights.total),
            "weight_unit": self.weights.unit,
            "target_unit": 1.0 if self.targets is None else self.targets.unit,
        }
        for name, value in fields.items():
            trees[name] = value
        return trees

    def min_leaf_weight(self, total_weight: int) -> int:
        fraction = Fraction(str(self.params.min_weight_fraction_leaf))  # 0.1 is a tenth
        return max(1, math.ceil(fraction * total_weight))


def _check_poisson(targets: Array) -> None:
    if scalar(targets.min()) < 0:
        raise ValueError("criterion='poisson' does not allow negative values in y.")
    if scalar(targets.max()) == 0:
        raise ValueError("criterion='poisson' needs some value in y to be positive.")
