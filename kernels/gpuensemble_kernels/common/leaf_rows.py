"""The training rows in each leaf, and the quantiles of their targets (Meinshausen, 2006).

A row's place is its position in the order of the targets.
"""

import math
from typing import NamedTuple

from gpuensemble_kernels.common.arithmetic import choose, mul
from gpuensemble_kernels.common.compile import Array, f64, i64, portable, u64
from gpuensemble_kernels.common.keys import last_at_most

_FEW = 4
_NEARLY_ALL = 1 - 2.0**-40  # so that shares which add up to a quantile reach it, despite rounding


class LeafLists(NamedTuple):
    """For every node of a forest, the places of the rows that end in it."""

    targets: Array  # float64 [place], ascending
    places: Array  # int32: node after node, ascending within each
    start: Array  # int64 [node + 1], in `places`
    weight_before: Array  # int64, along `places` and one more; may wrap round; empty if all are 1
    roots: Array  # int64 [tree]


@portable
def list_places(
    tree: int, leaves: Array, rows: Array, node_start: Array, ends: Array, places: Array
) -> None:
    """Sort a tree's places by leaves[tree, rows[place]]. `ends` starts as zeros, by node."""
    root, total = node_start[tree], 0
    for place in range(len(rows)):
        ends[u64(root + leaves[tree, u64(rows[place])])] += 1
    for node in range(root, node_start[tree + 1]):
        ends[u64(node)], total = total, total + ends[u64(node)]
    for place in range(len(rows)):
        node = u64(root + leaves[tree, u64(rows[place])])
        places[tree, u64(ends[node])] = place
        ends[node] += 1


@portable
def _weight(lists: LeafLists, first: int, end: int) -> int:
    if len(lists.weight_before):
        return lists.weight_before[u64(end)] - lists.weight_before[u64(first)]
    return end - first


@portable
def _cut(places: Array, first: int, end: int, place: int) -> int:
    """The first of some entries that lies above a place. A few need no branch to mispredict."""
    if end - first > _FEW:
        return last_at_most(places, first - 1, end - first + 1, place) + 1
    cut = first
    for k in range(_FEW):
        cut += places[u64(min(first + k, end - 1))] <= place
    return min(cut, end)


@portable
def _middle(targets: Array, low: int, high: int) -> int:
    """A place near the middle of [low, high) that is the last with its target."""
    middle = (low + high) >> 1
    while targets[middle] == targets[high]:
        middle = (low + middle) >> 1
    return last_at_most(targets, middle, high - middle, targets[middle])


@portable
def _share_up_to(
    lists: LeafLists, leaves: Array, own: int, place: int
) -> tuple[float, int, int, int]:
    """The leaves' summed shares at or below a place, their number, and the nearest listed places.

    A leaf of -1 does not count, and nor does the row at the place `own`.
    """
    total, n_leaves, below, above = 0.0, 0, -1, len(lists.targets)
    for tree in range(len(lists.roots)):
        if leaves[tree] < 0:
            continue
        node = lists.roots[tree] + leaves[tree]
        first, end = lists.start[u64(node)], lists.start[u64(node + 1)]
        if first == end:
            continue
        cut = _cut(lists.places, first, end, place)
        part, whole = _weight(lists, first, cut), _weight(lists, first, end)
        if own >= 0:
            at = _cut(lists.places, first, end, own) - 1
            if at >= first and lists.places[u64(at)] == own:
                whole -= _weight(lists, at, at + 1)
                part -= _weight(lists, at, at + 1) * (at < cut)
        if whole > 0:
            total, n_leaves = total + f64(part) / f64(whole), n_leaves + 1
            last, following = lists.places[u64(max(cut - 1, first))], min(cut, end - 1)
            below = max(below, choose(cut > first, i64(last), -1))
            above = min(above, choose(cut < end, i64(lists.places[u64(following)]), above))
    return total, n_leaves, below, above


@portable
def find_quantiles(
    row: int, lists: LeafLists, leaves: Array, own_places: Array, quantiles: Array, found: Array
) -> None:
    """Fill found[row] for ascending quantiles, each by bisection from the one before."""
    own = i64(own_places[row]) if len(own_places) else -1
    whole, n_leaves, top, _ = _share_up_to(lists, leaves[row], own, len(lists.targets) - 1)
    high, reached = -1, 0.0
    for k in range(len(quantiles)):
        wanted = max(mul(mul(quantiles[k], whole), _NEARLY_ALL), 2.0**-100)
        if n_leaves and reached < wanted:
            low, high, reached = min(high + 1, top), top, whole
            while lists.targets[low] < lists.targets[high]:
                middle = _middle(lists.targets, low, high)
                share, _, below, above = _share_up_to(lists, leaves[row], own, middle)
                if share >= wanted:
                    high, reached = max(below, low), share
                else:
                    low = min(max(above, middle + 1), high)
        found[row, k] = lists.targets[high] if n_leaves else math.nan
