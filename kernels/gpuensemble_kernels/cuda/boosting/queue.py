"""The work lists of boosting on a GPU: starting trees, and queueing each level's nodes."""

from gpuensemble_kernels.common.boosting.nodes import divide_rows, is_searched, start_root
from gpuensemble_kernels.common.boosting.records import GrowerState
from gpuensemble_kernels.common.compile import Array, Record, i32, i64
from gpuensemble_kernels.cuda.boosting.records import (
    MOVE_CHUNKS,
    PAIRS,
    PAUSED,
    PURITY_CHUNKS,
    ROUND,
    SPLITS,
    SUM_CHUNKS,
    NodeQueue,
)
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel


@device
def _add_chunks(queue: NodeQueue, counter: int, chunks: Array, owner: int, node: Record) -> None:
    """Append a node's rows to a list, in chunks of `chunk_rows`."""
    n_chunks = (i64(node.end) - node.start + queue.chunk_rows - 1) // queue.chunk_rows
    first = i64(cuda.atomic.add(queue.counters, counter, i32(n_chunks)))
    for chunk in range(n_chunks):
        chunks[first + chunk, 0] = owner
        chunks[first + chunk, 1] = node.start + chunk * queue.chunk_rows


@device
def _add_pair(state: GrowerState, queue: NodeQueue, built: int, sibling: int) -> None:
    """Queue a sibling pair: a node whose histogram is built, and its sibling or -1."""
    pair = i64(cuda.atomic.add(queue.counters, PAIRS, i32(1)))
    queue.sibling_pairs[pair, 0], queue.sibling_pairs[pair, 1] = built, sibling
    _add_chunks(queue, SUM_CHUNKS, queue.sum_chunks, pair, state.nodes[built])
    for member in range(1 + i64(sibling >= 0)):
        index = sibling if member else built
        node, place = state.nodes[index], 2 * pair + member
        if queue.subtracts:
            node.histogram = (node.depth & 1) * queue.odd_level_offset + place
        else:
            node.histogram = pair % queue.pairs_per_pass
        node.is_pure = not state.layout.has_classes  # until a row shows otherwise
        if node.is_pure and is_searched(state, index):
            _add_chunks(queue, PURITY_CHUNKS, queue.purity_chunks, place, node)


@device
def clear_pairs(queue: NodeQueue) -> None:
    for counter in (PAIRS, SUM_CHUNKS, PURITY_CHUNKS):
        queue.counters[counter] = 0


@device
def pairs_in_pass(queue: NodeQueue, first_pair: int) -> int:
    """How many sibling pairs the pass that starts at `first_pair` has."""
    return min(queue.pairs_per_pass, queue.counters[PAIRS] - first_pair)


@device
def add_split(state: GrowerState, queue: NodeQueue, index: int) -> None:
    """Queue a node that has a split, to be partitioned."""
    split, node = i64(cuda.atomic.add(queue.counters, SPLITS, i32(1))), state.nodes[index]
    queue.splits[split] = index
    queue.cursors[2 * split], queue.cursors[2 * split + 1] = node.start, node.end
    _add_chunks(queue, MOVE_CHUNKS, queue.move_chunks, split, node)


@kernel
def start_trees(state: GrowerState, queue: NodeQueue, round_: int) -> None:
    """Create and queue each tree's root. A thread owns a tree, whose rows have been listed."""
    tree = i64(cuda.grid(1))
    if tree < len(state.trees) and not queue.progress[PAUSED]:
        root = start_root(state, round_ + queue.progress[ROUND], tree, queue.n_rows[tree])
        queue.n_rows[tree], queue.n_ordered[tree] = 0, 0
        _add_pair(state, queue, root, -1)


@kernel
def apply_splits(state: GrowerState, queue: NodeQueue) -> None:
    """Make a level's splits final, and queue the children. A thread owns a split."""
    for split in range(cuda.grid(1), queue.counters[SPLITS], cuda.gridsize(1)):
        index = i64(queue.splits[split])
        n_left = i64(queue.cursors[2 * split]) - state.nodes[index].start
        smaller, larger = divide_rows(state, index, n_left)
        if not queue.subtracts:
            for child in (smaller, larger):
                if is_searched(state, child):
                    _add_pair(state, queue, child, -1)
        elif is_searched(state, smaller) or is_searched(state, larger):
            _add_pair(state, queue, smaller, larger)


@kernel
def pause_if_unfinished(queue: NodeQueue) -> None:
    """Set the work lists aside if nodes are left after a round's last launched level.

    Kernels then change nothing until the host has seen it, and goes on with that round.
    """
    if queue.counters[PAIRS]:
        queue.progress[PAUSED] = 1
        for counter in range(len(queue.counters)):
            queue.paused_counters[counter], queue.counters[counter] = queue.counters[counter], 0
