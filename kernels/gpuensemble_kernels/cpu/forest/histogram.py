"""Building a forest node's histogram on the CPU, one feature at a time."""

from gpuensemble_kernels.common.compile import Array, Key, Record, i64, u8, u64
from gpuensemble_kernels.common.forest.rows import row_channel
from gpuensemble_kernels.common.gain import random_bin
from gpuensemble_kernels.common.records import MISSING, RowTargets, Table
from gpuensemble_kernels.cpu.compile import inlined
from gpuensemble_kernels.cpu.forest.locality import table_row
from gpuensemble_kernels.cpu.forest.records import FIRST_CHANNEL, LABEL, ROWS, WEIGHT, Workspace
from gpuensemble_kernels.cpu.intrinsics import black_box
from gpuensemble_kernels.cpu.vectors import code_range

_BLOCK = 8


@inlined
def gather_codes(column: Array, rows: Array, codes: Array) -> None:
    """Set codes[i] to column[rows[i]].

    Works in whole blocks, so that a small node's loop has no end to mispredict.
    """
    last = len(rows) - 1
    tail = u64(last & -_BLOCK)
    for first in range(u64(0), tail, u64(_BLOCK)):
        for k in range(u64(_BLOCK)):
            codes[first + k] = black_box(column[rows[first + k]])  # a vector gather would be slower
    for k in range(u64(_BLOCK)):
        codes[tail + k] = black_box(column[rows[min(tail + k, u64(last))]])


@inlined
def keep_only_drawn_split(table: Table, key: Key, feature: int, codes: Array, n_rows: int) -> None:
    """Move every value to the bin on its side of the drawn edge, so that no other split is left."""
    lowest, past_highest, _ = code_range(codes, n_rows)
    if lowest < past_highest - 1:
        last_left = u8(random_bin(table, key, feature, lowest, past_highest - 1))
        for i in range(u64(n_rows)):
            is_missing = u8(-i64(codes[i] == MISSING))
            codes[i] = u8(last_left + u8(codes[i] > last_left)) | is_missing


@inlined
def sum_channels(
    statistics: RowTargets,
    tree: Record,
    counts: Array,
    node: Record,
    count_bits: int,
    rows: Array,
    gpairs: Array,
    work: Workspace,
) -> int:
    """Fill `work.totals`, and list in `work.channels` those that matter. Returns how many."""
    totals = work.totals
    for column in range(len(totals)):
        totals[column] = 0
    total_weight = 0
    for i in range(u64(len(rows))):
        weight = gpairs[i, 0] >> count_bits
        total_weight += weight
        if node.gpair_kind == LABEL:
            totals[u64(FIRST_CHANNEL + gpairs[i, 1])] += weight
        else:
            row = table_row(work, node, rows[i])
            for output in range(statistics.n_outputs):
                channel, amount = row_channel(statistics, tree, output, row, counts[row], weight)
                totals[FIRST_CHANNEL + channel] += amount
    totals[WEIGHT], totals[ROWS] = total_weight, len(rows)
    n_present = 0
    for column in range(FIRST_CHANNEL, len(totals)):
        if totals[column] or not statistics.has_classes:
            work.channels[n_present] = column
            n_present += 1
    return n_present


@inlined
def fill_histogram(
    statistics: RowTargets,
    tree: Record,
    counts: Array,
    node: Record,
    count_bits: int,
    rows: Array,
    gpairs: Array,
    work: Workspace,
) -> None:
    """Add the rows to `work.histogram` by `work.codes`. Rows with a label leave WEIGHT out."""
    histogram, occupied, codes = work.histogram, work.occupied, work.codes
    if node.gpair_kind == LABEL:
        for i in range(u64(len(rows))):
            code = codes[i]
            histogram[code, u64(FIRST_CHANNEL + gpairs[i, 1])] += gpairs[i, 0] >> count_bits
            occupied[code] = 1
    else:
        for i in range(u64(len(rows))):
            weight, row = gpairs[i, 0] >> count_bits, table_row(work, node, rows[i])
            code = codes[i]
            histogram[code, WEIGHT] += weight
            occupied[code] = 1
            for output in range(statistics.n_outputs):
                channel, amount = row_channel(statistics, tree, output, row, counts[row], weight)
                histogram[code, FIRST_CHANNEL + channel] += amount
    if tree.min_leaf_rows > 1:
        for i in range(u64(len(rows))):
            histogram[codes[i], ROWS] += 1
