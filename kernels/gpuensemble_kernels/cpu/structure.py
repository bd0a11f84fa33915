"""Passes over one finished tree, for inspection. A parent comes before its children."""

from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.nodes import CLASS_LEAF, LINK, TEST
from gpuensemble_kernels.cpu.compile import kernel


@kernel
def find_depths(nodes: Array, depth: Array) -> None:
    """`depth` starts at zero."""
    for node in range(len(nodes)):
        if nodes[node, TEST] < CLASS_LEAF:
            depth[node + 1] = depth[node + nodes[node, LINK]] = depth[node] + 1


@kernel
def sum_upwards(nodes: Array, amounts: Array) -> None:
    """Add to each split's row of `amounts` the rows of everything below it."""
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, TEST] < CLASS_LEAF:
            right = node + nodes[node, LINK]
            for column in range(amounts.shape[1]):
                amounts[node, column] += amounts[node + 1, column] + amounts[right, column]


@kernel
def trace_paths(nodes: Array, leaves: Array, path_start: Array, paths: Array) -> None:
    """Write the nodes from the root to each leaf at paths[path_start[row]:]."""
    for row in range(len(leaves)):
        node, at = 0, path_start[row]
        paths[at] = 0
        while node != leaves[row]:
            right = node + nodes[node, LINK]
            node = right if leaves[row] >= right else node + 1
            at += 1
            paths[at] = node
