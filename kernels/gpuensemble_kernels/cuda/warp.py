"""Warp primitives. Every lane of the warp must make each call."""

from typing import Any

from gpuensemble_kernels.common.compile import i32, i64, u32
from gpuensemble_kernels.cuda.toolchain import cuda, device

WARP = 32
_ALL_LANES = 0xFFFFFFFF


@device
def lane_id() -> int:
    return i64(cuda.threadIdx.x) & (WARP - 1)


@device
def warp_id() -> int:
    return i64(cuda.threadIdx.x) >> 5


@device
def sync_warp() -> None:
    cuda.syncwarp(_ALL_LANES)


@device
def ballot(vote: bool) -> int:
    return u32(cuda.ballot_sync(_ALL_LANES, vote))


@device
def count_lanes(lanes: int) -> int:
    return i64(cuda.popc(u32(lanes)))


@device
def count_earlier(lanes: int) -> int:
    """How many of these lanes come before the calling one."""
    return count_lanes(lanes & ((1 << lane_id()) - 1))


@device
def first_lane(lanes: int) -> int:
    return i64(cuda.ffs(u32(lanes))) - 1


@device
def from_lane(value: Any, lane: int) -> Any:
    return cuda.shfl_sync(_ALL_LANES, value, i32(lane))


@device
def from_opposite(value: Any, bit: int) -> Any:
    """The value of the lane whose number differs in this bit."""
    return cuda.shfl_xor_sync(_ALL_LANES, value, i32(1 << bit))


@device
def sum_of_earlier(value: int, narrow: bool) -> int:
    """The sum over the lanes before the calling one. Narrow sums need half the shuffles."""
    total = i64(value)
    for step in range(5):
        distance = 1 << step
        if narrow:
            earlier = i64(cuda.shfl_up_sync(_ALL_LANES, i32(total), i32(distance)))
        else:
            earlier = cuda.shfl_up_sync(_ALL_LANES, total, i32(distance))
        if lane_id() >= distance:
            total += earlier
    return total - value


@device
def warp_max(value: float) -> float:
    for step in range(5):
        other = from_opposite(value, step)
        if other > value:
            value = other
    return value
