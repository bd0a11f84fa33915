"""Predicting a few rows on the CPU: a row walks many trees in turn, so that their loads overlap."""

import numpy as np

from gpuensemble_kernels.common.compile import Array, i64, u64
from gpuensemble_kernels.common.nodes import CLASS_LEAF, LINK, TEST, feature_of, goes_left
from gpuensemble_kernels.common.records import Trees
from gpuensemble_kernels.common.walk import add_leaf
from gpuensemble_kernels.cpu.compile import kernel
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, black_box, stack_array

MOST_ROWS = 16
_TREES = 128  # at a time


@kernel
def add_predictions(
    codes: Array,
    category_slot: Array,
    node_start: Array,
    nodes: Array,
    value_start: Array,
    values: Array,
    ranks: Array,
    votes: Array,
    totals: Array,
) -> None:
    """Add the trees' leaves to totals, in tree order.

    It takes the arrays of `Table` and `Trees` one by one, since Numba is slow to type a record.
    """
    assume_no_overlap()
    trees, n_trees = Trees(node_start, nodes, value_start, values, ranks), len(node_start) - 1
    at, walking = stack_array(_TREES, np.int64), stack_array(_TREES, np.int64)
    for first in range(0, n_trees, _TREES):
        for row in range(len(totals)):
            n_here = n_walking = min(_TREES, n_trees - first)
            for place in range(n_here):
                at[place], walking[place] = node_start[first + place], place
            while n_walking:
                n_left = 0
                for i in range(u64(n_walking)):
                    slot = walking[i]
                    node = at[u64(slot)]
                    test, link = i64(nodes[u64(node), TEST]), i64(nodes[u64(node), LINK])
                    splits = (test - CLASS_LEAF) >> 63  # all ones, or zero at a leaf
                    feature = u64(feature_of(test) & splits)
                    code = codes[feature, u64(row)]
                    if ranks.shape[1] and category_slot[feature] >= 0:
                        code = ranks[u64(first + slot), u64(category_slot[feature]), code]
                    step = 1 + ((link - 1) & black_box(i64(goes_left(test, code)) - 1))
                    at[u64(slot)], walking[u64(n_left)] = node + (step & splits), slot
                    n_left -= splits
                n_walking = n_left
            for place in range(n_here):
                add_leaf(trees, votes, first + place, at[place], totals, row)
