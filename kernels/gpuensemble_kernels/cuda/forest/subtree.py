"""Growing a forest's subtrees of at most 32 rows on a GPU: a warp each, with no histogram.

A thread owns a row, and holds its node as a mask of threads. All the nodes of a level are searched
at once, each thread scoring the split just above its code.
"""

from typing import NamedTuple

import numpy as np

from gpuensemble_kernels.common.compile import Array, Key, Record, i32, i64
from gpuensemble_kernels.common.forest.rows import row_channel, row_weight, same_target
from gpuensemble_kernels.common.gain import (
    NO_SPLIT,
    UNBOUNDED,
    middle_bin,
    random_bin,
    sides_allowed,
    split_gain,
    split_score,
    squared_contrast,
)
from gpuensemble_kernels.common.keys import (
    FEATURE_ORDER,
    LEFT_CHILD,
    RIGHT_CHILD,
    derive,
    drawn_feature,
)
from gpuensemble_kernels.common.nodes import VALUE_LEAF, feature_of, may_split, pack_test
from gpuensemble_kernels.common.records import LAST_BIN, MISSING, SQUARED, RowTargets, Table
from gpuensemble_kernels.common.walk import code_seen_by
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.forest.records import NODES, Frontier, count_of, level_offset, row_of
from gpuensemble_kernels.cuda.toolchain import MAX_THREADS, cuda, device, kernel
from gpuensemble_kernels.cuda.warp import WARP

_MAX_WARPS = MAX_THREADS // WARP

#: The threads whose weight has bit 0, bit 1, bit 2, and any higher bit.
Planes = tuple[int, int, int, int]


class _Node(NamedTuple):
    """A thread's view of the node that its row is in."""

    members: int  # the mask of its threads
    key: Key  # of its random draws
    weight: int  # of its rows
    total: int  # their target sum
    pairs: Array  # [thread, 2]: a weight; and a target sum, or the mask of the row's class
    planes: Planes  # the warp's weights, bit by bit


class _Choice(NamedTuple):
    """A candidate split."""

    score: float  # NO_SPLIT if there is none
    order: int  # breaks ties: the feature's position, then the bin, then the missing side
    test: int  # its bin is the last occupied one on the left, unless the split was drawn
    left: int  # the threads that go left


@device
def _sum_over(mask: int, pairs: Array, word: int) -> int:
    total = 0
    while mask:
        total += pairs[warp.lowest_bit(mask), word]
        mask &= mask - 1
    return total


@device
def _weight_of(mask: int, pairs: Array, planes: Planes) -> int:
    """The weight of the rows in a mask.

    Small weights, such as a bootstrap's counts, are added a bit at a time with no loop.
    """
    ones, twos, fours, heavy = planes
    weight = warp.count_bits(mask & ones) + 2 * warp.count_bits(mask & twos)
    return weight + 4 * warp.count_bits(mask & fours) + _sum_over(mask & heavy, pairs, 0)


@device
def _planes_of(weight: int) -> Planes:
    small = weight if weight < 8 else 0
    return (
        warp.ballot(small & 1 != 0),
        warp.ballot(small & 2 != 0),
        warp.ballot(small >= 4),
        warp.ballot(weight >= 8),
    )


@device
def _class_terms(node: _Node, left: int, left_weight: int, right_weight: int) -> float:
    """The sum of a split's terms over classes.

    More than two classes must be added in ascending order, so their threads are sorted.
    """
    terms, mask = 0.0, node.members
    while mask:
        of_class = mask & node.pairs[warp.lowest_bit(mask), 1]
        left_sum = _weight_of(of_class & left, node.pairs, node.planes)
        right_sum = _weight_of(of_class & ~left, node.pairs, node.planes)
        terms += squared_contrast(left_sum, right_sum, left_weight, right_weight)
        mask ^= of_class
    return terms


@device
def _score(statistics: RowTargets, tree: Record, node: _Node, left: int) -> tuple[float, bool]:
    """A split's score, and whether its left side is the heavier."""
    left_weight = _weight_of(left, node.pairs, node.planes)
    right_weight = node.weight - left_weight
    n_left, n_right = warp.count_bits(left), warp.count_bits(node.members & ~left)
    if not sides_allowed(tree, left_weight, right_weight, n_left, n_right):
        return NO_SPLIT, False
    if statistics.has_classes:
        terms = _class_terms(node, left, left_weight, right_weight)
    else:
        left_sum = _sum_over(left, node.pairs, 1)
        terms = squared_contrast(left_sum, node.total - left_sum, left_weight, right_weight)
    return split_score(SQUARED, terms, left_weight, right_weight), left_weight > right_weight


@device
def _compare_codes(code: int, mask: int) -> tuple[int, int]:
    """Which threads of `mask` hold a lower code than this one, and which the same."""
    lower = 0
    for bit in range(7, -1, -1):
        code_bit = -((code >> bit) & 1)
        agree = ~(i64(warp.ballot(code_bit != 0)) ^ code_bit)
        lower |= mask & ~agree & code_bit
        mask &= agree
    return lower, mask


@device
def _try_feature(
    table: Table,
    statistics: RowTargets,
    tree: Record,
    node: _Node,
    position: int,
    feature: int,
    code: int,
    searching: bool,
    best: _Choice,
) -> _Choice:
    """The better of `best` and this thread's splits. One with a missing value splits those off."""
    missing = warp.ballot(code == MISSING) & node.members
    present = node.members & ~missing
    lower, equal = _compare_codes(code, present)
    left, last_left = lower | equal, code
    if tree.random_splits:
        lowest = warp.shuffle(
            i32(code), warp.lowest_bit(warp.ballot(lower == 0) & present) & (WARP - 1)
        )
        highest = warp.shuffle(
            i32(code), warp.lowest_bit(warp.ballot(left == present) & present) & (WARP - 1)
        )
        last_left = LAST_BIN
        if present and lowest < highest:
            last_left = random_bin(table, node.key, feature, lowest, highest)
        left = warp.ballot(code <= last_left) & present
    if code == MISSING:
        left, last_left = present, LAST_BIN
    if searching and (left != present or code == MISSING):
        for with_missing in range(1 + i64(missing != 0)):
            mask = left | missing if with_missing else left
            score, left_is_heavier = _score(statistics, tree, node, mask)
            if score > best.score:
                missing_left = with_missing == 1 if missing else left_is_heavier
                order = (position << 9) | (last_left << 1) | with_missing
                best = _Choice(score, order, pack_test(feature, last_left, missing_left), mask)
    return best


@device
def _best_of_node(members: int, best: _Choice) -> _Choice:
    """The best split that any thread of the node found.

    Each thread visits its node's members in turn, until the largest node is through.
    """
    winner, score, order, mask = warp.thread(), best.score, best.order, members
    while warp.ballot(mask != 0):
        thread = warp.lowest_bit(mask) if mask else warp.thread()
        mask &= mask - 1
        other_score = warp.shuffle(best.score, thread)
        other_order = warp.shuffle(best.order, thread)
        if other_score > score or (other_score == score and other_order < order):
            winner, score, order = thread, other_score, other_order
    return _Choice(score, order, warp.shuffle(best.test, winner), warp.shuffle(best.left, winner))


@device
def _search(
    table: Table, statistics: RowTargets, tree: Record, ranks: Array, node: _Node, row: int
) -> _Choice:
    """The node's split. A node with no members is not searched."""
    best, searching = _Choice(NO_SPLIT, 0, 0, 0), node.members != 0
    order, first, n_features = derive(node.key, FEATURE_ORDER), 0, i64(tree.n_features)
    while first < n_features and warp.ballot(searching):
        for position in range(first, min(first + tree.max_features, n_features)):
            feature = drawn_feature(tree, statistics.subspaces, order, position)
            code = code_seen_by(table, ranks, feature, row)
            best = _try_feature(
                table, statistics, tree, node, position, feature, code, searching, best
            )
        searching = warp.ballot(best.score != NO_SPLIT) & node.members == 0 and searching
        first += tree.max_features
    best = _best_of_node(node.members, best)
    if tree.random_splits:
        return best
    code, below = code_seen_by(table, ranks, feature_of(best.test), row), best.test & MISSING
    right = node.members & ~best.left
    lower, _ = _compare_codes(code, right)
    above = warp.shuffle(i32(code), warp.lowest_bit(warp.ballot(lower == 0) & right) & (WARP - 1))
    last_left = below if above == MISSING else middle_bin(below, above)
    return _Choice(best.score, best.order, best.test - below + last_left, best.left)


@device
def _sorted_by_class(statistics: RowTargets, entry: int, n_rows: int, pairs: Array) -> int:
    """The entry that this thread holds once the first `n_rows` threads are sorted by class."""
    label, thread, place = statistics.labels[0, row_of(entry)], warp.thread(), 0
    for other in range(n_rows):
        other_label = warp.shuffle(label, other)
        place += i64(other_label < label or (other_label == label and other < thread))
    pairs[place if thread < n_rows else thread, 0] = entry
    warp.sync()
    return pairs[thread, 0]


@device
def _classmates(label: int, n_rows: int) -> int:
    mask = 0
    for other in range(n_rows):
        mask |= i64(warp.shuffle(i32(label), other) == label) << other
    return mask


@kernel
def finish_subtrees(
    table: Table, statistics: RowTargets, trees: Array, frontier: Frontier, n_small: int
) -> None:
    """Grow each small node to the end, and leave its leaves' entries in their depths' buffers.

    A warp owns a small node.
    """
    pairs = cuda.shared.array((_MAX_WARPS, WARP, 2), np.int64)[warp.index()]
    task, thread = i64(cuda.grid(1)) >> 5, warp.thread()
    if task >= n_small:
        return
    index = i64(frontier.small[task])
    root = frontier.nodes[index]
    tree_index, n_rows = i64(root.tree), i64(root.end - root.start)
    tree, ranks = trees[tree_index], frontier.ranks[tree_index]
    key, start, depth, left_turns = root.key, i64(root.start), i64(root.depth), i64(root.left_turns)
    entry = frontier.entries[level_offset(frontier, depth) + start + min(thread, n_rows - 1)]
    if statistics.n_channels > 2:
        entry = _sorted_by_class(statistics, entry, n_rows, pairs)
    row, count = row_of(entry), count_of(entry)
    weight = row_weight(statistics, tree, row, count)
    channel, amount = row_channel(statistics, tree, 0, row, count, weight)
    if statistics.has_classes:
        amount = _classmates(channel, n_rows)
    pairs[thread, 0], pairs[thread, 1] = weight, amount
    planes = _planes_of(weight)
    warp.sync()

    members = (1 << n_rows) - 1 if thread < n_rows else 0
    while warp.ballot(members != 0):
        leader = warp.lowest_bit(members) if members else thread
        mixed = warp.ballot(not same_target(statistics, row, warp.shuffle(row, leader))) & members
        searched = members if mixed and may_split(tree, warp.count_bits(members), depth) else 0
        node_weight = _weight_of(searched, pairs, planes)
        node_total = 0 if statistics.has_classes else _sum_over(searched, pairs, 1)
        node = _Node(searched, key, node_weight, node_total, pairs, planes)
        split, gain = _search(table, statistics, tree, ranks, node, row), 0.0
        is_split = split.score != NO_SPLIT
        if is_split:
            gain = split_gain(tree, 1, split.score, node_weight, 0.0)
            is_split = not gain < tree.min_gain

        leaders, first_child = warp.ballot(is_split and thread == leader), i32(0)
        if thread == 0 and leaders:
            first_child = cuda.atomic.add(
                frontier.counters, NODES, i32(2 * warp.count_bits(leaders))
            )
        first_child = warp.shuffle(first_child, 0) + 2 * warp.count_bits(
            leaders & ((1 << leader) - 1)
        )
        if not is_split:
            if members:
                position = start + warp.count_earlier(members)
                frontier.entries[level_offset(frontier, depth) + position] = entry
            members = 0
            continue
        middle, is_left = start + warp.count_bits(split.left), (split.left >> thread) & 1 == 1
        if thread == leader:
            parent = frontier.nodes[index]
            parent.test, parent.gain, parent.right_start = split.test, gain, middle
        members = split.left if is_left else members & ~split.left
        index = first_child + i64(is_left)
        key = derive(key, LEFT_CHILD if is_left else RIGHT_CHILD)
        start = start if is_left else middle
        depth, left_turns = depth + 1, left_turns + i64(is_left)
        if thread == warp.lowest_bit(members):
            child = frontier.nodes[index]
            child.tree, child.start, child.end = tree_index, start, start + warp.count_bits(members)
            child.depth, child.left_turns, child.test = depth, left_turns, VALUE_LEAF
            child.lower, child.upper = -UNBOUNDED, UNBOUNDED
