"""Creating a forest's nodes on a GPU, and queueing each as small, medium or large."""

from gpuensemble_kernels.common.compile import Array, Record, i32, i64
from gpuensemble_kernels.common.gain import UNBOUNDED, child_bounds
from gpuensemble_kernels.common.keys import LEFT_CHILD, RIGHT_CHILD, derive
from gpuensemble_kernels.common.nodes import (
    VALUE_LEAF,
    feature_of,
    gain_bucket,
    may_split,
    out_of_leaves,
)
from gpuensemble_kernels.common.records import SQUARED, RowTargets
from gpuensemble_kernels.cuda.forest.records import (
    CHUNKS,
    LARGE,
    MEDIUM,
    NODES,
    PER_PARITY,
    SMALL,
    Frontier,
)
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel


@device
def _enqueue(tree: Record, frontier: Frontier, index: int) -> None:
    """Put a node on the work list for its size. One that joins no list stays a leaf."""
    dims = frontier.dims
    node, counters = frontier.nodes[index], frontier.counters
    n_rows, parity = i64(node.end - node.start), i64(node.depth) & 1
    if not may_split(tree, n_rows, node.depth):
        return
    if out_of_leaves(tree, frontier.splits_by_bucket[node.tree], node.bucket):
        return
    unconstrained = tree.monotonic == 0 and tree.max_leaves == 0
    if n_rows <= dims.small_rows and tree.criterion == SQUARED and unconstrained:
        frontier.small[cuda.atomic.add(counters, SMALL, i32(1))] = index
    elif n_rows <= dims.large_rows:
        frontier.medium[parity, cuda.atomic.add(counters, parity * PER_PARITY + MEDIUM, i32(1))] = (
            index
        )
    else:
        slot = cuda.atomic.add(counters, parity * PER_PARITY + LARGE, i32(1))
        frontier.large[parity, slot] = index
        n_chunks = (n_rows + dims.chunk_rows - 1) // dims.chunk_rows
        first = cuda.atomic.add(counters, parity * PER_PARITY + CHUNKS, i32(n_chunks))
        for chunk in range(n_chunks):
            frontier.chunks[parity, first + chunk, 0] = slot
            frontier.chunks[parity, first + chunk, 1] = node.start + chunk * dims.chunk_rows


@device
def add_child(
    statistics: RowTargets,
    tree: Record,
    frontier: Frontier,
    parent: Record,
    middle: float,
    is_left: bool,
) -> None:
    """Make one child of a node that has been partitioned."""
    index = cuda.atomic.add(frontier.counters, NODES, i32(1))
    child = frontier.nodes[index]
    direction = statistics.directions[tree.lane, feature_of(i64(parent.test))]
    child.key = derive(parent.key, LEFT_CHILD if is_left else RIGHT_CHILD)
    child.lower, child.upper = child_bounds(direction, is_left, parent.lower, parent.upper, middle)
    child.start = parent.start if is_left else parent.right_start
    child.end = parent.right_start if is_left else parent.end
    child.tree, child.depth, child.test = parent.tree, parent.depth + 1, VALUE_LEAF
    child.left_turns, child.bucket = parent.left_turns + i32(is_left), 0
    if tree.max_leaves:
        child.bucket = gain_bucket(parent.gain, frontier.nodes[parent.tree].gain, parent.bucket)
        if is_left:
            cuda.atomic.add(frontier.splits_by_bucket, (parent.tree, child.bucket), i32(1))
    _enqueue(tree, frontier, index)


@kernel
def start_roots(trees: Array, frontier: Frontier, max_rows: int, n_rows: Array) -> None:
    """Create and queue each tree's root. A thread owns a tree."""
    index = cuda.grid(1)
    if index == 0:
        frontier.counters[NODES] = len(trees)
    if index < len(trees):
        root = frontier.nodes[index]
        root.key, root.lower, root.upper = trees[index].key, -UNBOUNDED, UNBOUNDED
        root.tree, root.start, root.end = index, index * max_rows, index * max_rows + n_rows[index]
        root.depth, root.left_turns, root.bucket, root.test = 0, 0, 0, VALUE_LEAF
        _enqueue(trees[index], frontier, index)


@kernel
def apply_large_splits(
    statistics: RowTargets, trees: Array, frontier: Frontier, parity: int, n_large: int
) -> None:
    """Create the children of the large nodes that were split. A thread owns a node."""
    slot = cuda.grid(1)
    if slot < n_large:
        node = frontier.nodes[frontier.large[parity, slot]]
        if node.test != VALUE_LEAF:
            node.right_start, tree = frontier.cursors[2 * slot], trees[node.tree]
            for child in range(2):
                add_child(statistics, tree, frontier, node, frontier.middles[slot], child == 0)
