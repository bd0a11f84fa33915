"""Scoring the splits of a `GpairNode` eight at a time, step for step as `gpair_split` does."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuensemble_kernels.common.gain import NO_SPLIT
from gpuensemble_kernels.cpu.vectors import load, pick, repeated

SPLIT_BLOCK = 8
_INT64 = ir.IntType(64)
_INTS, _FLOATS = ir.VectorType(_INT64, SPLIT_BLOCK), ir.VectorType(ir.DoubleType(), SPLIT_BLOCK)


def _extreme(builder: Any, vector: Any, is_before: Any) -> Any:
    """The vector's first element in the order of `is_before`, repeated in every element."""
    for bit in range(SPLIT_BLOCK.bit_length() - 1):
        other = pick(builder, vector, (k ^ (1 << bit) for k in range(SPLIT_BLOCK)))
        vector = builder.select(is_before(other, vector), other, vector)
    return vector


def _scores(builder: Any, node: list[Any], weight_sum: Any, target_sum: Any) -> Any:
    all_first, all_second, two_classes, count_bits, least_weight, least_rows = node
    sides = weight_sum, builder.sub(all_first, weight_sum)
    weights = [builder.ashr(side, count_bits) for side in sides]
    rows = [builder.sub(s, builder.shl(w, count_bits)) for s, w in zip(sides, weights, strict=True)]
    left, right = (builder.sitofp(weight, _FLOATS) for weight in weights)

    def squared_contrast(sums: Any) -> Any:
        on_left, on_right = (builder.sitofp(both, _FLOATS) for both in sums)
        contrast = builder.fsub(builder.fmul(on_left, right), builder.fmul(on_right, left))
        return builder.fmul(contrast, contrast)

    sums = target_sum, builder.sub(all_second, target_sum)
    terms, others = squared_contrast(sums), squared_contrast(map(builder.sub, weights, sums))
    terms = builder.select(two_classes, builder.fadd(terms, others), terms)
    scores = builder.fdiv(terms, builder.fmul(left, right))
    for both, least in ((weights, least_weight), (rows, least_rows)):
        fewer = builder.select(builder.icmp_signed("<", *both), *both)
        scores = builder.select(builder.icmp_signed("<", fewer, least), _FLOATS(NO_SPLIT), scores)
    return scores


@intrinsic
def first_best_split(_: Any, node: Any, weight_sums: Any, target_sums: Any, n_splits: Any) -> Any:
    """The best score of the splits whose left sides have these sums, and the first that has it.

    Reads up to SPLIT_BLOCK sums past the end.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        everywhere = partial(repeated, builder, length=SPLIT_BLOCK)
        fields = cgutils.unpack_tuple(builder, args[0])
        fields = [everywhere(item) if item.type == _INT64 else item for item in fields]
        arrays = [context.make_array(signature.args[k])(context, builder, args[k]) for k in (1, 2)]
        best = cgutils.alloca_once_value(builder, _FLOATS(NO_SPLIT))
        places, end = cgutils.alloca_once_value(builder, _INTS(0)), everywhere(args[3])
        with cgutils.for_range_slice(builder, _INT64(0), args[3], _INT64(SPLIT_BLOCK)) as (at, _):
            scores = _scores(builder, fields, *(load(builder, item, at, _INTS) for item in arrays))
            item = builder.add(everywhere(at), _INTS(list(range(SPLIT_BLOCK))))
            better = builder.fcmp_ordered(">", scores, builder.load(best))
            better = builder.and_(better, builder.icmp_signed("<", item, end))
            builder.store(builder.select(better, scores, builder.load(best)), best)
            builder.store(builder.select(better, item, builder.load(places)), places)
        top = _extreme(builder, builder.load(best), lambda a, b: builder.fcmp_ordered(">", a, b))
        is_top = builder.fcmp_ordered("==", builder.load(best), top)
        tied = builder.select(is_top, builder.load(places), end)
        place = _extreme(builder, tied, lambda a, b: builder.icmp_signed("<", a, b))
        results = [builder.extract_element(item, ir.IntType(32)(0)) for item in (top, place)]
        return context.make_tuple(builder, signature.return_type, results)

    return types.Tuple([types.float64, types.int64])(
        node, weight_sums, target_sums, types.int64
    ), generate
