"""Reading a row's codes eight at a time, where the table keeps them together."""

from gpuensemble_kernels.common.compile import Array, i64, portable, u32, u64
from gpuensemble_kernels.cuda.toolchain import device

CODES_PER_LOAD = 8


@portable
def has_whole_words(codes: Array) -> bool:
    """Whether each row's codes lie together, padded to a multiple of eight."""
    return codes.strides[0] == 1 and codes.strides[1] % CODES_PER_LOAD == 0


@device
def code_in(word: int, feature: int) -> int:
    """A feature's code, from the word of `eight_codes` that holds it."""
    return i64(u32(word >> u64(8 * (feature & 7))) & u32(255))
