"""What the layers above may ask of a device. Arrays are the back end's own unless marked."""

from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from gpuensemble.core.batch import RoundBatch, TreeBatch, TreeSize
from gpuensemble.core.forest import Forest
from gpuensemble.core.recorder import Hardware
from gpuensemble.core.table import BinnedTable
from gpuensemble_kernels.common.boosting.records import GrowerState, RowPass
from gpuensemble_kernels.common.compile import Array

if TYPE_CHECKING:
    from gpuensemble.backends.shard import Shard

Result = TypeVar("Result")
#: Calls `take_round(round_)` for so many rounds, counted from 0.
Repeater = Callable[[Callable[[int], None], int], None]
#: Yields each piece of a host table's rows on the device, valid until the next is asked for.
Uploader = Callable[[np.ndarray], Iterator[Array]]


def in_turn(take_round: Callable[[int], None], n_rounds: int) -> None:
    for round_ in range(n_rounds):
        take_round(round_)


class RoundGrower(Protocol):
    """Grows a `RoundBatch` for a window of rounds, with no need for the host to wait."""

    state: GrowerState
    window: int
    waits: bool  # `grow` reads from the device even in a replay

    def grow(self, round_: int) -> None:
        """From `state.gpairs` to `state.leaf_index` and `state.outputs`. Rounds count in the window."""

    def finished_trees(self, n_rounds: int) -> Forest:
        """The window's first rounds, with each tree's together."""


class Backend(Protocol):
    """One instance serves one call of `fit` or `predict`.

    Methods named after a kernel take that kernel's arguments, and fill the last ones.
    """

    name: str
    key: Hashable  # equal for back ends that can stand in for each other
    xp: Any
    n_threads: int  # for work on the host

    def asarray(self, array: Array) -> Array:
        """A host or GPU array, on this device."""

    def resident(
        self, cache: dict[Any, Any], name: Hashable, make: Callable[[], Iterable[np.ndarray]]
    ) -> tuple[Array, ...]:
        """A model's constant arrays on this device. A GPU keeps its copies in `cache`."""

    def uploader_for(self, table: Array) -> Uploader | None:
        """None if `asarray` serves the table as well."""

    def hardware(self) -> Hardware:
        """Measured once in a process."""

    def stage(self, name: str) -> AbstractContextManager[None]:
        """Names a part of the work for profilers."""

    def empty_records(self, length: int, dtype: np.dtype) -> Any: ...

    def upload_records(self, records: np.ndarray) -> Any: ...

    def bytes_of(self, records: Any) -> Array:
        """A view."""

    def close(self) -> None:
        """End the threads that are kept between calls, and any use of `resident` arrays."""

    def free_bytes(self) -> int: ...

    def scratch_bytes(self) -> int:
        """The size of the pieces in which a large job should be done."""

    def empty_codes(self, n_features: int, n_rows: int) -> Array:
        """uint8 [feature, row], in the memory order that suits the kernels."""

    def survey_columns(
        self, values: Array, most_distinct: int, extremes: Array, distinct: Array, n_distinct: Array
    ) -> None: ...

    def survey_cells(
        self, values: Array, columns: Array, scales: Array, extremes: Array
    ) -> None: ...

    def quantile_gaps(self, samples: Array, budgets: Array, gaps: Array, n_gaps: Array) -> None:
        """Sorts each row of `samples` first."""

    def encode(
        self, values: Array, edge_start: Array, edges: Array, codes: Array, infinite: Array
    ) -> None:
        """Sets infinite[0] if any value is."""

    def permutation_head(self, key: int, n: int, items: Array) -> None: ...

    def draw_bootstraps(
        self,
        keys: Array,
        n_draws: int,
        rows: Array,
        cumulative_weight: Array,
        distinct: bool,
        counts: Array,
    ) -> None: ...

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
        """Only for the `work` of `in_batches`."""

    def round_grower(self, table: BinnedTable, batch: RoundBatch) -> RoundGrower: ...

    def shard(self, table: BinnedTable, batch: RoundBatch, shared: GrowerState) -> "Shard": ...

    def for_each(self, step: Callable[..., None], n_items: int, *arguments: Any) -> None:
        """Call the portable `step(item, *arguments)` for every item, in any order."""

    def row_pass(
        self, row_pass: RowPass, variant: int, state: Any, totals: Array, n_lanes: int, n_rows: int
    ) -> Callable[[int], None]:
        """Returns a function that runs the pass for a round, whose tallies must start at zero."""

    def repeater(self, replayable: bool) -> Repeater:
        """A replayable round always runs the same growers and row passes, and does nothing else."""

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

    def find_leaves(self, table: BinnedTable, forest: Forest, leaves: Array) -> None: ...
