"""Vector operations that Numba does not find by itself, in LLVM's portable form."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_PAIR = ir.VectorType(ir.IntType(64), 2)
_FLAGS = ir.VectorType(ir.IntType(8), 64)


def _element(context: Any, builder: Any, signature: Any, args: Any, which: int, kind: Any) -> Any:
    """Array argument `which`, seen as vectors, at the index that follows it."""
    data = context.make_array(signature.args[which])(context, builder, args[which]).data
    index = context.cast(builder, args[which + 1], signature.args[which + 1], types.int64)
    return builder.gep(builder.bitcast(data, kind.as_pointer()), [index])


@intrinsic
def add_pair(_: Any, target: Any, at: Any, source: Any, index: Any) -> Any:
    """target[at] += source[index], for contiguous int64 arrays of shape (n, 2)."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        total = _element(context, builder, signature, args, 0, _PAIR)
        addend = builder.load(_element(context, builder, signature, args, 2, _PAIR), align=8)
        builder.store(builder.add(builder.load(total, align=8), addend), total, align=8)

    return types.void(target, at, source, index), generate


@intrinsic
def copy_pair(_: Any, target: Any, at: Any, source: Any, index: Any) -> Any:
    """target[at] = source[index], for contiguous int64 arrays of shape (n, 2)."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pair = builder.load(_element(context, builder, signature, args, 2, _PAIR), align=8)
        builder.store(pair, _element(context, builder, signature, args, 0, _PAIR), align=8)

    return types.void(target, at, source, index), generate


@intrinsic
def take_flags(_: Any, flags: Any, word: Any) -> Any:
    """Bytes [64 word, 64 word + 64) of a uint8 array as one bit each. The bytes are cleared."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _element(context, builder, signature, args, 0, _FLAGS)
        zeros = ir.Constant(_FLAGS, None)
        raised = builder.icmp_unsigned("!=", builder.load(pointer, align=1), zeros)
        builder.store(zeros, pointer, align=1)
        return builder.bitcast(raised, ir.IntType(64))

    return types.int64(flags, word), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit of an int64, or 64 if there is none."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.int64), generate


@intrinsic
def highest_bit(_: Any, bits: Any) -> Any:
    """The position of the highest set bit of an int64, or -1 if there is none."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        leading_zeros = builder.ctlz(args[0], ir.Constant(ir.IntType(1), 0))
        return builder.sub(ir.Constant(args[0].type, 63), leading_zeros)

    return types.int64(types.int64), generate


@intrinsic
def opaque(_: Any, value: Any) -> Any:
    """The same int64, through an empty instruction that the optimiser cannot see into."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        identity = ir.FunctionType(args[0].type, [args[0].type])
        return builder.asm(identity, "", "=r,0", args, side_effect=False)

    return types.int64(types.int64), generate


@intrinsic
def is_raised(_: Any, flag: Any) -> Any:
    """Whether flag[0] is set, read afresh each time because another thread sets it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        value = builder.load_atomic(data, "monotonic", 1)
        return builder.icmp_unsigned("!=", value, ir.Constant(value.type, 0))

    return types.boolean(flag), generate
