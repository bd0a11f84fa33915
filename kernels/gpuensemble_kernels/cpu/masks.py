"""Vector operations on 64 neighbouring items and a bit mask of them, in LLVM's portable form."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuensemble_kernels.cpu.vectors import address, folded, least_byte, load, splat

MASK_BITS = 64
SQUARE = 16  # bytes on a side of a transposed block
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_BYTES, _LINE = ir.VectorType(ir.IntType(8), MASK_BITS), ir.VectorType(ir.IntType(8), SQUARE)
_MASK = ir.VectorType(ir.IntType(1), MASK_BITS)


def _array(context: Any, builder: Any, signature: Any, args: Any, which: int = 0) -> Any:
    return context.make_array(signature.args[which])(context, builder, args[which])


@intrinsic
def mask_at_most(_: Any, codes: Any, first: Any, shift: Any, last: Any) -> Any:
    """The mask of the 64 codes from flat index `first` with code + shift <= last, in a byte."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = load(builder, _array(context, builder, signature, args), args[1], _BYTES)
        vector = builder.add(vector, splat(builder, args[2], MASK_BITS))
        return builder.bitcast(
            builder.icmp_unsigned("<=", vector, splat(builder, args[3], MASK_BITS)), _INT64
        )

    return types.int64(codes, types.int64, types.int64, types.int64), generate


@intrinsic
def masked_range(_: Any, codes: Any, first: Any, mask: Any) -> Any:
    """Of the codes in the mask: the least, and the greatest after adding 1 in a byte."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = load(builder, _array(context, builder, signature, args), args[1], _BYTES)
        inside = builder.bitcast(args[2], _MASK)
        low, flipped = (
            least_byte(builder, builder.select(inside, form, _BYTES(255)))
            for form in (vector, builder.sub(_BYTES(254), vector))
        )
        high = builder.sub(_INT64(255), flipped)
        return context.make_tuple(builder, signature.return_type, [low, high])

    return types.UniTuple(types.int64, 2)(codes, types.int64, types.int64), generate


@intrinsic
def masked_sum(_: Any, amounts: Any, first: Any, mask: Any) -> Any:
    """The sum of a contiguous int64 array's items in the mask, counted from `first`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(_INT64, MASK_BITS)
        sums = load(builder, _array(context, builder, signature, args), args[1], kind)
        sums = builder.select(builder.bitcast(args[2], _MASK), sums, kind(None))
        return builder.extract_element(folded(builder, sums, 1), _INT32(0))

    return types.int64(amounts, types.int64, types.int64), generate


@intrinsic
def transpose_square(
    _: Any, source: Any, starts: Any, offset: Any, target: Any, first: Any, stride: Any
) -> Any:
    """target[first + j * stride + i] = source[starts[i] + offset + j], by flat index of bytes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        source, starts, target = (_array(context, builder, signature, args, k) for k in (0, 1, 3))
        places = (builder.load(builder.gep(starts.data, [_INT64(i)])) for i in range(SQUARE))
        lines = [load(builder, source, builder.add(at, args[2]), _LINE) for at in places]
        half = SQUARE // 2
        zips = [
            ir.VectorType(_INT32, SQUARE)([at + i // 2 + i % 2 * SQUARE for i in range(SQUARE)])
            for at in (0, half)
        ]
        for _ in range(half.bit_length()):
            pairs = zip(lines[:half], lines[half:], strict=True)
            lines = [builder.shuffle_vector(*pair, order) for pair in pairs for order in zips]
        for j, line in enumerate(lines):
            at = builder.add(args[4], builder.mul(_INT64(j), args[5]))
            builder.store(line, address(builder, target, at, _LINE), align=1)

    return types.void(source, starts, types.int64, target, types.int64, types.int64), generate
