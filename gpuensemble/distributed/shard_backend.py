"""A back end for one shard of the rows, on which the boosting loops run unchanged."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.backends.cpu.split_finder import SplitFinder
from gpuensemble.backends.protocol import Backend, Repeater, in_turn
from gpuensemble.core.arrays import to_host
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.collective import Collective
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable
from gpuensemble.training.prediction import leaf_numbers
from gpuensemble_kernels.common.boosting.records import N_TALLIES, RowPass
from gpuensemble_kernels.common.compile import Array


@dataclass(eq=False)
class ShardBackend:
    """A back end whose sums cover all shards."""

    local: Backend  # the device's, which does all else
    collective: Collective
    earlier: Iterator[Forest]  # the trees of rounds that were finished before a worker was lost
    keep: Callable[[Forest], object]  # is given each new round's trees

    def __getattr__(self, name: str) -> Any:
        return getattr(self.local, name)

    def in_lanes(self, work: Callable[..., None], n_lanes: int, n_cells: int) -> None:
        """One at a time: batches are sized from free memory, on which shards may disagree."""
        for lane in range(n_lanes):
            work(self, lane, lane + 1)

    def in_batches(self, *_: Any) -> None:
        raise ValueError(
            "With so many classes AdaBoost grows its trees as a forest does, which needs all rows "
            "in one place. Lower max_bins."
        )

    def repeater(self, replayable: bool) -> Repeater:
        return in_turn

    def round_grower(self, table: BinnedTable, batch: RoundBatch) -> "_ShardedGrower":
        return _ShardedGrower(self, table, batch)

    def row_pass(
        self, row_pass: RowPass, variant: int, state: Any, totals: Array, n_lanes: int, n_rows: int
    ) -> Callable[[int], None]:
        run = self.local.row_pass(row_pass, variant, state, totals, n_lanes, n_rows)
        combined = self.collective.max if row_pass.takes_maxima else self.collective.sum

        def run_everywhere(round_: int) -> None:
            run(round_)
            tallies = totals[round_, :, row_pass.column : row_pass.column + N_TALLIES]
            tallies[...] = combined(tallies.copy())

        return run if row_pass.column < 0 else run_everywhere


class _ShardedGrower:
    """A round grower for one shard. All choose the same splits, so only sums travel."""

    window, reads_device = 1, True

    def __init__(self, backend: ShardBackend, table: BinnedTable, batch: RoundBatch) -> None:
        self._sum, self._keep = backend.collective.sum, backend.keep
        self._finder = SplitFinder(CpuBackend(1), table, batch, self._sum(table.n_rows))
        self._shard = backend.local.shard(table, batch, self._finder.state)
        self.state, self._earlier = self._shard.state, backend.earlier
        self._followed: Forest | None = None

    @property
    def leaves_are_final(self) -> bool:
        return self._followed is not None

    def grow(self, round_: int) -> None:
        self._followed = next(self._earlier, None)
        if self._followed is None:
            self._grow()
        else:
            self._follow(self._followed)

    def finished_trees(self, n_rounds: int) -> Forest:
        if self._followed is not None:
            return self._followed
        self._finder.state.outputs[...] = to_host(self.state.outputs)  # quantiles may have set them
        self._keep(trees := self._finder.finished_trees())
        return trees

    def _follow(self, trees: Forest) -> None:
        """Send the rows down finished trees, to restore their running state."""
        backend, state, roots = self._shard.backend, self.state, self._finder.roots
        outputs = trees.leaf_predictions([trees.n_channels] * state.layout.has_classes)[0]
        for tree, root in enumerate(roots.tolist()):
            tree_outputs = outputs[trees.node_start[tree] : trees.node_start[tree + 1]]
            state.outputs[root : root + len(tree_outputs)] = backend.asarray(tree_outputs)
            leaves = leaf_numbers(trees.part(tree, tree + 1), backend, self._shard.table)
            state.leaf_index[tree] = leaves[:, 0] + root
        self._finder.skip_round()

    def _grow(self) -> None:
        finder, shard, roots = self._finder, self._shard, self._finder.roots
        finder.start_trees()
        n_rows, histograms = self._totals(shard.start_round(roots), shard.histograms(roots))
        finder.init_roots(n_rows, histograms)
        if not finder.state.layout.has_classes:
            finder.state.nodes["is_pure"][roots] = self._sum(self._impurities(roots)) == 0
        finder.find_splits(((root, -1) for root in roots.tolist()), histograms)
        while len(nodes := finder.next_splits()):
            if pairs := finder.apply_splits(nodes, self._sum(shard.partition(nodes))):
                self._find_splits(np.array(pairs))
        shard.end_round()

    def _impurities(self, nodes: np.ndarray) -> np.ndarray:
        records, trees = self._finder.state.nodes[nodes], self._finder.state.trees
        n_copies = (records["end"] - records["start"]).astype(np.int64)
        if (copied := trees["most_copies"][records["tree"]] > 1).any():
            n_copies[copied] = self._sum(self._shard.copies(nodes[copied]))
        return self._shard.impurities(nodes, n_copies)

    def _find_splits(self, pairs: np.ndarray) -> None:
        """Find the splits of the nodes in pairs[pair, 2], from histograms summed over shards."""
        state, histograms = self._finder.state, self._shard.histograms(pairs[:, 0])
        if state.layout.has_classes:
            histograms = self._sum(histograms)
        else:
            nodes = pairs[pairs >= 0]
            impurities, histograms = self._totals(self._impurities(nodes), histograms)
            state.nodes["is_pure"][nodes] = impurities == 0
        self._finder.find_splits(pairs.tolist(), histograms)

    def _totals(self, counts: np.ndarray, histograms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sum the counts and the histograms over all shards, in one round trip."""
        both = self._sum(np.concatenate([counts, histograms.ravel()]))
        return both[: len(counts)], both[len(counts) :].reshape(histograms.shape)
