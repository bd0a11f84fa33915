"""Vector operations that Numba does not find by itself, in LLVM's portable form."""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

PAIR_BLOCK = 8
EDGE_BLOCK = 16
_CODE_BLOCK = 32
_BYTE, _INT32, _INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_PAIR = ir.VectorType(_INT64, 2)
_FLAGS = ir.VectorType(_BYTE, 64)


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
def add_words(_: Any, target: Any, at: Any, words: Any) -> Any:
    """Add a tuple of n integers to element `at` of a contiguous int64 array, seen as (-1, n)."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.VectorType(_INT64, len(words))
        addend, total = kind(None), _element(context, builder, signature, args, 0, kind)
        for k, word in enumerate(cgutils.unpack_tuple(builder, args[2])):
            addend = builder.insert_element(addend, word, _INT32(k))
        builder.store(builder.add(builder.load(total, align=8), addend), total, align=8)

    return types.void(target, at, types.UniTuple(types.int64, len(words))), generate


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


def pick(builder: Any, vector: Any, places: Iterable[int]) -> Any:
    order = list(places)
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(order))(order))


def repeated(builder: Any, value: Any, length: int) -> Any:
    """A vector with `value` in every element."""
    first = builder.insert_element(ir.VectorType(value.type, length)(None), value, _INT32(0))
    return pick(builder, first, [0] * length)


def splat(builder: Any, value: Any, length: int) -> Any:
    """A vector with an integer's low byte in every element."""
    return repeated(builder, builder.trunc(value, _BYTE), length)


def folded(builder: Any, sums: Any, length: int) -> Any:
    """Add a vector's halves together until it has this length."""
    while (n := sums.type.count) > length:
        low, high = pick(builder, sums, range(n // 2)), pick(builder, sums, range(n // 2, n))
        sums = builder.add(low, high)
    return sums


def address(builder: Any, array: Any, index: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(array.data, [index]), kind.as_pointer())


def load(builder: Any, array: Any, index: Any, kind: Any) -> Any:
    return builder.load(address(builder, array, index, kind), align=1)


def least_byte(builder: Any, vector: Any) -> Any:
    name = f"llvm.vector.reduce.umin.v{vector.type.count}i8"
    kind = ir.FunctionType(_BYTE, [vector.type])
    reduce = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.zext(builder.call(reduce, [vector]), _INT64)


def _before_end(builder: Any, items: list[int], first: Any, n_items: Any) -> Any:
    """Which elements of a block lie before the end, if element k is item first + items[k]."""
    n_left, block = builder.sub(n_items, first), _INT64(items[-1] + 1)
    n_left = builder.select(builder.icmp_signed("<", n_left, block), n_left, block)
    offsets = ir.VectorType(_BYTE, len(items))(items)
    return builder.icmp_unsigned("<", offsets, splat(builder, n_left, len(items)))


@intrinsic
def sum_pairs_up_to(_: Any, codes: Any, pairs: Any, last: Any) -> Any:
    """The sum of pairs[i] where codes[i] <= last. Reads up to PAIR_BLOCK items past the end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        codes = context.make_array(signature.args[0])(context, builder, args[0])
        pairs = context.make_array(signature.args[1])(context, builder, args[1])
        n_pairs = builder.extract_value(pairs.shape, 0)
        kind = ir.VectorType(_INT64, 2 * PAIR_BLOCK)
        owners = [k // 2 for k in range(kind.count)]
        total = cgutils.alloca_once_value(builder, kind(None))
        with cgutils.for_range_slice(builder, _INT64(0), n_pairs, _INT64(PAIR_BLOCK)) as (first, _):
            block = load(builder, codes, first, ir.VectorType(_BYTE, PAIR_BLOCK))
            block = pick(builder, block, owners)
            wanted = builder.icmp_unsigned("<=", block, splat(builder, args[2], kind.count))
            wanted = builder.and_(wanted, _before_end(builder, owners, first, n_pairs))
            amounts = load(builder, pairs, builder.add(first, first), kind)
            amounts = builder.select(wanted, amounts, kind(None))
            builder.store(builder.add(builder.load(total), amounts), total)
        sums = folded(builder, builder.load(total), 2)
        halves = [builder.extract_element(sums, _INT32(k)) for k in (0, 1)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(types.int64, 2)(codes, pairs, types.int64), generate


@intrinsic
def count_below(_: Any, edges: Any, first: Any, value: Any) -> Any:
    """How many of edges[first : first + EDGE_BLOCK], of a contiguous float64 array, are less."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        edges = context.make_array(signature.args[0])(context, builder, args[0])
        kind = ir.VectorType(ir.DoubleType(), EDGE_BLOCK)
        values = repeated(builder, args[2], EDGE_BLOCK)
        less = builder.fcmp_ordered("<", load(builder, edges, args[1], kind), values)
        return builder.zext(builder.ctpop(builder.bitcast(less, ir.IntType(EDGE_BLOCK))), _INT64)

    return types.int64(edges, types.int64, types.float64), generate


@intrinsic
def code_range(_: Any, codes: Any, n_codes: Any) -> Any:
    """Of codes[:n_codes]: the least, the greatest after adding 1 in a byte, and the greatest.

    Reads up to 32 codes past the end.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        codes = context.make_array(signature.args[0])(context, builder, args[0])
        kind = ir.VectorType(_BYTE, _CODE_BLOCK)
        # All three are found as minima, which the processor reduces best.
        least = [cgutils.alloca_once_value(builder, kind(255)) for _ in range(3)]
        step = _INT64(_CODE_BLOCK)
        with cgutils.for_range_slice(builder, _INT64(0), args[1], step) as (first, _):
            block = load(builder, codes, first, kind)
            inside = _before_end(builder, list(range(kind.count)), first, args[1])
            forms = block, builder.sub(kind(254), block), builder.sub(kind(255), block)
            for kept, form in zip(least, forms, strict=True):
                old, new = builder.load(kept), builder.select(inside, form, kind(255))
                builder.store(builder.select(builder.icmp_unsigned("<", new, old), new, old), kept)
        low, *high = (least_byte(builder, builder.load(kept)) for kept in least)
        results = [low, *(builder.sub(_INT64(255), flipped) for flipped in high)]
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(types.int64, 3)(codes, types.int64), generate
