"""One tree's rows in fixed point, with other units for each of some nodes. All on the host."""

from typing import NamedTuple

import numpy as np

from gpuensemble.training.fixed_point import in_units, units_of
from gpuensemble.training.wide_ranges import spreads_of
from gpuensemble_kernels.common.arithmetic import SUM_BITS

_WEIGHT_BITS = SUM_BITS - 2  # so that the unit of the largest float64 target is finite


class NodeRows(NamedTuple):
    """The rows of nodes, none of which is empty or lies below another."""

    rows: np.ndarray  # end to end
    lengths: np.ndarray  # [node]

    def reduced(self, how: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Reduce values[..., place in `rows`] by node, to [..., node]."""
        return how.reduceat(values, np.cumsum(self.lengths) - self.lengths, axis=-1)

    def by_row(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.lengths, axis=-1)


class NodeWeights(NamedTuple):
    """The weights of `NodeRows` in fixed point, with a unit for each node."""

    values: np.ndarray  # int64 [place]: of one draw
    units: np.ndarray  # [node]
    totals: np.ndarray  # int64 [node]


class NodeTargets(NamedTuple):
    """The targets of `NodeRows` in fixed point, with a centre and a unit for each node."""

    sums: np.ndarray  # int64 [output, place]: one draw's weight times its centred target
    rounded: np.ndarray  # [output, place]: centred, and equal where the sums cannot tell them apart
    centres: np.ndarray  # [output, node]
    units: np.ndarray  # [output, node]


class TreeRows(NamedTuple):
    """The rows that one tree drew."""

    counts: np.ndarray  # int32 [row]
    weights: np.ndarray  # [row]: int64 if they are whole, and otherwise float64
    weight_unit: float  # of whole weights
    targets: np.ndarray  # float64 [output, row]; no outputs for classification

    @property
    def has_whole_weights(self) -> bool:
        return self.weights.dtype == np.int64

    def fixed_weights(self, nodes: NodeRows) -> NodeWeights:
        values, units = self.weights[nodes.rows], np.full(len(nodes.lengths), self.weight_unit)
        if not self.has_whole_weights:
            units = units_of(nodes.reduced(np.maximum, values), nodes.lengths, _WEIGHT_BITS)
            values = in_units(values, nodes.by_row(units))
        return NodeWeights(values, units, nodes.reduced(np.add, values * self.counts[nodes.rows]))

    def fixed_targets(
        self, nodes: NodeRows, weights: NodeWeights, centred: bool, one_unit: bool
    ) -> NodeTargets:
        """The targets in fixed point. With `one_unit`, which splits need, outputs share a unit."""
        targets = self.targets.take(nodes.rows, axis=1)
        low, high = (nodes.reduced(how, targets) for how in (np.minimum, np.maximum))
        centres, spreads = spreads_of(low, high, centred)
        if one_unit:
            spreads[...] = spreads.max(axis=0)
        targets, units = (
            targets - nodes.by_row(centres),
            units_of(spreads, weights.totals, SUM_BITS),
        )
        # Poisson refuses a side whose sum is zero, so no positive target may round to that.
        least = -np.inf if centred else targets > 0
        scaled, steps = targets / nodes.by_row(units), units
        if self.has_whole_weights:
            sums = np.maximum(np.rint(scaled), least).astype(np.int64) * weights.values
        else:
            sums = np.maximum(np.rint(scaled * weights.values), least).astype(np.int64)
            steps = units_of(spreads, nodes.lengths, SUM_BITS)
        steps = nodes.by_row(steps)
        return NodeTargets(
            sums, np.maximum(np.trunc(targets / steps), least) * steps, centres, units
        )

    def means(self, nodes: NodeRows) -> np.ndarray:
        """The mean targets, as float64 [node, output]. That of equal targets is exact."""
        weights = self.fixed_weights(nodes)
        fixed = self.fixed_targets(nodes, weights, centred=True, one_unit=False)
        totals = nodes.reduced(np.add, fixed.sums * self.counts[nodes.rows])
        return np.ascontiguousarray((fixed.centres + totals / weights.totals * fixed.units).T)
