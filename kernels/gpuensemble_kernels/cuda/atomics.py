"""Integer sums in shared memory."""

import numpy as np

from gpuensemble_kernels.common.compile import Array, i64, u32
from gpuensemble_kernels.cuda.toolchain import cuda, device


@device
def add_to(sums: Array, index: int, amount: int) -> None:
    """Atomically add to a contiguous int32 or int64 array.

    Shared memory has no 64-bit add, so that is two 32-bit ones; the sum is whole after a barrier.
    """
    words, low = sums.view(np.uint32), amount & 0xFFFFFFFF
    if sums.itemsize == 4:
        cuda.atomic.add(words, index, u32(low))
    else:
        carry = (i64(cuda.atomic.add(words, 2 * index, u32(low))) + low) >> 32
        high = ((amount >> 32) + carry) & 0xFFFFFFFF
        if high:
            cuda.atomic.add(words, 2 * index + 1, u32(high))
