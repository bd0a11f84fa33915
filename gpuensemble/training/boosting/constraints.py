"""Limits on the columns of a boosted tree, in the form that the kernels read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuensemble_kernels.common.boosting.constraints import GROUPS_PER_WORD


class ColumnLimits(NamedTuple):
    """`interaction_cst` and `max_features_per_tree`. Fields are those of a tree's record."""

    table: np.ndarray  # int32 [feature, 1 + word]: its column, and the bits of its groups
    max_path_columns: int
    n_columns: int
    n_drawn_columns: int


def group_words(groups: Sequence[Sequence[int]], n_columns: int) -> np.ndarray:
    """int32 [column, word]: a bit for each group that holds the column."""
    words = np.zeros((n_columns, -(-len(groups) // GROUPS_PER_WORD)), np.int32)
    for number, group in enumerate(groups):
        words[list(group), number // GROUPS_PER_WORD] |= 1 << number % GROUPS_PER_WORD
    return words


def with_limits(
    trees: np.ndarray, subspaces: np.ndarray, by_lane: Sequence[ColumnLimits | None]
) -> np.ndarray:
    """`subspaces` with the lanes' tables appended, to which their trees' records now point."""
    parts = [subspaces]
    for records, limits in zip(trees.reshape(len(by_lane), -1), by_lane, strict=True):
        if limits is not None:
            records["constraints"] = sum(map(len, parts))
            records["group_words"] = limits.table.shape[1] - 1
            for name in ColumnLimits._fields[1:]:
                records[name] = getattr(limits, name)
            parts.append(limits.table.ravel())
    return np.concatenate(parts, dtype=np.int32)
