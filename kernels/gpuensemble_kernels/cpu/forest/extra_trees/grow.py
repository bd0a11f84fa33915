"""Growing one Extra-Tree depth first. Below 65 rows a node is a mask, and no rows move."""

from gpuensemble_kernels.common.arithmetic import from_bits
from gpuensemble_kernels.common.compile import Array, Record, i64, u64
from gpuensemble_kernels.common.gain import UNBOUNDED, split_gain
from gpuensemble_kernels.common.keys import LEFT_CHILD, RIGHT_CHILD, derive, index_bits
from gpuensemble_kernels.common.nodes import CLASS_LEAF, LINK, TEST, VALUE_LEAF, may_split
from gpuensemble_kernels.common.records import RowTargets, Table
from gpuensemble_kernels.cpu.compile import inlined, kernel
from gpuensemble_kernels.cpu.forest.extra_trees.records import (
    RUN_CLASS_SHIFT,
    RUN_END,
    ExtraWorkspace,
)
from gpuensemble_kernels.cpu.forest.extra_trees.split import (
    NO_SCORE,
    count_marked,
    search_rows,
    search_tile,
)
from gpuensemble_kernels.cpu.forest.locality import compact_if_worthwhile, copy_rows, table_row
from gpuensemble_kernels.cpu.forest.records import NO_GPAIR, WHOLE_TABLE, TreeBuffer, Workspace
from gpuensemble_kernels.cpu.intrinsics import (
    assume_no_overlap,
    black_box,
    count_bits,
    is_raised,
    lowest_bit,
    prefetch,
)
from gpuensemble_kernels.cpu.masks import MASK_BITS


@kernel
def start_tree(
    statistics: RowTargets, trees: Array, counts: Array, work: Workspace, extra: ExtraWorkspace
) -> None:
    """List the rows of trees[0], by class if they have one, and put its root on the stack."""
    assume_no_overlap()
    tree, root, places, n_rows = trees[0], extra.stack[0], work.totals, 0
    root.n_runs = 0
    if statistics.has_classes:
        labels = statistics.labels[0]
        for label in range(statistics.n_channels):
            places[label] = 0
        for row in range(u64(len(counts))):
            places[u64(labels[row])] += counts[row]
        for label in range(statistics.n_channels):
            n_of_class, places[label] = places[label], n_rows
            n_rows += n_of_class
            extra.amounts[0, root.n_runs] = n_rows | (label << RUN_CLASS_SHIFT)
            root.n_runs += n_of_class > 0
        for row in range(u64(len(counts))):
            if counts[row]:
                work.rows[0, u64(places[u64(labels[row])])] = row
                places[u64(labels[row])] += 1
    else:
        for row in range(u64(len(counts))):
            work.rows[0, n_rows], extra.amounts[0, n_rows] = row, statistics.sums[tree.lane, 0, row]
            n_rows += counts[row]
    root.key, root.mask, root.start, root.end, root.depth = tree.key, 0, 0, n_rows, 0
    root.link_from, root.copy_start, root.table_rows = -1, WHOLE_TABLE, len(counts)


@inlined
def _is_pure(
    statistics: RowTargets, node: Record, rows: Array, work: Workspace, extra: ExtraWorkspace
) -> bool:
    mask = node.mask
    if statistics.has_classes:
        return mask & ~extra.tile_amounts[u64(lowest_bit(mask))] == 0 if mask else node.n_runs == 1
    targets = statistics.targets[0]
    if mask:
        first = extra.tile_targets[u64(lowest_bit(mask))]
        mask &= mask - 1
        while mask and extra.tile_targets[u64(lowest_bit(mask))] == first:
            mask &= mask - 1
        return mask == 0
    first, i = targets[table_row(work, node, rows[0])], 1
    while i < len(rows) and targets[table_row(work, node, rows[u64(i)])] == first:
        i += 1
    return i == len(rows)


@inlined
def _low_bits(n: int) -> int:
    return i64(~u64(0) >> u64(MASK_BITS - n))


@inlined
def _fill_tile(
    table: Table,
    statistics: RowTargets,
    node: Record,
    rows: Array,
    work: Workspace,
    extra: ExtraWorkspace,
) -> None:
    """Copy a small node's codes and targets into the tile, and make the node a mask."""
    amounts, start = extra.amounts[node.depth & 1][node.start :], 0
    for i in range(u64(len(rows))):
        extra.tile_rows[i] = row = black_box(table_row(work, node, rows[i]))
        prefetch(work.by_rows, row * work.by_rows.shape[1])
        if node.n_runs == 0:
            extra.tile_amounts[i] = amounts[i]
            extra.tile_targets[i] = statistics.targets[0, u64(row)]
    for run in range(node.n_runs):
        end, label = amounts[u64(run)] & RUN_END, amounts[u64(run)] >> RUN_CLASS_SHIFT
        for i in range(u64(start), u64(end)):
            extra.tile_amounts[i] = _low_bits(end - start) << start
            extra.tile_targets[i] = label
        start = end
    copy_rows(table, work, extra.tile_rows[: len(rows)], extra.tile, 0)
    node.mask = _low_bits(len(rows))


@inlined
def _append(items: Array, first: int, bits: int, moved: Array, at: int) -> int:
    while bits:
        moved[u64(at)] = items[u64(first + lowest_bit(bits))]
        at, bits = at + 1, bits & (bits - 1)
    return at


@inlined
def _move(items: Array, mask: Array, n_left: int, moved: Array) -> None:
    """Partition `items` by a mask into `moved`. Both sides keep their order."""
    left, right = 0, n_left
    for first in range(0, len(items), MASK_BITS):
        bits, inside = mask[u64(first // MASK_BITS)], _low_bits(min(len(items) - first, MASK_BITS))
        left = _append(items, first, bits, moved, left)
        right = _append(items, first, inside ^ bits, moved, right)


@inlined
def _partition(
    node: Record, rows: Array, mask: Array, work: Workspace, extra: ExtraWorkspace
) -> tuple[int, int, int]:
    """Move a node's rows to its children. Returns the left child's rows, and each one's runs."""
    parity, n_left = node.depth & 1, count_marked(mask, 0, len(rows))
    amounts, moved = extra.amounts[parity][node.start :], extra.amounts[1 - parity][node.start :]
    _move(rows, mask, n_left, work.rows[1 - parity][node.start :])
    if node.n_runs == 0:
        _move(amounts[: len(rows)], mask, n_left, moved)
    start, left_end, left_runs, right_runs = 0, 0, 0, 0
    for run in range(node.n_runs):
        end, label = amounts[u64(run)] & RUN_END, amounts[u64(run)] & ~RUN_END
        n_marked = count_marked(mask, start, end)
        left_end += n_marked
        if n_marked:
            moved[u64(left_runs)], left_runs = left_end | label, left_runs + 1
        if n_marked < end - start:
            moved[u64(n_left + right_runs)], right_runs = (end - left_end) | label, right_runs + 1
        start = end
    return n_left, left_runs, right_runs


@inlined
def _list_leaf_rows(node: Record, rows: Array, work: Workspace, extra: ExtraWorkspace) -> None:
    """Renumber a leaf's rows as the whole table's, since the tile and copies will be gone."""
    mask = node.mask
    for i in range(u64(len(rows))):
        if node.mask:
            rows[i], mask = extra.tile_rows[u64(lowest_bit(mask))], mask & (mask - 1)
        else:
            rows[i] = table_row(work, node, rows[i])


@kernel
def grow_tree(
    table: Table,
    statistics: RowTargets,
    trees: Array,
    counts: Array,
    work: Workspace,
    extra: ExtraWorkspace,
    buffer: TreeBuffer,
    cancelled: Array,
) -> tuple[int, int, int]:
    """Grow trees[0] from its root. Returns its numbers of leaves, rows of values and rows moved."""
    assume_no_overlap()
    tree, nodes, feature_bits = trees[0], buffer.nodes, index_bits(len(table.n_bins))
    top, n_nodes, n_leaves, n_values, n_moved = 0, 0, 0, 0, 0
    while top >= 0 and not is_raised(cancelled):
        node, index, n_nodes = extra.stack[u64(top)], n_nodes, n_nodes + 1
        if node.link_from >= 0:
            nodes[u64(node.link_from), LINK] = index - node.link_from
        rows = work.rows[node.depth & 1][node.start : node.end]
        pure = _is_pure(statistics, node, rows, work, extra)
        score, test, left, gain = NO_SCORE, 0, 0, 0.0
        if not pure and may_split(tree, len(rows), node.depth):
            if len(rows) > MASK_BITS:
                compact_if_worthwhile(table, tree, work, node, rows)
                best = search_rows(table, tree, feature_bits, node, rows, work, extra)
            else:
                if not node.mask:
                    _fill_tile(table, statistics, node, rows, work, extra)
                best = search_tile(table, tree, statistics.has_classes, feature_bits, node, extra)
            score, test, left = best
            gain = split_gain(tree, 1, from_bits(score), len(rows), 0.0)

        if score != NO_SCORE and not gain < tree.min_gain:
            nodes[u64(index), TEST], buffer.gain[u64(index)] = test, gain
            extra.stack[u64(top + 1)] = node
            child = extra.stack[u64(top + 1)]  # the left one; the node itself becomes the right
            if node.mask:
                n_left, child.mask, node.mask = count_bits(left), left, node.mask ^ left
            else:
                n_left, child.n_runs, node.n_runs = _partition(
                    node, rows, extra.masks[left], work, extra
                )
            child.key, node.key = derive(node.key, LEFT_CHILD), derive(node.key, RIGHT_CHILD)
            child.end = node.start = node.start + n_left
            child.depth = node.depth = node.depth + 1
            child.link_from, node.link_from = -1, index
            top, n_moved = top + 1, n_moved + len(rows)
            continue

        if pure and statistics.has_classes:
            if node.mask:
                label = i64(extra.tile_targets[u64(lowest_bit(node.mask))])
            else:
                label = extra.amounts[node.depth & 1, node.start] >> RUN_CLASS_SHIFT
            nodes[u64(index), TEST], nodes[u64(index), LINK] = CLASS_LEAF, label
        else:
            _list_leaf_rows(node, rows, work, extra)
            nodes[u64(index), TEST], nodes[u64(index), LINK] = VALUE_LEAF, n_values
            n_values += 1
        leaf = buffer.leaves[u64(n_leaves)]
        leaf.start, leaf.end, leaf.depth, leaf.link_from = node.start, node.end, node.depth, index
        leaf.gpair_kind = NO_GPAIR
        leaf.copy_start = WHOLE_TABLE
        leaf.lower = -UNBOUNDED
        leaf.upper = UNBOUNDED
        top, n_leaves = top - 1, n_leaves + 1
    return n_leaves, n_values, n_moved
