"""Warp primitives. Every lane of the warp must make each call."""

from typing import Any

from gpuensemble_kernels.common.compile import i32, i64, u32
from gpuensemble_kernels.cuda.toolchain import cuda, device

WARP = 32
_FULL_MASK = 0xFFFFFFFF


@device
def thread() -> int:
    return i64(cuda.threadIdx.x) & (WARP - 1)


@device
def index() -> int:
    return i64(cuda.threadIdx.x) >> 5


@device
def sync() -> None:
    cuda.syncwarp(_FULL_MASK)


@device
def ballot(vote: bool) -> int:
    return u32(cuda.ballot_sync(_FULL_MASK, vote))


@device
def count_bits(mask: int) -> int:
    return i64(cuda.popc(u32(mask)))


@device
def count_earlier(mask: int) -> int:
    """How many of these lanes come before the calling one."""
    return count_bits(mask & ((1 << thread()) - 1))


@device
def lowest_bit(mask: int) -> int:
    return i64(cuda.ffs(u32(mask))) - 1


@device
def shuffle(value: Any, source: int) -> Any:
    return cuda.shfl_sync(_FULL_MASK, value, i32(source))


@device
def shuffle_xor(value: Any, bit: int) -> Any:
    """The value of the lane whose number differs in this bit."""
    return cuda.shfl_xor_sync(_FULL_MASK, value, i32(1 << bit))


@device
def sum_of_earlier(value: int, narrow: bool) -> int:
    """The sum over the lanes before the calling one. Narrow sums need half the shuffles."""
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
    for step in range(5):
        other = shuffle_xor(value, step)
        if other > value:
            value = other
    return value
