"""Choosing a node's cut from drawn ones, with the same result as the general search."""

from gpuensemble_kernels.common.arithmetic import choose, float_bits
from gpuensemble_kernels.common.compile import Array, Record, f64, i64, u64
from gpuensemble_kernels.common.gain import (
    cut_score,
    random_place,
    sides_allowed,
    squared_contrast,
)
from gpuensemble_kernels.common.keys import FEATURE_ORDER, derive, permuted
from gpuensemble_kernels.common.nodes import MISSING_LEFT_SHIFT, pack_test
from gpuensemble_kernels.common.records import LAST_BIN, MISSING, SQUARED, Table
from gpuensemble_kernels.cpu.compile import inlined
from gpuensemble_kernels.cpu.extra_trees.records import RUN_END, Nursery
from gpuensemble_kernels.cpu.histogram import gather_codes
from gpuensemble_kernels.cpu.intrinsics import count_bits, lowest_bit
from gpuensemble_kernels.cpu.lanes import LANES, lanes_at_most, range_of_lanes, sum_of_lanes
from gpuensemble_kernels.cpu.locality import column_of
from gpuensemble_kernels.cpu.records import Workspace
from gpuensemble_kernels.cpu.vectors import EDGE_BLOCK, code_range, count_below

#: The score's bits, which order as scores do; the test; and the left lanes, or a row of `masks`.
Choice = tuple[int, int, int]
NO_SCORE = -1


@inlined
def _try_cut(
    tree: Record, n_rows: int, n_left: int, terms: float, own: tuple[int, bool, int], best: Choice
) -> Choice:
    """`own` is the cut's test, whether the node has missing values, and its left side."""
    (test, has_missing, left), n_right = own, n_rows - n_left
    score = float_bits(cut_score(SQUARED, terms, n_left, n_right))
    better = (score > best[0]) & sides_allowed(tree, n_left, n_right, n_left, n_right)
    test |= i64((n_left > n_right) & (not has_missing)) << MISSING_LEFT_SHIFT
    return (
        choose(better, score, best[0]),
        choose(better, test, best[1]),
        choose(better, left, best[2]),
    )


@inlined
def _cuts_of(
    table: Table, node: Record, feature: int, lowest: int, highest: int, own: Nursery
) -> tuple[int, int]:
    """`random_bin`, by two vector comparisons; and which of `_cut`'s choices is the first."""
    if lowest >= highest:
        return 0, 2
    above = f64(random_place(table, node.key, feature, lowest, highest) + 1)
    start = table.edge_start[u64(feature)]
    block = i64(u64(start) // u64(EDGE_BLOCK))
    first = EDGE_BLOCK * (block + count_below(own.block_places, block + 1, above))
    return first + count_below(own.places, first, above) - 1 - start, 0


@inlined
def _cut(feature: int, drawn: int, choice: int) -> tuple[int, int, int]:
    """The test, and the shift and last code for `lanes_at_most`.

    The choices are the drawn cut, the same with missing values left, and those split off alone.
    """
    last, shift = LAST_BIN if choice == 2 else drawn, choice & 1
    return pack_test(feature, last, shift == 1), shift, last + shift


@inlined
def _lane_terms(classifies: bool, amounts: Array, lanes: int, left: int, total: int) -> float:
    n_left, n_right = count_bits(left), count_bits(lanes ^ left)
    if not classifies:
        left_sum = sum_of_lanes(amounts, 0, left)
        return squared_contrast(left_sum, total - left_sum, n_left, n_right)
    terms = 0.0
    while lanes:
        own = lanes & amounts[u64(lowest_bit(lanes))]
        terms += squared_contrast(count_bits(own & left), count_bits(own & ~left), n_left, n_right)
        lanes ^= own
    return terms


@inlined
def search_tile(
    table: Table, tree: Record, classifies: bool, feature_bits: int, node: Record, own: Nursery
) -> Choice:
    """A group's features are first sifted with no branch, since many may be constant."""
    n_features, n_rows, lanes = len(table.n_bins), i64(node.end - node.start), node.lanes
    best, order, first = (i64(NO_SCORE), i64(0), i64(0)), derive(node.key, FEATURE_ORDER), 0
    total = 0 if classifies else sum_of_lanes(own.lane_amounts, 0, lanes)
    group = 1 if n_rows == 2 else i64(tree.max_features)  # all cuts of two rows tie
    while first < n_features and best[0] == NO_SCORE:
        n_candidates = 0
        for position in range(first, min(first + group, n_features)):
            feature = permuted(order, position, n_features, feature_bits)
            lowest, past_highest = range_of_lanes(own.tile, feature * LANES, lanes)
            missing = i64(lanes_at_most(own.tile, feature * LANES, 1, 0) & lanes != 0)
            found = own.candidates[u64(n_candidates)]
            found[0], found[1], found[2], found[3] = feature, lowest, past_highest - 1, missing
            n_candidates += i64(lowest + 1 < past_highest + missing)
        for candidate in range(n_candidates):
            found = own.candidates[u64(candidate)]
            feature, has_missing = found[0], found[3] != 0
            drawn, first_choice = _cuts_of(table, node, feature, found[1], found[2], own)
            for choice in range(first_choice, 3 if has_missing else 1):
                test, shift, last = _cut(feature, drawn, choice)
                left = lanes_at_most(own.tile, feature * LANES, shift, last) & lanes
                terms = _lane_terms(classifies, own.lane_amounts, lanes, left, total)
                best = _try_cut(
                    tree, n_rows, count_bits(left), terms, (test, has_missing, left), best
                )
        first += group
    return best


@inlined
def _mark_left(codes: Array, n_rows: int, shift: int, last: int, mask: Array) -> int:
    n_left, n_words = 0, n_rows // LANES
    for word in range(n_words + 1):
        inside = -1 if word < n_words else (1 << n_rows % LANES) - 1
        mask[u64(word)] = left = lanes_at_most(codes, word * LANES, shift, last) & inside
        n_left += count_bits(left)
    return n_left


@inlined
def count_marked(mask: Array, start: int, end: int) -> int:
    """The bits that are set at positions [start, end)."""
    first, last = u64(start) >> u64(6), u64(end) >> u64(6)
    count = count_bits(mask[last] & ((1 << (end & 63)) - 1))
    for word in range(first, last):
        count += count_bits(mask[word])
    return count - count_bits(mask[first] & ((1 << (start & 63)) - 1))


@inlined
def _row_terms(node: Record, amounts: Array, mask: Array, n_left: int, total: int) -> float:
    n_rows, terms, start = i64(node.end - node.start), 0.0, 0
    if node.n_runs == 0:
        left = 0
        for word in range(n_rows // LANES + 1):
            left += sum_of_lanes(amounts, word * LANES, mask[u64(word)])
        return squared_contrast(left, total - left, n_left, n_rows - n_left)
    for run in range(node.n_runs):
        end = amounts[u64(run)] & RUN_END
        left = count_marked(mask, start, end)
        terms += squared_contrast(left, end - start - left, n_left, n_rows - n_left)
        start = end
    return terms


@inlined
def search_rows(
    table: Table,
    tree: Record,
    feature_bits: int,
    node: Record,
    rows: Array,
    work: Workspace,
    own: Nursery,
) -> Choice:
    amounts, n_features, total = own.amounts[node.depth & 1][node.start :], len(table.n_bins), 0
    for i in range(u64(0 if node.n_runs else len(rows))):
        total += amounts[i]
    best, order, group_end = (i64(NO_SCORE), i64(0), i64(0)), derive(node.key, FEATURE_ORDER), 0
    for position in range(n_features):
        if position == group_end:
            if best[0] != NO_SCORE:
                break
            group_end += tree.max_features
        feature = permuted(order, position, n_features, feature_bits)
        gather_codes(column_of(table, work, node, feature), rows, work.codes)
        lowest, past_highest, top = code_range(work.codes, len(rows))
        drawn, first_choice = _cuts_of(table, node, feature, lowest, past_highest - 1, own)
        for choice in range(first_choice, 3 if top == MISSING else 1):
            (test, shift, last), spare = _cut(feature, drawn, choice), 1 - best[2]
            n_left = _mark_left(work.codes, len(rows), shift, last, own.masks[spare])
            terms = _row_terms(node, amounts, own.masks[spare], n_left, total)
            best = _try_cut(tree, len(rows), n_left, terms, (test, top == MISSING, spare), best)
    return best
