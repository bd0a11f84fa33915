"""One process's rows of a boosting round on a cluster. Splits are chosen from the sums of all."""

from abc import ABC, abstractmethod

import numpy as np

from gpuensemble.backends.boosting import new_state
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import to_host
from gpuensemble.core.batch import RoundBatch
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.purity import N_STRIPES, count_copies, find_differing_rows
from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.compile import Array


class Shard(ABC):
    """Builds histograms of one process's rows, and partitions them, as a `SplitFinder` asks.

    Nodes are numbered as in `shared`, the finder's state on the host, which counts all rows and is
    the same in every process. The shard's `state` has a window of one round. Results are on the
    host.
    """

    _rows: Array  # [..., tree, position]

    def __init__(
        self, backend: Backend, table: BinnedTable, batch: RoundBatch, shared: GrowerState
    ) -> None:
        self.backend, self.table, self.batch = backend, table, batch
        self.state = new_state(backend, table, batch, shared.layout, 1)
        self._shared = shared
        self._spans = np.zeros((len(shared.nodes), 2), np.int32)  # each node's own positions
        self._nodes = shared.nodes.copy()

    @abstractmethod
    def _list_rows(self) -> np.ndarray:
        """List each tree's rows, and count them."""

    @abstractmethod
    def _sum(self, nodes: np.ndarray) -> np.ndarray:
        """Build the nodes' histograms."""

    @abstractmethod
    def _partition(self, nodes: np.ndarray) -> np.ndarray:
        """Partition the nodes' rows, and count those that go left."""

    @abstractmethod
    def _list_of(self, nodes: np.ndarray) -> np.ndarray:
        """Which of the lists in `_rows` holds each node's rows."""

    @abstractmethod
    def _find_leaves(self) -> None:
        """Fill `state.leaf_index`."""

    def _show(self, local_spans: bool, *names: str) -> None:
        """Copy the nodes, and the named arrays, from the shared state to this shard's."""
        backend, nodes = self.backend, self._nodes
        nodes.view(np.uint8)[...] = self._shared.nodes.view(np.uint8)
        if local_spans:
            nodes["start"], nodes["end"] = self._spans.T
        backend.bytes_of(self.state.nodes)[...] = backend.asarray(nodes.view(np.uint8))
        for name in names:
            getattr(self.state, name)[...] = backend.asarray(getattr(self._shared, name))

    def start_round(self, roots: np.ndarray) -> np.ndarray:
        """Give the shared state this round's units. Returns the roots' numbers of rows."""
        trees = to_host(self.backend.bytes_of(self.state.trees)).view(self._shared.trees.dtype)
        for name in ("weight_unit", "target_unit", "bag_weight"):
            self._shared.trees[name] = trees[name]
        self._spans[roots, 0], self._spans[roots, 1] = 0, self._list_rows()
        return self._spans[roots, 1].astype(np.int64)

    def histograms(self, nodes: np.ndarray) -> np.ndarray:
        """The nodes' histograms over this shard's rows: int64 [node, cell * width + word]."""
        self._show(True)
        return self._sum(nodes)

    def _listed(self, nodes: np.ndarray, *more: np.ndarray) -> tuple[Array, Array]:
        """All lists of rows end to end, and each node with its range in them."""
        spans = self._spans[nodes] + self._list_of(nodes)[:, None] * self._rows.shape[-1]
        return self._rows.reshape(-1), self.backend.asarray(np.column_stack([nodes, spans, *more]))

    def copies(self, nodes: np.ndarray) -> np.ndarray:
        """How many copies each node's rows here stand for, if its tree has such rows."""
        self._show(False)
        counts = self.backend.xp.empty(N_STRIPES * len(nodes), np.int64)
        self.backend.for_each(count_copies, len(counts), self.state, *self._listed(nodes), counts)
        return to_host(counts).reshape(-1, N_STRIPES).sum(axis=1)

    def impurities(self, nodes: np.ndarray, n_copies: np.ndarray) -> np.ndarray:
        """For each node, 1 if a row here shows that it is not pure."""
        self._show(False, "sums")
        found, listed = self.backend.xp.zeros(len(nodes), np.int64), self._listed(nodes, n_copies)
        self.backend.for_each(
            find_differing_rows, N_STRIPES * len(nodes), self.state, *listed, found
        )
        return to_host(found)

    def partition(self, nodes: np.ndarray) -> np.ndarray:
        """Give the nodes' rows to their children. Returns how many went left."""
        self._show(True, "ranks")
        n_left, children = self._partition(nodes), self._nodes["child"][nodes]
        self._spans[children] = self._spans[children + 1] = self._spans[nodes]
        self._spans[children, 1] = self._spans[children + 1, 0] = self._spans[nodes, 0] + n_left
        return n_left.astype(np.int64)

    def end_round(self) -> None:
        """Fill `leaf_index` and `outputs`."""
        self._show(True, "ranks", "outputs", "n_nodes")
        self._find_leaves()
