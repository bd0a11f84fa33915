"""Path-dependent TreeSHAP by quadrature. `docs/architecture.md` derives it.

Each step runs over some lanes of the workspace, and a lane holds one row. The CPU gives a thread
many lanes, for vector instructions, and a GPU one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuensemble_kernels.common.arithmetic import mul, nearest_even
from gpuensemble_kernels.common.compile import Array, Record, i64, portable, u64
from gpuensemble_kernels.common.nodes import feature_of, goes_left

POINTS_PER_PASS = 8
FIRST_SPLIT, END_SPLIT, FIRST_POINT, END_POINT = range(4)

#: One split, with what all rows share. A tree's splits come depth first.
SPLIT = np.dtype(
    [
        ("cover", np.float64),  # the product of the shares taken at its player's earlier splits
        ("left_share", np.float64),  # of its training weight; above zero
        ("right_share", np.float64),  # likewise
        ("left_value", np.float64),  # in fixed-point units, if that child is a leaf
        ("right_value", np.float64),  # likewise
        ("test", np.uint32),  # from `pack_test`
        ("rank_row", np.int32),  # its row of `ranks`, or -1 if it tests codes
        ("player", np.int32),  # who is credited for it
        ("parent", np.int32),  # or -1
        ("depth", np.int32),
        ("earlier_depth", np.int32),  # of the nearest ancestor with its player, or -1
        ("n_players", np.int32),  # on its path
        ("is_right", np.bool_),  # of its parent
        ("is_right_of_earlier", np.bool_),
        ("left_is_leaf", np.bool_),
        ("right_is_leaf", np.bool_),
    ],
    align=True,
)


class ShapTrees(NamedTuple):
    """Trees with one value in each leaf."""

    splits: Array  # SPLIT [split]
    passes: Array  # int64 [pass, 4]: a tree's splits, and up to POINTS_PER_PASS of its points
    points: Array  # float64 [point]: chances that a player is known
    weights: Array  # float64 [point]
    ranks: Array  # uint8 [rank row, code]
    n_partners: int  # the number of players if interactions are wanted, else 0


class ShapWorkspace(NamedTuple):
    """The state along the path to the current split."""

    shift: Array  # float64 [depth, lane]: what knowing the player adds to the left child's share
    reach: Array  # float64 [depth, point, lane]: the chance of getting here, times the weight
    mean: Array  # float64 [2 depth + side, point, lane]: a finished subtree's expected value
    slope: Array  # float64 [depth, point, lane]: of the logarithm of the last step's chance
    term: Array  # float64 [point, lane]: of the current split's value
    amount: Array  # float64 [lane]


def workspace_shapes(depth: int, n_lanes: int) -> list[tuple[int, ...]]:
    """For trees whose splits have so many depths."""
    by_point = POINTS_PER_PASS, n_lanes
    stacks = [(n, *by_point) for n in (depth, 2 * depth + 2, depth)]
    return [(depth, n_lanes), *stacks, by_point, (n_lanes,)]


@portable
def _set_shifts(
    split: Record, ranks: Array, codes: Array, work: ShapWorkspace, first: int, end: int, row: int
) -> None:
    """A row that went the other way at the player's earlier split has no shift here."""
    test, rank_row, depth = i64(split.test), i64(split.rank_row), u64(split.depth)
    if_left, if_right, feature = split.right_share, -split.left_share, u64(feature_of(test))
    if rank_row < 0:
        for lane in range(u64(first), u64(end)):
            is_left = goes_left(test, codes[feature, u64(row - first) + lane])
            work.shift[depth, lane] = if_left if is_left else if_right
    else:
        for lane in range(u64(first), u64(end)):
            is_left = goes_left(test, ranks[rank_row, codes[feature, u64(row - first) + lane]])
            work.shift[depth, lane] = if_left if is_left else if_right
    if split.earlier_depth >= 0:
        earlier, sign = u64(split.earlier_depth), -1.0 if split.is_right_of_earlier else 1.0
        for lane in range(u64(first), u64(end)):
            own = work.shift[depth, lane]
            work.shift[depth, lane] = own if mul(work.shift[earlier, lane], sign) > 0.0 else 0.0


@portable
def _descend(
    trees: ShapTrees, split: Record, points: Array, work: ShapWorkspace, first: int, end: int
) -> None:
    """Set the chances of getting from the parent to this split."""
    parent, depth, above = trees.splits[split.parent], u64(split.depth), u64(split.depth - 1)
    sign, share, other = 1.0, parent.left_share, parent.right_share
    if split.is_right:
        sign, share, other = -1.0, other, share
    for k in range(u64(len(points))):
        known, unknown = points[k], mul(parent.cover, 1.0 - points[k])
        pull = mul(sign, known / (known + unknown))
        for lane in range(u64(first), u64(end)):
            chance = share + mul(pull, work.shift[above, lane])
            work.reach[depth, k, lane] = mul(work.reach[above, k, lane], chance)
        if trees.n_partners:
            toward = mul(parent.cover, other) / mul(known + unknown, known + mul(unknown, share))
            away = -1.0 / mul(known + unknown, 1.0 - known)
            for lane in range(u64(first), u64(end)):
                lean = mul(work.shift[above, lane], sign)
                work.slope[depth, k, lane] = toward if lean > 0.0 else away if lean < 0.0 else 0.0


@portable
def _ascend(split: Record, points: Array, work: ShapWorkspace, first: int, end: int) -> None:
    """With both children finished, set the split's mean, terms and value."""
    depth, own = u64(split.depth), u64(2 * split.depth + split.is_right)
    on_left, on_right = u64(2 * split.depth + 2), u64(2 * split.depth + 3)
    left_is_leaf, right_is_leaf = split.left_is_leaf, split.right_is_leaf
    left_value, right_value, share = split.left_value, split.right_value, split.left_share
    for lane in range(u64(first), u64(end)):
        work.amount[lane] = 0.0
    for k in range(u64(len(points))):
        inverse = 1.0 / (points[k] + mul(split.cover, 1.0 - points[k]))
        pull, rate = mul(points[k], inverse), mul(split.cover, mul(inverse, inverse))
        for lane in range(u64(first), u64(end)):
            left, right = work.mean[on_left, k, lane], work.mean[on_right, k, lane]
            right = right_value if right_is_leaf else right
            gap, shift = (left_value if left_is_leaf else left) - right, work.shift[depth, lane]
            work.mean[own, k, lane] = right + mul(share + mul(pull, shift), gap)
            work.term[k, lane] = term = mul(mul(work.reach[depth, k, lane], gap), mul(rate, shift))
            work.amount[lane] += term


@portable
def _interact(depth: int, n_points: int, work: ShapWorkspace, first: int, end: int) -> None:
    """Set the current split's interaction with the step that led to this depth."""
    for lane in range(u64(first), u64(end)):
        work.amount[lane] = 0.0
    for k in range(u64(n_points)):
        for lane in range(u64(first), u64(end)):
            work.amount[lane] += mul(work.term[k, lane], work.slope[u64(depth), k, lane])


def pass_explainer(add: Callable[[Array, int, int, int], None]) -> Any:
    """The function that runs one pass, given a target's `add(totals, slot, row, integer)`."""

    def explain_pass(
        trees: ShapTrees,
        number: int,
        codes: Array,
        work: ShapWorkspace,
        first: int,
        end: int,
        row: int,
        totals: Array,
    ) -> None:
        """Lanes [first, end) hold the rows from `row` on."""
        bounds, splits = trees.passes[number], trees.splits
        points = trees.points[bounds[FIRST_POINT] : bounds[END_POINT]]
        for k in range(len(points)):
            for lane in range(u64(first), u64(end)):
                work.reach[0, k, lane] = trees.weights[bounds[FIRST_POINT] + k]
        for entered in range(bounds[FIRST_SPLIT], bounds[END_SPLIT]):
            _set_shifts(splits[entered], trees.ranks, codes, work, first, end, row)
            if splits[entered].depth:
                _descend(trees, splits[entered], points, work, first, end)
            next_depth = splits[entered + 1].depth if entered + 1 < bounds[END_SPLIT] else 0
            finished = i64(entered)
            for _ in range(splits[entered].depth + 1 - next_depth):
                step = split = splits[finished]
                _ascend(split, points, work, first, end)
                slot = i64(split.player) * (trees.n_partners + 1)
                while slot >= 0:
                    for lane in range(u64(first), u64(end)):
                        amount = nearest_even(work.amount[lane])
                        add(totals, u64(slot), u64(row - first) + lane, amount)
                    slot = -1
                    while trees.n_partners and step.depth and slot < 0:
                        depth, step = i64(step.depth), splits[step.parent]
                        if step.player != split.player:
                            _interact(depth, len(points), work, first, end)
                            slot = i64(split.player) * trees.n_partners + step.player
                finished = i64(split.parent)

    return explain_pass
