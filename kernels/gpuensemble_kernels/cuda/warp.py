"""Warp primitives. Every thread of the warp must make each call. A mask has a bit per thread."""

from typing import Any

from gpuensemble_kernels.common.compile import i32, i64, u32
from gpuensemble_kernels.cuda.toolchain import cuda, device

WARP = 32
_FULL_MASK = 0xFFFFFFFF


@device
def thread() -> int:
    """The calling thread's number within its warp."""
    return i64(cuda.threadIdx.x) & (WARP - 1)


@device
def index() -> int:
    """The warp's number within its block."""
    return i64(cuda.threadIdx.x) >> 5


@device
def sync() -> None:
    cuda.syncwarp(_FULL_MASK)


@device
def ballot(vote: bool) -> int:
    """The mask of the threads that vote true."""
    return u32(cuda.ballot_sync(_FULL_MASK, vote))


@device
def count_bits(mask: int) -> int:
    return i64(cuda.popc(u32(mask)))


@device
def count_earlier(mask: int) -> int:
    """How many of the mask's threads come before the calling one."""
    return count_bits(mask & ((1 << thread()) - 1))


@device
def lowest_bit(mask: int) -> int:
    """The mask's first thread, or -1."""
    return i64(cuda.ffs(u32(mask))) - 1


@device
def shuffle(value: Any, source: int) -> Any:
    """The value that thread `source` holds."""
    return cuda.shfl_sync(_FULL_MASK, value, i32(source))


@device
def shuffle_xor(value: Any, bit: int) -> Any:
    """The value of the thread whose number differs in this bit."""
    return cuda.shfl_xor_sync(_FULL_MASK, value, i32(1 << bit))


@device
def sum_of_earlier(value: int, narrow: bool) -> int:
    """The sum over the threads before the calling one. Narrow sums need half the shuffles."""
    total = i64(value)
    for step in range(5):
        distance = 1 << step
        if narrow:
            earlier = i64(cuda.shfl_up_sync(_FULL_MASK, i32(total), i32(distance)))
        else:
            earlier = cuda.shfl_up_sync(_FULL_MASK, total, i32(distance))
        if thread() >= distance:
            total += earlier
    return total - value


@device
def maximum(value: float) -> float:
    """The largest of the warp's values."""
    for step in range(5):
        other = shuffle_xor(value, step)
        if other > value:
            value = other
    return value
