"""Growing one tree, depth first, which is also the order in which its nodes are numbered."""

from gpuensemble_kernels.common.arithmetic import choose
from gpuensemble_kernels.common.compile import Array, Record, i64, u64
from gpuensemble_kernels.common.gain import NO_CUT, UNBOUNDED, child_bounds
from gpuensemble_kernels.common.keys import LEFT_CHILD, RIGHT_CHILD, derive
from gpuensemble_kernels.common.leaves import is_class_leaf
from gpuensemble_kernels.common.nodes import (
    CLASS_LEAF,
    LINK,
    TEST,
    VALUE_LEAF,
    feature_of,
    grade_of,
    may_split,
    out_of_leaves,
)
from gpuensemble_kernels.common.records import Cut, Statistics, Table
from gpuensemble_kernels.common.rows import row_channel, row_weight, same_target
from gpuensemble_kernels.cpu.compile import inlined, kernel, pasted
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, is_raised
from gpuensemble_kernels.cpu.locality import column_of, compact_if_worthwhile, table_row
from gpuensemble_kernels.cpu.partition import partition
from gpuensemble_kernels.cpu.records import (
    LABEL,
    SECOND_CLASS,
    TARGET_SUM,
    UNUSED,
    WHOLE_TABLE,
    Sapling,
    Workspace,
)
from gpuensemble_kernels.cpu.split import allows_pairs, count_bits_of, find_cut


@kernel
def plant(statistics: Statistics, trees: Array, counts: Array, work: Workspace) -> None:
    """List the rows of trees[0] with their loads, and put its root on the stack."""
    assume_no_overlap()
    tree, root = trees[0], work.stack[0]
    count_bits, n_rows = count_bits_of(tree), 0
    for row in range(u64(len(counts))):
        weight = row_weight(statistics, tree, row, counts[row])
        channel, amount = row_channel(statistics, tree, 0, row, counts[row], weight)
        work.rows[0, u64(n_rows)] = row
        work.loads[0, u64(n_rows), 0] = (weight << count_bits) + i64(count_bits > 0)
        work.loads[0, u64(n_rows), 1] = channel if statistics.classifies else amount
        n_rows += counts[row] > 0
    root.key, root.lower, root.upper = tree.key, -UNBOUNDED, UNBOUNDED
    root.start, root.end, root.depth, root.grade, root.link_from = 0, n_rows, 0, 0, -1
    root.copy_start, root.table_rows, root.form = WHOLE_TABLE, len(counts), UNUSED
    if statistics.n_outputs == 1 and statistics.classifies:
        root.form = LABEL
    elif statistics.n_outputs == 1 and allows_pairs(tree):
        root.form = TARGET_SUM
    for grade in range(len(work.splits_by_grade)):
        work.splits_by_grade[grade] = 0


@inlined
def is_pure(
    statistics: Statistics, work: Workspace, node: Record, rows: Array, loads: Array
) -> bool:
    for i in range(u64(1), u64(len(rows))):
        if node.form == SECOND_CLASS:
            same = (loads[i, 1] == 0) == (loads[0, 1] == 0)
        elif node.form == LABEL:
            same = loads[i, 1] == loads[0, 1]
        else:
            row, first_row = table_row(work, node, rows[i]), table_row(work, node, rows[0])
            same = same_target(statistics, row, first_row)
        if not same:
            return False
    return True


@inlined
def _push_children(
    stack: Array, top: int, index: int, cut: Cut, direction: int, n_left: int, grade: int
) -> None:
    """Replace the node on top of the stack with its right child, and put the left above it."""
    stack[top].depth += 1
    stack[top].grade = grade
    stack[top + 1] = stack[top]
    right, left = stack[top], stack[top + 1]
    left.key, right.key = derive(left.key, LEFT_CHILD), derive(right.key, RIGHT_CHILD)
    left.end = right.start = left.start + n_left
    left.link_from, right.link_from = -1, index
    left.lower, left.upper = child_bounds(direction, True, left.lower, left.upper, cut.middle)
    right.lower, right.upper = child_bounds(direction, False, right.lower, right.upper, cut.middle)


@pasted
def rows_of(node: Record, work: Workspace, side: int) -> tuple[Array, Array]:
    start, end = i64(node.start), i64(node.end)
    return work.rows[side & 1][start:end], work.loads[side & 1][start:end]


@kernel
def grow_tree(
    table: Table,
    statistics: Statistics,
    trees: Array,
    counts: Array,
    work: Workspace,
    sapling: Sapling,
    cancelled: Array,
) -> tuple[int, int, int]:
    """Grow the planted trees[0]. Returns its numbers of leaves, rows of values and rows moved."""
    assume_no_overlap()
    tree, nodes = trees[0], sapling.nodes
    top, n_nodes, n_leaves, n_values, n_moved = 0, 0, 0, 0, 0
    while top >= 0 and not is_raised(cancelled):
        node, index = work.stack[top], n_nodes
        n_nodes += 1
        if node.link_from >= 0:
            nodes[node.link_from, LINK] = index - node.link_from
        rows, loads = rows_of(node, work, node.depth)
        pure, cut = is_pure(statistics, work, node, rows, loads), Cut(NO_CUT, 0.0, 0.0, 0)
        if (
            not pure
            and may_split(tree, len(rows), node.depth)
            and not out_of_leaves(tree, work.splits_by_grade, node.grade)
        ):
            compact_if_worthwhile(table, tree, work, node, rows)
            cut = find_cut(table, statistics, tree, counts, node, rows, loads, work)

        if cut.score != NO_CUT and not cut.gain < tree.min_gain:
            nodes[index, TEST], sapling.gain[index] = cut.test, cut.gain
            feature = feature_of(cut.test)
            new_rows, new_loads = rows_of(node, work, node.depth + 1)
            column = column_of(table, work, node, feature)
            n_left = partition(cut.test, column, rows, loads, new_rows, new_loads)
            grade = grade_of(cut.gain, sapling.gain[0], node.grade)
            work.splits_by_grade[grade] += 1
            direction = statistics.directions[tree.lane, feature]
            _push_children(work.stack, top, index, cut, direction, n_left, grade)
            top, n_moved = top + 1, n_moved + len(rows)
            continue

        if is_class_leaf(statistics, tree, pure):
            label = loads[0, 1]
            if node.form == SECOND_CLASS:
                label = choose(label != 0, i64(node.later_class), i64(node.earlier_class))
            nodes[index, TEST], nodes[index, LINK] = CLASS_LEAF, label
        else:
            for i in range(u64(len(rows))):  # the copy will be gone when its values are summed
                rows[i] = table_row(work, node, rows[i])
            nodes[index, TEST], nodes[index, LINK] = VALUE_LEAF, n_values
            n_values += 1
        node.link_from, node.copy_start = index, WHOLE_TABLE
        sapling.leaves[n_leaves] = node
        n_leaves += 1
        top -= 1
    return n_leaves, n_values, n_moved
