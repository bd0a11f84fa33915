"""Scalar instructions that Numba does not offer, in LLVM's portable form."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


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
def count_bits(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), generate


@intrinsic
def black_box(_: Any, value: Any) -> Any:
    """The same int64, through an empty instruction that the optimiser cannot see into."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        identity = ir.FunctionType(args[0].type, [args[0].type])
        return builder.asm(identity, "", "=r,0", args, side_effect=False)

    return types.int64(types.int64), generate


@intrinsic
def assume_no_overlap(_: Any) -> Any:
    """Promise that what the calling kernel writes through one array it never sees through another.

    The optimiser can then keep fields in registers across stores, and vectorise without checks.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for argument in builder.function.args:
            if isinstance(argument.type, ir.PointerType):
                argument.add_attribute("noalias")

    return types.void(), generate


@intrinsic(prefer_literal=True)
def stack_array(_: Any, length: Any, dtype: Any) -> Any:
    """A vector of constant length on the calling kernel's stack, with no first values."""
    if not isinstance(length, types.IntegerLiteral):
        return None
    kind, n = types.Array(dtype.dtype, 1, "C"), length.literal_value

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item, array = context.get_data_type(kind.dtype), context.make_array(kind)(context, builder)
        with builder.goto_entry_block():
            data = builder.alloca(item, n)
        data.align, size = 64, context.get_abi_sizeof(item)
        length, stride = (context.get_constant(types.intp, number) for number in (n, size))
        context.populate_array(
            array, data=data, shape=[length], strides=[stride], itemsize=stride, meminfo=None
        )
        return array._getvalue()

    return kind(length, dtype), generate


@intrinsic
def is_raised(_: Any, flag: Any) -> Any:
    """Whether flag[0] is set, read afresh each time because another thread sets it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        value = builder.load_atomic(data, "monotonic", 1)
        return builder.icmp_unsigned("!=", value, ir.Constant(value.type, 0))

    return types.boolean(flag), generate


@intrinsic
def fetch_add(_: Any, counters: Any, index: Any, amount: Any) -> Any:
    """Atomically add to counters[index], of a contiguous int32 array, and give what it held."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [args[1]]), args[2], "monotonic")

    return types.int32(counters, types.int64, types.int32), generate


@intrinsic
def peek(_: Any, slots: Any, index: Any) -> Any:
    """slots[index] of a contiguous int32 array that other threads change."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        return builder.load_atomic(builder.gep(data, [args[1]]), "monotonic", 4)

    return types.int32(slots, types.int64), generate


@intrinsic
def exchange(_: Any, slots: Any, index: Any, value: Any) -> Any:
    """Swap a value with slots[index] atomically. Its next holder sees all earlier writes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        return builder.atomic_rmw("xchg", builder.gep(data, [args[1]]), args[2], "acq_rel")

    return types.int32(slots, types.int64, types.int32), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading the element at this flat index of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(8).as_pointer())
        option = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, option, option, option])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, option(0), option(3), option(1)])  # read, keep, data

    return types.void(array, types.int64), generate
