"""Choosing which splits of a finished tree to keep."""

import heapq

import numpy as np

from gpuensemble_kernels.common.compile import Array, i64
from gpuensemble_kernels.common.nodes import CLASS_LEAF, LINK, TEST
from gpuensemble_kernels.cpu.compile import allocating_kernel, kernel


@allocating_kernel
def keep_best_first(nodes: Array, gain: Array, max_leaves: int, keep: Array) -> None:
    """Mark the splits that best-first growth makes. Equal gains go to the lower node number."""
    frontier = [(-gain[0], 0)]
    n_leaves = 1
    while frontier and n_leaves < max_leaves:
        _, node = heapq.heappop(frontier)
        if nodes[node, TEST] < CLASS_LEAF:
            keep[node] = True
            n_leaves += 1
            for child in (node + 1, node + i64(nodes[node, LINK])):
                heapq.heappush(frontier, (-gain[child], child))


@allocating_kernel
def find_weakest_links(nodes: Array, gain: Array, alphas: Array, costs: Array) -> int:
    """Prune to the root, noting each step's alpha and added impurity. Returns how many steps."""
    n_nodes = len(nodes)
    parent, n_splits = np.full(n_nodes, -1), np.zeros(n_nodes, np.int64)
    subtree_gain, end = np.zeros(n_nodes), np.arange(1, n_nodes + 1)
    queue = [(0.0, 0)][:0]
    for node in range(n_nodes - 1, -1, -1):
        if nodes[node, TEST] < CLASS_LEAF:
            left, right = node + 1, node + i64(nodes[node, LINK])
            parent[left] = parent[right] = node
            n_splits[node] = 1 + n_splits[left] + n_splits[right]
            subtree_gain[node] = gain[node] + subtree_gain[left] + subtree_gain[right]
            end[node] = end[right]
            heapq.heappush(queue, (subtree_gain[node] / n_splits[node], node))
    n_steps = 0
    while queue:
        queued_alpha, node = heapq.heappop(queue)
        if n_splits[node] == 0:
            continue
        alpha = subtree_gain[node] / n_splits[node]
        if alpha > queued_alpha:  # pruning below it has made it stronger
            heapq.heappush(queue, (alpha, node))
            continue
        alphas[n_steps], costs[n_steps] = alpha, subtree_gain[node]
        n_steps += 1
        n_splits[node : end[node]], subtree_gain[node] = 0, 0.0
        while parent[node] >= 0:
            node = parent[node]
            left, right = node + 1, node + i64(nodes[node, LINK])
            n_splits[node] = 1 + n_splits[left] + n_splits[right]
            subtree_gain[node] = gain[node] + subtree_gain[left] + subtree_gain[right]
    return n_steps


@kernel
def keep_worth_their_cost(
    nodes: Array, gain: Array, alpha: float, profit: Array, keep: Array
) -> None:
    """Unmark the kept splits whose best subtree gains no more than `alpha` per split."""
    for node in range(len(nodes) - 1, -1, -1):
        profit[node] = 0.0
        if keep[node]:
            below = profit[node + 1] + profit[node + nodes[node, LINK]]
            profit[node] = max(gain[node] - alpha + below, 0.0)
            keep[node] = profit[node] > 0.0


@kernel
def mark_reachable(nodes: Array, keep: Array, reachable: Array) -> None:
    """Mark the nodes that hang from kept splits all the way up to the root."""
    reachable[0] = True
    for node in range(len(nodes)):
        if keep[node] and reachable[node]:
            reachable[node + 1] = reachable[node + nodes[node, LINK]] = True
