"""The loop in which a CPU thread grows a forest's tree, depth first, as its nodes are numbered."""

from collections.abc import Callable
from typing import Any

from gpuensemble_kernels.common.arithmetic import choose
from gpuensemble_kernels.common.compile import Array, Record, i64, u64
from gpuensemble_kernels.common.forest.leaves import is_class_leaf
from gpuensemble_kernels.common.forest.rows import row_channel, row_weight, same_target
from gpuensemble_kernels.common.gain import NO_SPLIT, UNBOUNDED, child_bounds
from gpuensemble_kernels.common.keys import LEFT_CHILD, RIGHT_CHILD, derive
from gpuensemble_kernels.common.nodes import (
    CLASS_LEAF,
    LINK,
    TEST,
    VALUE_LEAF,
    feature_of,
    gain_bucket,
    may_split,
    out_of_leaves,
)
from gpuensemble_kernels.common.records import RowTargets, Split, Table
from gpuensemble_kernels.cpu.compile import inlined, kernel, pasted
from gpuensemble_kernels.cpu.forest.locality import column_of, table_row
from gpuensemble_kernels.cpu.forest.partition import partition
from gpuensemble_kernels.cpu.forest.records import (
    LABEL,
    LOOK_UP_TARGETS,
    SECOND_CLASS,
    TARGET_SUM,
    WHOLE_TABLE,
    TreeBuffer,
    Workspace,
)
from gpuensemble_kernels.cpu.forest.split import allows_gpairs, count_bits_of, find_split
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, is_raised


@kernel
def start_tree(statistics: RowTargets, trees: Array, counts: Array, work: Workspace) -> None:
    """List the rows of trees[0] with their gpairs, and put its root on the stack."""
    assume_no_overlap()
    tree, root = trees[0], work.stack[0]
    count_bits, n_rows = count_bits_of(tree), 0
    for row in range(u64(len(counts))):
        weight = row_weight(statistics, tree, row, counts[row])
        channel, amount = row_channel(statistics, tree, 0, row, counts[row], weight)
        work.rows[0, u64(n_rows)] = row
        work.gpairs[0, u64(n_rows), 0] = (weight << count_bits) + i64(count_bits > 0)
        work.gpairs[0, u64(n_rows), 1] = channel if statistics.has_classes else amount
        n_rows += counts[row] > 0
    root.key, root.lower, root.upper = tree.key, -UNBOUNDED, UNBOUNDED
    root.start, root.end, root.depth, root.bucket, root.link_from = 0, n_rows, 0, 0, -1
    root.copy_start, root.table_rows, root.gpair_kind = WHOLE_TABLE, len(counts), LOOK_UP_TARGETS
    if statistics.n_outputs == 1 and statistics.has_classes:
        root.gpair_kind = LABEL
    elif statistics.n_outputs == 1 and allows_gpairs(tree):
        root.gpair_kind = TARGET_SUM
    for bucket in range(len(work.splits_by_bucket)):
        work.splits_by_bucket[bucket] = 0


@inlined
def is_pure(
    statistics: RowTargets, work: Workspace, node: Record, rows: Array, gpairs: Array
) -> bool:
    for i in range(u64(1), u64(len(rows))):
        if node.gpair_kind == SECOND_CLASS:
            same = (gpairs[i, 1] == 0) == (gpairs[0, 1] == 0)
        elif node.gpair_kind == LABEL:
            same = gpairs[i, 1] == gpairs[0, 1]
        else:
            row, first_row = table_row(work, node, rows[i]), table_row(work, node, rows[0])
            same = same_target(statistics, row, first_row)
        if not same:
            return False
    return True


@inlined
def _push_children(
    stack: Array, top: int, index: int, split: Split, direction: int, n_left: int, bucket: int
) -> None:
    """Replace the node on top of the stack with its right child, and put the left above it."""
    stack[top].depth += 1
    stack[top].bucket = bucket
    stack[top + 1] = stack[top]
    right, left = stack[top], stack[top + 1]
    left.key, right.key = derive(left.key, LEFT_CHILD), derive(right.key, RIGHT_CHILD)
    left.end = right.start = left.start + n_left
    left.link_from, right.link_from = -1, index
    left.lower, left.upper = child_bounds(direction, True, left.lower, left.upper, split.middle)
    right.lower, right.upper = child_bounds(
        direction, False, right.lower, right.upper, split.middle
    )


@pasted
def rows_of(node: Record, work: Workspace, parity: int) -> tuple[Array, Array]:
    """A node's rows and their gpairs, in buffer `parity & 1`."""
    start, end = i64(node.start), i64(node.end)
    return work.rows[parity & 1][start:end], work.gpairs[parity & 1][start:end]


@inlined
def _move_rows(
    table: Table,
    work: Workspace,
    node: Record,
    test: int,
    rows: Array,
    gpairs: Array,
    new_rows: Array,
    new_gpairs: Array,
) -> int:
    column = column_of(table, work, node, feature_of(test))
    return partition(test, column, rows, gpairs, new_rows, new_gpairs)


def tree_grower(
    search: Callable[..., Split], move_rows: Callable[..., int], layout: str
) -> Callable[..., tuple[int, int, int]]:
    """The kernel for one layout of table, which only these two functions read."""

    def grow_tree(
        table: Any,
        statistics: RowTargets,
        trees: Array,
        counts: Array,
        work: Workspace,
        buffer: TreeBuffer,
        cancelled: Array,
    ) -> tuple[int, int, int]:
        """Grow trees[0] from its root. Counts its leaves, rows of values and rows moved."""
        assume_no_overlap()
        tree, nodes = trees[0], buffer.nodes
        top, n_nodes, n_leaves, n_values, n_moved = 0, 0, 0, 0, 0
        while top >= 0 and not is_raised(cancelled):
            node, index = work.stack[top], n_nodes
            n_nodes += 1
            if node.link_from >= 0:
                nodes[node.link_from, LINK] = index - node.link_from
            rows, gpairs = rows_of(node, work, node.depth)
            pure, split = (
                is_pure(statistics, work, node, rows, gpairs),
                Split(NO_SPLIT, 0.0, 0.0, 0),
            )
            if (
                not pure
                and may_split(tree, len(rows), node.depth)
                and not out_of_leaves(tree, work.splits_by_bucket, node.bucket)
            ):
                split = search(table, statistics, tree, counts, node, rows, gpairs, work)

            if split.score != NO_SPLIT and not split.gain < tree.min_gain:
                nodes[index, TEST], buffer.gain[index] = split.test, split.gain
                feature = feature_of(split.test)
                new_rows, new_gpairs = rows_of(node, work, node.depth + 1)
                n_left = move_rows(
                    table, work, node, split.test, rows, gpairs, new_rows, new_gpairs
                )
                bucket = gain_bucket(split.gain, buffer.gain[0], node.bucket)
                work.splits_by_bucket[bucket] += 1
                direction = statistics.directions[tree.lane, feature]
                _push_children(work.stack, top, index, split, direction, n_left, bucket)
                top, n_moved = top + 1, n_moved + len(rows)
                continue

            if is_class_leaf(statistics, tree, pure):
                label = gpairs[0, 1]
                if node.gpair_kind == SECOND_CLASS:
                    label = choose(label != 0, i64(node.later_class), i64(node.earlier_class))
                nodes[index, TEST], nodes[index, LINK] = CLASS_LEAF, label
            else:
                for i in range(u64(len(rows))):  # the copy will be gone when its values are summed
                    rows[i] = table_row(work, node, rows[i])
                nodes[index, TEST], nodes[index, LINK] = VALUE_LEAF, n_values
                n_values += 1
            node.link_from, node.copy_start = index, WHOLE_TABLE
            buffer.leaves[n_leaves] = node
            n_leaves += 1
            top -= 1
        return n_leaves, n_values, n_moved

    return kernel(grow_tree, layout)


grow_tree = tree_grower(find_split, _move_rows, "dense")
