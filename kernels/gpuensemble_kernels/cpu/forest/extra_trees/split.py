"""Choosing a node's split from drawn ones, with the same result as the general search."""

from gpuensemble_kernels.common.arithmetic import choose, float_bits
from gpuensemble_kernels.common.compile import Array, Record, f64, i64, u64
from gpuensemble_kernels.common.gain import (
    random_place,
    sides_allowed,
    split_score,
    squared_contrast,
)
from gpuensemble_kernels.common.keys import FEATURE_ORDER, derive, permuted
from gpuensemble_kernels.common.nodes import MISSING_LEFT_SHIFT, pack_test
from gpuensemble_kernels.common.records import LAST_BIN, MISSING, SQUARED, Table
from gpuensemble_kernels.cpu.compile import inlined
from gpuensemble_kernels.cpu.forest.extra_trees.records import RUN_END, ExtraWorkspace
from gpuensemble_kernels.cpu.forest.histogram import gather_codes
from gpuensemble_kernels.cpu.forest.locality import column_of
from gpuensemble_kernels.cpu.forest.records import Workspace
from gpuensemble_kernels.cpu.intrinsics import count_bits, lowest_bit
from gpuensemble_kernels.cpu.masks import MASK_BITS, mask_at_most, masked_range, masked_sum
from gpuensemble_kernels.cpu.vectors import EDGE_BLOCK, code_range, count_below

#: The score's bits, which order as scores do; the test; and the left mask, or a row of `masks`.
Choice = tuple[int, int, int]
_SCORE, _TEST, _LEFT = range(3)
Candidate = tuple[int, bool, int]  # its test, whether the node has missing values, its left side
NO_SCORE = -1


@inlined
def _try_split(
    tree: Record, n_rows: int, n_left: int, terms: float, candidate: Candidate, best: Choice
) -> Choice:
    """The better of `best` and the candidate."""
    (test, has_missing, left), n_right = candidate, n_rows - n_left
    score = float_bits(split_score(SQUARED, terms, n_left, n_right))
    better = (score > best[_SCORE]) & sides_allowed(tree, n_left, n_right, n_left, n_right)
    test |= i64((n_left > n_right) & (not has_missing)) << MISSING_LEFT_SHIFT
    return (
        choose(better, score, best[_SCORE]),
        choose(better, test, best[_TEST]),
        choose(better, left, best[_LEFT]),
    )


@inlined
def _splits_of(
    table: Table, node: Record, feature: int, lowest: int, highest: int, extra: ExtraWorkspace
) -> tuple[int, int]:
    """The drawn threshold bin, as `random_bin` gives it; and `_split`'s first choice to try."""
    if lowest >= highest:
        return 0, 2
    above = f64(random_place(table, node.key, feature, lowest, highest) + 1)
    start = table.edge_start[u64(feature)]
    block = i64(u64(start) // u64(EDGE_BLOCK))
    first = EDGE_BLOCK * (block + count_below(extra.block_places, block + 1, above))
    return first + count_below(extra.places, first, above) - 1 - start, 0


@inlined
def _split(feature: int, drawn: int, choice: int) -> tuple[int, int, int]:
    """The test, and the shift and last code for `mask_at_most`.

    The choices are the drawn split, the same with missing values left, and those split off alone.
    """
    last, shift = LAST_BIN if choice == 2 else drawn, choice & 1
    return pack_test(feature, last, shift == 1), shift, last + shift


@inlined
def _tile_terms(has_classes: bool, amounts: Array, mask: int, left: int, total: int) -> float:
    n_left, n_right = count_bits(left), count_bits(mask ^ left)
    if not has_classes:
        left_sum = masked_sum(amounts, 0, left)
        return squared_contrast(left_sum, total - left_sum, n_left, n_right)
    terms = 0.0
    while mask:
        of_class = mask & amounts[u64(lowest_bit(mask))]
        terms += squared_contrast(
            count_bits(of_class & left), count_bits(of_class & ~left), n_left, n_right
        )
        mask ^= of_class
    return terms


@inlined
def search_tile(
    table: Table,
    tree: Record,
    has_classes: bool,
    feature_bits: int,
    node: Record,
    extra: ExtraWorkspace,
) -> Choice:
    """The best drawn split of a node whose rows are in the tile.

    Constant features, which may be many, are first dropped from a group with no branch.
    """
    n_features, n_rows, mask = len(table.n_bins), i64(node.end - node.start), node.mask
    best, order, first = (i64(NO_SCORE), i64(0), i64(0)), derive(node.key, FEATURE_ORDER), 0
    total = 0 if has_classes else masked_sum(extra.tile_amounts, 0, mask)
    group = 1 if n_rows == 2 else i64(tree.max_features)  # all splits of two rows tie
    while first < n_features and best[_SCORE] == NO_SCORE:
        n_candidates = 0
        for position in range(first, min(first + group, n_features)):
            feature = permuted(order, position, n_features, feature_bits)
            lowest, past_highest = masked_range(extra.tile, feature * MASK_BITS, mask)
            missing = i64(mask_at_most(extra.tile, feature * MASK_BITS, 1, 0) & mask != 0)
            found = extra.candidates[u64(n_candidates)]
            found[0], found[1], found[2], found[3] = feature, lowest, past_highest - 1, missing
            n_candidates += i64(lowest + 1 < past_highest + missing)
        for candidate in range(n_candidates):
            found = extra.candidates[u64(candidate)]
            feature, has_missing = found[0], found[3] != 0
            drawn, first_choice = _splits_of(table, node, feature, found[1], found[2], extra)
            for choice in range(first_choice, 3 if has_missing else 1):
                test, shift, last = _split(feature, drawn, choice)
                left = mask_at_most(extra.tile, feature * MASK_BITS, shift, last) & mask
                terms = _tile_terms(has_classes, extra.tile_amounts, mask, left, total)
                best = _try_split(
                    tree, n_rows, count_bits(left), terms, (test, has_missing, left), best
                )
        first += group
    return best


@inlined
def _mark_left(codes: Array, n_rows: int, shift: int, last: int, mask: Array) -> int:
    n_left, n_words = 0, n_rows // MASK_BITS
    for word in range(n_words + 1):
        inside = -1 if word < n_words else (1 << n_rows % MASK_BITS) - 1
        mask[u64(word)] = left = mask_at_most(codes, word * MASK_BITS, shift, last) & inside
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
        for word in range(n_rows // MASK_BITS + 1):
            left += masked_sum(amounts, word * MASK_BITS, mask[u64(word)])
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
    extra: ExtraWorkspace,
) -> Choice:
    """The best drawn split of a node with too many rows for the tile."""
    amounts, n_features, total = extra.amounts[node.depth & 1][node.start :], len(table.n_bins), 0
    for i in range(u64(0 if node.n_runs else len(rows))):
        total += amounts[i]
    best, order, group_end = (i64(NO_SCORE), i64(0), i64(0)), derive(node.key, FEATURE_ORDER), 0
    for position in range(n_features):
        if position == group_end:
            if best[_SCORE] != NO_SCORE:
                break
            group_end += tree.max_features
        feature = permuted(order, position, n_features, feature_bits)
        gather_codes(column_of(table, work, node, feature), rows, work.codes)
        lowest, past_highest, top = code_range(work.codes, len(rows))
        drawn, first_choice = _splits_of(table, node, feature, lowest, past_highest - 1, extra)
        for choice in range(first_choice, 3 if top == MISSING else 1):
            (test, shift, last), spare = _split(feature, drawn, choice), 1 - best[_LEFT]
            n_left = _mark_left(work.codes, len(rows), shift, last, extra.masks[spare])
            terms = _row_terms(node, amounts, extra.masks[spare], n_left, total)
            best = _try_split(tree, len(rows), n_left, terms, (test, top == MISSING, spare), best)
    return best
