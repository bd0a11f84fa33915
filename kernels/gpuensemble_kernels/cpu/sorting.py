"""A radix sort of floats. NumPy's vectorised sort is five times slower on some AMD processors."""

from gpuensemble_kernels.common.arithmetic import from_bits
from gpuensemble_kernels.common.binning import MAGNITUDE, ordinal
from gpuensemble_kernels.common.compile import Array, u64
from gpuensemble_kernels.cpu.compile import kernel
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, lowest_bit

DIGIT_BITS = 11
_SIGN = -(1 << 63)


@kernel
def sort_values(values: Array, keys: Array, starts: Array) -> None:
    """Sort values that are not NaN. Scratch: int64 keys[2, value] and starts[2**DIGIT_BITS]."""
    assume_no_overlap()
    used, side, mask = 0, 0, len(starts) - 1
    for i in range(u64(len(values))):
        keys[0, i] = ordinal(values[i]) ^ _SIGN
        used |= ordinal(values[i])
    for shift in range(lowest_bit(used), 64, DIGIT_BITS):  # narrower floats end in zeros
        source, target, side = keys[side], keys[1 - side], 1 - side
        for digit in range(len(starts)):
            starts[digit] = 0
        for key in source:
            starts[(u64(key) >> u64(shift)) & u64(mask)] += 1
        total = 0
        for digit in range(len(starts)):
            starts[digit], total = total, total + starts[digit]
        for key in source:
            place = (u64(key) >> u64(shift)) & u64(mask)
            target[u64(starts[place])] = key
            starts[place] += 1
    for i in range(u64(len(values))):
        key = keys[side, i] ^ _SIGN
        values[i] = from_bits((abs(key) & MAGNITUDE) | (key & _SIGN))
