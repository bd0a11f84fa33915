"""A heap of nodes in the order of best-first growth: by gain, and then from the left."""

from gpuensemble_kernels.common.compile import Array, i64, portable


@portable
def precedes(buds: Array, index: int, other: int) -> bool:
    own, rival = buds[index], buds[other]
    return own.gain > rival.gain or (own.gain == rival.gain and own.start < rival.start)


@portable
def push(buds: Array, heap: Array, size: int, index: int) -> None:
    """Add to heap[:size]."""
    hole = size
    while hole and precedes(buds, index, heap[(hole - 1) >> 1]):
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = index


@portable
def pop(buds: Array, heap: Array, size: int) -> int:
    """Take the first of heap[:size]."""
    first, last, hole = i64(heap[0]), heap[size - 1], 0
    while 2 * hole + 2 < size:
        below = 2 * hole + 1
        if below + 2 < size and precedes(buds, heap[below + 1], heap[below]):
            below += 1
        if not precedes(buds, heap[below], last):
            break
        heap[hole], hole = heap[below], below
    heap[hole] = last
    return first
