"""The `Backend` protocol: what algorithms may ask of a device. Arrays lie there unless marked."""

from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from gpuensemble.core.batch import RoundBatch, TreeBatch, TreeSize
from gpuensemble.core.forest import Forest
from gpuensemble.core.recorder import Hardware
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.quantiles import GroupedRows
from gpuensemble_kernels.common.boosting.records import GrowerState, RowPass
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.shap import ShapTrees

if TYPE_CHECKING:
    from gpuensemble.backends.shard import Shard

Result = TypeVar("Result")
#: Calls `take_round(round_)` for so many rounds, counted from 0.
Repeater = Callable[[Callable[[int], None], int], None]
#: Yields each piece of a host table's rows on the device, valid until the next is asked for.
Uploader = Callable[[np.ndarray], Iterator[Array]]


def in_turn(take_round: Callable[[int], None], n_rounds: int) -> None:
    """The plain `Repeater`: a loop."""
    for round_ in range(n_rounds):
        take_round(round_)


class RoundGrower(Protocol):
    """Grows the trees of boosting rounds, with no need for the host to wait within a window."""

    state: GrowerState  # the trees, and the arrays that row passes share with them
    window: int  # the most rounds between two calls of `finished_trees`
    reads_device: bool  # `grow` reads from the device even in a replay
    leaves_are_final: bool  # the latest round is one that was finished before, on a cluster

    def grow(self, round_: int) -> None:
        """Grow one round from `state.gpairs`, and fill `state.leaf_index` and `state.outputs`.

        Rounds count from the start of the window.
        """

    def finished_trees(self, n_rounds: int) -> Forest:
        """The trees of the window's first rounds, on the host, with each tree's rounds together."""


class Backend(Protocol):
    """A device's memory and kernels. One instance serves one call of `fit` or `predict`.

    Methods named after a kernel take that kernel's arguments, and fill the last ones.
    """

    name: str  # "cpu" or "cuda"
    key: Hashable  # equal for back ends that can stand in for each other
    xp: Any  # NumPy or CuPy
    n_threads: int  # for work on the host

    def asarray(self, array: Array) -> Array:
        """A host or GPU array, on this device."""

    def resident(
        self, cache: dict[Any, Any], name: Hashable, make: Callable[[], Iterable[np.ndarray]]
    ) -> tuple[Array, ...]:
        """A model's constant arrays on this device. A GPU keeps its copies in `cache`."""

    def uploader_for(self, table: Array) -> Uploader | None:
        """A way to upload a large host table in pieces, or None if `asarray` serves as well."""

    def hardware(self) -> Hardware:
        """The device's name and copy speed, measured once in a process."""

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Names a part of the work for profilers."""

    def empty_records(self, length: int, dtype: np.dtype) -> Any:
        """An uninitialised structured array on this device."""

    def upload_records(self, records: np.ndarray) -> Any:
        """A copy of a structured array on this device."""

    def bytes_of(self, records: Any) -> Array:
        """A view of records as bytes."""

    def close(self) -> None:
        """End the threads that are kept between calls, and any use of `resident` arrays."""

    def free_bytes(self) -> int:
        """Memory that can still be allocated on this device."""

    def scratch_bytes(self) -> int:
        """The size of the pieces in which a large job should be done."""

    def empty_codes(self, n_features: int, n_rows: int) -> Array:
        """uint8 [feature, row], in the memory order that suits the kernels."""

    def survey_columns(
        self, values: Array, most_distinct: int, extremes: Array, distinct: Array, n_distinct: Array
    ) -> None:
        """Find each column's extremes, and its distinct values until there are too many."""

    def survey_cells(self, values: Array, columns: Array, scales: Array, extremes: Array) -> None:
        """Find the extremes within each equal-width cell of the given columns."""

    def quantile_gaps(self, samples: Array, budgets: Array, gaps: Array, n_gaps: Array) -> None:
        """Sort each row of `samples`, and find its quantile bin edges."""

    def encode(
        self, values: Array, edge_start: Array, edges: Array, codes: Array, infinite: Array
    ) -> None:
        """Bin the values into `codes`, and set infinite[0] if any is infinite."""

    def group_quantiles(
        self, rows: GroupedRows, quantile: float, found: Array, weights: Array
    ) -> None:
        """Set each group's quantile and total weight, if it has rows, with no wait for the device.

        That is the lowest value with this share of the weight at or below it.
        """

    def sum_pulls(self, rows: GroupedRows, copies: Array, centres: Array, factors: Array) -> Array:
        """int64 [group]: the sums of `huber_pull`."""

    def permutation_head(self, key: int, n: int, items: Array) -> None:
        """Fill `items` with the start of the keyed order of range(n)."""

    def draw_bootstraps(
        self,
        keys: Array,
        n_draws: int,
        rows: Array,
        cumulative_weight: Array,
        distinct: bool,
        counts: Array,
    ) -> None:
        """Add to counts[tree, row] how often each tree draws each of `rows`; empty means all."""

    def in_batches(
        self, work: Callable[[int, int], Result], n_trees: int, table: BinnedTable, size: TreeSize
    ) -> Generator[Result, None, None]:
        """Yield `work(first, end)` for consecutive ranges of trees, as long as suits the device.

        Calls may overlap in time or be repeated, so `work` must change nothing.
        """

    def in_lanes(
        self, work: Callable[["Backend", int, int], None], n_lanes: int, n_cells: int
    ) -> None:
        """Call `work(backend, first, end)` for ranges of lanes that are best trained as a batch.

        Calls may overlap in time. Each lane learns from a table of about so many cells.
        """

    def grow(self, table: BinnedTable, batch: TreeBatch) -> Forest:
        """Grow a batch of forest trees. Only the `work` of `in_batches` may call this."""

    def round_grower(self, table: BinnedTable, batch: RoundBatch) -> RoundGrower:
        """The grower of a boosted fit."""

    def shard(self, table: BinnedTable, batch: RoundBatch, shared: GrowerState) -> "Shard":
        """This process's rows of a boosted fit on a cluster, whose trees grow in `shared`."""

    def for_each(
        self, step: Callable[..., None], n_items: int, *arguments: Any, item_work: int = ...
    ) -> None:
        """Call the portable `step(item, *arguments)` for every item, in any order.

        `item_work` is roughly the nanoseconds that one takes on a CPU.
        """

    def row_pass(
        self, row_pass: RowPass, variant: int, state: Any, totals: Array, n_lanes: int, n_rows: int
    ) -> Callable[[int], None]:
        """A function that runs the pass for a round, whose columns of `totals` must be zero."""

    def repeater(self, replayable: bool) -> Repeater:
        """A way to run many rounds.

        A replayable round always runs the same growers and row passes, and does nothing else.
        """

    def add_predictions(
        self,
        table: BinnedTable,
        forest: Forest,
        totals: Array,
        drawn: Array | None = None,
        votes: np.ndarray | None = None,
    ) -> None:
        """Add each tree's leaf to totals[row] in tree order, except where drawn[tree, row] > 0.

        A leaf that is a class adds its tree's vote, by default 1.
        """

    def find_leaves(self, table: BinnedTable, forest: Forest, leaves: Array) -> None:
        """Fill leaves[row, tree] with node numbers within each tree."""

    def add_shap_values(
        self, table: BinnedTable, trees: ShapTrees, depth: int, totals: Array
    ) -> None:
        """Add to int64 totals[slot, row], for a dense table and splits at so many depths.

        A slot is a player, or for interactions a pair, with SHAP values on the diagonal.
        """
