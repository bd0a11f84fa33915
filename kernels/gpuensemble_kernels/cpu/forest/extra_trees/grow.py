"""Growing one tree depth first. A subtree of up to 64 rows moves no rows: its nodes are masks."""

from gpuensemble_kernels.common.arithmetic import from_bits
from gpuensemble_kernels.common.compile import Array, Record, i64, u64
from gpuensemble_kernels.common.gain import UNBOUNDED, cut_gain
from gpuensemble_kernels.common.keys import LEFT_CHILD, RIGHT_CHILD, derive, index_bits
from gpuensemble_kernels.common.nodes import CLASS_LEAF, LINK, TEST, VALUE_LEAF, may_split
from gpuensemble_kernels.common.records import Statistics, Table
from gpuensemble_kernels.cpu.compile import inlined, kernel
from gpuensemble_kernels.cpu.extra_trees.records import RUN_CLASS_SHIFT, RUN_END, Nursery
from gpuensemble_kernels.cpu.extra_trees.split import (
    NO_SCORE,
    count_marked,
    search_rows,
    search_tile,
)
from gpuensemble_kernels.cpu.intrinsics import (
    assume_no_overlap,
    count_bits,
    is_raised,
    lowest_bit,
    opaque,
    prefetch,
)
from gpuensemble_kernels.cpu.lanes import LANES
from gpuensemble_kernels.cpu.locality import compact_if_worthwhile, copy_rows, table_row
from gpuensemble_kernels.cpu.records import NO_LOAD, WHOLE_TABLE, Sapling, Workspace


@kernel
def plant(
    statistics: Statistics, trees: Array, counts: Array, work: Workspace, own: Nursery
) -> None:
    """List the rows of trees[0], by class if they have one, and put its root on the stack."""
    assume_no_overlap()
    tree, root, places, n_rows = trees[0], own.stack[0], work.totals, 0
    root.n_runs = 0
    if statistics.classifies:
        labels = statistics.labels[0]
        for label in range(statistics.n_channels):
            places[label] = 0
        for row in range(u64(len(counts))):
            places[u64(labels[row])] += counts[row]
        for label in range(statistics.n_channels):
            n_own, places[label] = places[label], n_rows
            n_rows += n_own
            own.amounts[0, root.n_runs] = n_rows | (label << RUN_CLASS_SHIFT)
            root.n_runs += n_own > 0
        for row in range(u64(len(counts))):
            if counts[row]:
                work.rows[0, u64(places[u64(labels[row])])] = row
                places[u64(labels[row])] += 1
    else:
        for row in range(u64(len(counts))):
            work.rows[0, n_rows], own.amounts[0, n_rows] = row, statistics.sums[tree.lane, 0, row]
            n_rows += counts[row]
    root.key, root.lanes, root.start, root.end, root.depth = tree.key, 0, 0, n_rows, 0
    root.link_from, root.copy_start, root.table_rows = -1, WHOLE_TABLE, len(counts)


@inlined
def _is_pure(
    statistics: Statistics, node: Record, rows: Array, work: Workspace, own: Nursery
) -> bool:
    lanes = node.lanes
    if statistics.classifies:
        return lanes & ~own.lane_amounts[u64(lowest_bit(lanes))] == 0 if lanes else node.n_runs == 1
    targets = statistics.targets[0]
    if lanes:
        first = own.lane_targets[u64(lowest_bit(lanes))]
        lanes &= lanes - 1
        while lanes and own.lane_targets[u64(lowest_bit(lanes))] == first:
            lanes &= lanes - 1
        return lanes == 0
    first, i = targets[table_row(work, node, rows[0])], 1
    while i < len(rows) and targets[table_row(work, node, rows[u64(i)])] == first:
        i += 1
    return i == len(rows)


@inlined
def _lowest_lanes(n: int) -> int:
    return i64(~u64(0) >> u64(LANES - n))


@inlined
def _fill_tile(
    table: Table, statistics: Statistics, node: Record, rows: Array, work: Workspace, own: Nursery
) -> None:
    amounts, start = own.amounts[node.depth & 1][node.start :], 0
    for lane in range(u64(len(rows))):
        own.lane_rows[lane] = row = opaque(table_row(work, node, rows[lane]))
        prefetch(work.by_rows, row * work.by_rows.shape[1])
        if node.n_runs == 0:
            own.lane_amounts[lane] = amounts[lane]
            own.lane_targets[lane] = statistics.targets[0, u64(row)]
    for run in range(node.n_runs):
        end, label = amounts[u64(run)] & RUN_END, amounts[u64(run)] >> RUN_CLASS_SHIFT
        for lane in range(u64(start), u64(end)):
            own.lane_amounts[lane], own.lane_targets[lane] = (
                _lowest_lanes(end - start) << start,
                label,
            )
        start = end
    copy_rows(table, work, own.lane_rows[: len(rows)], own.tile, 0)
    node.lanes = _lowest_lanes(len(rows))


@inlined
def _append(items: Array, first: int, bits: int, moved: Array, at: int) -> int:
    while bits:
        moved[u64(at)] = items[u64(first + lowest_bit(bits))]
        at, bits = at + 1, bits & (bits - 1)
    return at


@inlined
def _move(items: Array, mask: Array, n_left: int, moved: Array) -> None:
    """Both sides keep their order."""
    left, right = 0, n_left
    for first in range(0, len(items), LANES):
        bits, inside = mask[u64(first // LANES)], _lowest_lanes(min(len(items) - first, LANES))
        left = _append(items, first, bits, moved, left)
        right = _append(items, first, inside ^ bits, moved, right)


@inlined
def _partition(
    node: Record, rows: Array, mask: Array, work: Workspace, own: Nursery
) -> tuple[int, int, int]:
    """Returns the left child's rows, and both children's runs."""
    side, n_left = node.depth & 1, count_marked(mask, 0, len(rows))
    amounts, moved = own.amounts[side][node.start :], own.amounts[1 - side][node.start :]
    _move(rows, mask, n_left, work.rows[1 - side][node.start :])
    if node.n_runs == 0:
        _move(amounts[: len(rows)], mask, n_left, moved)
    start, left_end, left_runs, right_runs = 0, 0, 0, 0
    for run in range(node.n_runs):
        end, label = amounts[u64(run)] & RUN_END, amounts[u64(run)] & ~RUN_END
        n_own = count_marked(mask, start, end)
        left_end += n_own
        if n_own:
            moved[u64(left_runs)], left_runs = left_end | label, left_runs + 1
        if n_own < end - start:
            moved[u64(n_left + right_runs)], right_runs = (end - left_end) | label, right_runs + 1
        start = end
    return n_left, left_runs, right_runs


@inlined
def _list_leaf_rows(node: Record, rows: Array, work: Workspace, own: Nursery) -> None:
    """As rows of the whole table, since the tile and the copies will be gone."""
    lanes = node.lanes
    for i in range(u64(len(rows))):
        if node.lanes:
            rows[i], lanes = own.lane_rows[u64(lowest_bit(lanes))], lanes & (lanes - 1)
        else:
            rows[i] = table_row(work, node, rows[i])


@kernel
def grow_tree(
    table: Table,
    statistics: Statistics,
    trees: Array,
    counts: Array,
    work: Workspace,
    own: Nursery,
    sapling: Sapling,
    cancelled: Array,
) -> tuple[int, int, int]:
    """Grow the planted trees[0]. Returns its numbers of leaves, rows of values and rows moved."""
    assume_no_overlap()
    tree, nodes, feature_bits = trees[0], sapling.nodes, index_bits(len(table.n_bins))
    top, n_nodes, n_leaves, n_values, n_moved = 0, 0, 0, 0, 0
    while top >= 0 and not is_raised(cancelled):
        node, index, n_nodes = own.stack[u64(top)], n_nodes, n_nodes + 1
        if node.link_from >= 0:
            nodes[u64(node.link_from), LINK] = index - node.link_from
        rows = work.rows[node.depth & 1][node.start : node.end]
        pure = _is_pure(statistics, node, rows, work, own)
        score, test, left, gain = NO_SCORE, 0, 0, 0.0
        if not pure and may_split(tree, len(rows), node.depth):
            if len(rows) > LANES:
                compact_if_worthwhile(table, tree, work, node, rows)
                best = search_rows(table, tree, feature_bits, node, rows, work, own)
            else:
                if not node.lanes:
                    _fill_tile(table, statistics, node, rows, work, own)
                best = search_tile(table, tree, statistics.classifies, feature_bits, node, own)
            score, test, left = best
            gain = cut_gain(tree, 1, from_bits(score), len(rows), 0.0)

        if score != NO_SCORE and not gain < tree.min_gain:
            nodes[u64(index), TEST], sapling.gain[u64(index)] = test, gain
            own.stack[u64(top + 1)] = node
            child = own.stack[u64(top + 1)]  # the left one; the node itself becomes the right
            if node.lanes:
                n_left, child.lanes, node.lanes = count_bits(left), left, node.lanes ^ left
            else:
                n_left, child.n_runs, node.n_runs = _partition(
                    node, rows, own.masks[left], work, own
                )
            child.key, node.key = derive(node.key, LEFT_CHILD), derive(node.key, RIGHT_CHILD)
            child.end = node.start = node.start + n_left
            child.depth = node.depth = node.depth + 1
            child.link_from, node.link_from = -1, index
            top, n_moved = top + 1, n_moved + len(rows)
            continue

        if pure and statistics.classifies:
            if node.lanes:
                label = i64(own.lane_targets[u64(lowest_bit(node.lanes))])
            else:
                label = own.amounts[node.depth & 1, node.start] >> RUN_CLASS_SHIFT
            nodes[u64(index), TEST], nodes[u64(index), LINK] = CLASS_LEAF, label
        else:
            _list_leaf_rows(node, rows, work, own)
            nodes[u64(index), TEST], nodes[u64(index), LINK] = VALUE_LEAF, n_values
            n_values += 1
        leaf = sapling.leaves[u64(n_leaves)]
        leaf.start, leaf.end, leaf.depth, leaf.link_from = node.start, node.end, node.depth, index
        leaf.form, leaf.copy_start, leaf.lower, leaf.upper = (
            NO_LOAD,
            WHOLE_TABLE,
            -UNBOUNDED,
            UNBOUNDED,
        )
        top, n_leaves = top - 1, n_leaves + 1
    return n_leaves, n_values, n_moved
