"""What the CPU's kernels for sparse tables share: binning, reading a column, and ranking splits."""

from gpuensemble_kernels.common.arithmetic import choose
from gpuensemble_kernels.common.binning import find_quantile_gaps, first_above
from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.layouts import stored_difference
from gpuensemble_kernels.common.records import MISSING, SparseCodes, SparseColumns
from gpuensemble_kernels.cpu.compile import inlined, kernel

NO_TURN = 2**30
_ENTRIES_PER_LOOKUP = 16  # a search in a row costs about as much as reading so many of a column


@kernel
def encode_entries(
    values: Array,
    features: Array,
    edge_start: Array,
    edges: Array,
    zero_codes: Array,
    differences: Array,
) -> None:
    """Fill `differences` for stored values, each of the given feature."""
    for entry in range(u64(len(values))):
        feature, value = u64(features[entry]), values[entry]
        first = edge_start[feature]
        below, span = first - 1, edge_start[feature + u64(1)] - first + 1
        while span > 1:
            half = span >> 1
            below, span = choose(edges[u64(below + half)] < value, below + half, below), span - half
        code = below + 1 - first if value == value else MISSING
        differences[entry] = code ^ zero_codes[feature]


@kernel
def sparse_quantile_gaps(
    values: Array, starts: Array, sample: Array, budgets: Array, gaps: Array, n_gaps: Array
) -> None:
    """`quantile_gaps` for columns of which only the sorted values other than zero are given.

    They are put at the two ends of `sample`, which is all zero before and after.
    """
    for column in range(len(budgets)):
        first, end = starts[column], starts[column + 1]
        positive = first_above(values, first, end, 0.0, False)
        for is_kept in (True, False):
            for entry in range(first, end):
                place = entry - first if entry < positive else len(sample) - (end - entry)
                sample[place] = values[entry] if is_kept else 0.0
            if is_kept:
                n_gaps[column] = find_quantile_gaps(sample, budgets[column], gaps[column])


@inlined
def expand_column(
    codes: SparseCodes, columns: SparseColumns, feature: int, rows: Array, column: Array
) -> None:
    """Set column[row] to the feature's code, at least for these rows."""
    first, end, zero = columns.start[feature], columns.start[feature + 1], codes.zero_codes[feature]
    if end - first > _ENTRIES_PER_LOOKUP * len(rows):
        for row in rows:
            column[row] = zero ^ stored_difference(codes, feature, row)
        return
    for row in rows:
        column[row] = zero
    for entry in range(u64(first), u64(end)):
        column[u64(columns.rows[entry])] = zero ^ columns.differences[entry]


@inlined
def group_end(turn: int, max_features: int) -> int:
    """The first turn after the group of this one. A turn is a place in a node's feature order."""
    return (turn // i64(max_features) + 1) * max_features


@inlined
def is_better(score: float, turn: int, best: float, best_turn: int, max_features: int) -> bool:
    """Whether a valid split beats the best, when features are not tried in their drawn order.

    An earlier group wins, then a higher score, then an earlier turn.
    """
    end, best_end = group_end(turn, max_features), group_end(best_turn, max_features)
    if end != best_end:
        return end < best_end
    return score > best or (score == best and turn < best_turn)
