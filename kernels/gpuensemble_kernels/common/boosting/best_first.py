"""A heap of nodes in the order of best-first growth: by gain, and then from the left."""

from gpuensemble_kernels.common.compile import Array, i64, portable


@portable
def precedes(nodes: Array, index: int, other: int) -> bool:
    """Whether leaf-wise growth splits this node before the other."""
    node, rival = nodes[index], nodes[other]
    return node.gain > rival.gain or (node.gain == rival.gain and node.start < rival.start)


@portable
def push(nodes: Array, heap: Array, size: int, index: int) -> None:
    """Add a node to heap[:size]."""
    hole = size
    while hole and precedes(nodes, index, heap[(hole - 1) >> 1]):
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = index


@portable
def pop(nodes: Array, heap: Array, size: int) -> int:
    """Remove and return the node with the highest gain in heap[:size]."""
    first, last, hole = i64(heap[0]), heap[size - 1], 0
    while 2 * hole + 2 < size:
        below = 2 * hole + 1
        if below + 2 < size and precedes(nodes, heap[below + 1], heap[below]):
            below += 1
        if not precedes(nodes, heap[below], last):
            break
        heap[hole], hole = heap[below], below
    heap[hole] = last
    return first
