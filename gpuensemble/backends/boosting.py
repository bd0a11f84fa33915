"""What both back ends' boosting growers share: the memory of the trees, and reading them out."""

import math
from abc import ABC, abstractmethod

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.forest import Forest
from gpuensemble.core.table import BinnedTable, Bins
from gpuensemble_kernels.common.boosting.records import (
    NODE,
    ROWS,
    WEIGHT,
    FinishedTrees,
    GrowerState,
    Layout,
)
from gpuensemble_kernels.common.boosting.trees import count_nodes, store_tree
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.records import N_CODES

_MOST_ROUNDS = 32  # in a window; also the most that early stopping can overshoot
_WINDOW_BYTES = 2**28
_MAX_NODES = 2**31 - 1


def layout_of(bins: Bins, batch: RoundBatch, n_rows: int) -> Layout:
    """The sizes of a batch's trees and histograms."""
    trees, counts_rows = batch.trees, bool((batch.trees["min_leaf_rows"] > 1).any())
    depths, limits = trees["max_depth"].astype(np.int64), trees["max_leaves"].astype(np.int64)
    max_nodes = 2 * np.minimum(n_rows, 2 ** np.minimum(depths, 31))
    # Under a limit, a level has no more nodes than the tree has leaves, and each may get children.
    max_nodes = np.where(limits > 0, np.minimum(max_nodes, 2 * limits * depths), max_nodes)
    if (n_nodes := len(trees) * int(max_nodes.max())) > _MAX_NODES:
        raise MemoryError(
            f"A round of {len(trees):,} trees may need {n_nodes * NODE.itemsize:,} bytes for its "
            "nodes. Set max_depth or max_leaf_nodes."
        )
    if batch.n_classes:
        width, rows_word = batch.n_classes + counts_rows, batch.n_classes * counts_rows
    else:
        width, rows_word = (4 if counts_rows or batch.limits_weights else 2), ROWS * counts_rows
    return Layout(
        max_nodes=int(max_nodes.max()),
        width=width,
        rows_word=rows_word,
        weight_word=WEIGHT * batch.limits_weights,
        n_cells=int((bins.n_bins + 2).sum()),
        n_channels=batch.n_classes or 1,
        n_outputs=1,
        has_classes=batch.n_classes > 0,
        has_l1=bool(trees["l1"].any()),
    )


class BaseRoundGrower(ABC):
    """The part of a `RoundGrower` that sizes its window and owns its state."""

    reads_device = leaves_are_final = False

    def __init__(
        self, backend: Backend, table: BinnedTable, batch: RoundBatch, window_work: int
    ) -> None:
        """A window has as many rounds as come to `window_work` additions to histograms."""
        self.backend, self.table, self.batch, self.n_trees = backend, table, batch, len(batch.trees)
        self.depth = min(int(batch.trees["max_depth"].max()), table.n_rows)
        layout = layout_of(table.bins, batch, table.n_rows)
        levels = min(self.depth, 2 * table.n_rows.bit_length())
        self.tree_work = table.n_rows * table.row_cells * (1 + levels // 2)
        limits = batch.trees["max_leaves"]
        n_nodes = layout.max_nodes
        n_searched = min(n_nodes, 4 * int(limits.max())) if limits.all() else n_nodes
        if table.is_sparse and backend.name == "cpu":  # a level lists no more cells than entries
            n_searched = min(n_searched, levels)
        self.tree_work += n_searched * layout.n_cells * layout.width
        round_bytes = self.n_trees * n_nodes * (NODE.itemsize + 8 * layout.width + 8)
        affordable = min(
            window_work // (self.n_trees * self.tree_work), _WINDOW_BYTES // round_bytes
        )
        self.window = max(1, min(affordable, batch.most_rounds, _MOST_ROUNDS))
        self.state = new_state(backend, table, batch, layout, self.window)

    @abstractmethod
    def grow(self, round_: int) -> None:
        """Grow one round's trees."""

    def finished_trees(self, n_rounds: int) -> Forest:
        return collect_trees(self.backend, self.state, n_rounds)


def new_state(
    backend: Backend, table: BinnedTable, batch: RoundBatch, layout: Layout, window: int
) -> GrowerState:
    """Allocate the trees and nodes of `window` rounds."""
    xp, n_trees = backend.xp, len(batch.trees)
    n_slots, n_categories = window * n_trees, len(table.bins.category_features)
    return GrowerState(
        layout=layout,
        trees=backend.upload_records(batch.trees),
        cell_start=backend.asarray(np.cumsum(np.r_[0, table.bins.n_bins + 2], dtype=np.int64)),
        gpairs=xp.empty((n_trees, table.n_rows, 2), np.int64),
        weights=batch.weights,
        directions=backend.asarray(batch.directions),
        subspaces=backend.asarray(batch.subspaces),
        nodes=backend.empty_records(n_slots * layout.max_nodes, NODE),
        sums=xp.empty(n_slots * layout.max_nodes * layout.width, np.int64),
        outputs=xp.zeros(n_slots * layout.max_nodes),
        n_nodes=xp.empty(n_slots, np.int32),
        ranks=xp.empty((n_slots, n_categories, N_CODES), np.uint8),
        ranked_cells=xp.empty((n_trees, n_categories, N_CODES), np.int32),
        leaf_index=xp.empty((n_trees, table.n_rows), np.int32),
    )


def collect_trees(backend: Backend, state: GrowerState, n_rounds: int) -> Forest:
    """Copy the trees of the first `n_rounds` to the host, in their stored form."""
    xp, per_round = backend.xp, len(state.ranked_cells)
    n_trees = n_rounds * per_round
    starts = xp.zeros((2, n_trees + 1), np.int64)
    backend.for_each(count_nodes, n_trees, state, n_rounds, starts)
    starts = xp.cumsum(starts, axis=1)
    node_start, value_start = to_host(starts)
    n_nodes, ranks = int(node_start[-1]), state.ranks[:n_trees]
    packed = _PackedArrays(
        nodes=(np.uint32, (n_nodes, 2)),
        gain=(np.float64, (n_nodes,)),
        leaf_weight=(np.float64, ((n_nodes + n_trees) // 2,)),
        leaf_rows=(np.int32, ((n_nodes + n_trees) // 2,)),
        values=(np.float64, (int(value_start[-1]), state.layout.n_channels)),
        ranks=(np.uint8, (per_round, n_rounds, *ranks.shape[1:])),
    )
    memory = xp.empty(packed.n_bytes, np.uint8)
    arrays = packed.views(memory)
    by_round = ranks.reshape(n_rounds, per_round, *ranks.shape[1:])
    arrays.pop("ranks")[...] = by_round.swapaxes(0, 1)
    finished = FinishedTrees(starts[0], starts[1], **arrays)
    backend.for_each(store_tree, n_trees, state, n_rounds, finished)
    arrays = {name: view.copy() for name, view in packed.views(to_host(memory)).items()}
    arrays["ranks"] = arrays["ranks"].reshape(ranks.shape)
    return Forest(node_start.copy(), value_start.copy(), **arrays)


class _PackedArrays:
    """Several arrays in one piece of memory, so that one transfer brings them all."""

    def __init__(self, **arrays: tuple[type, tuple[int, ...]]) -> None:
        self._places, self.n_bytes = {}, 0
        for name, (dtype, shape) in arrays.items():
            size = math.prod(shape) * np.dtype(dtype).itemsize
            self._places[name] = slice(self.n_bytes, self.n_bytes + size), dtype, shape
            self.n_bytes += 8 * math.ceil(size / 8)

    def views(self, memory: Array) -> dict[str, Array]:
        return {
            name: memory[span].view(dtype).reshape(shape)
            for name, (span, dtype, shape) in self._places.items()
        }
