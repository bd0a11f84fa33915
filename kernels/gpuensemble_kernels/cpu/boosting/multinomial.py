"""The row passes of multiclass log loss, with rows in the inner loop so that it vectorises."""

import numpy as np

from gpuensemble_kernels.common.arithmetic import exp
from gpuensemble_kernels.common.boosting import gradients as passes
from gpuensemble_kernels.common.boosting.gradients import GradientArrays, Tallies
from gpuensemble_kernels.common.compile import Array, u64
from gpuensemble_kernels.cpu.compile import kernel
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap, stack_array

_TILE = 256


@kernel
def find_gradients(
    state: GradientArrays, totals: Array, round_: int, lane: int, first: int, end: int
) -> Tallies:
    """`gradients.find_gradients` for one lane's rows [first, end)."""
    assume_no_overlap()
    top_raw = stack_array(_TILE, np.float64)
    true_raw = stack_array(_TILE, np.float64)
    others = stack_array(_TILE, np.float64)
    scale = stack_array(_TILE, np.float64)
    top = stack_array(_TILE, np.int64)
    first_tree, end_tree = lane * state.per_lane, (lane + 1) * state.per_lane
    gradient_peak, hessian_peak, loss_peak, held_out_peak = 0, 0, 0, 0
    for start in range(u64(first), u64(end), u64(_TILE)):
        n = min(u64(_TILE), u64(end) - start)
        for i in range(n):
            top[i], top_raw[i], others[i] = first_tree, state.raw[first_tree, start + i], 0.0
        for tree in range(first_tree, end_tree):
            for i in range(n):
                raw = state.raw[tree, start + i]
                is_true_class = passes.is_true_class(state, lane, tree, start + i)
                true_raw[i] = raw if is_true_class else true_raw[i]
                top[i] = tree if raw > top_raw[i] else top[i]
                top_raw[i] = raw if raw > top_raw[i] else top_raw[i]
        for tree in range(first_tree, end_tree):
            for i in range(n):
                odds = exp(state.raw[tree, start + i] - top_raw[i])
                passes.store_gpair(state, tree, start + i, odds, odds)
                others[i] += odds if tree != top[i] else 0.0
        for i in range(n):
            scale[i], cost = passes.scale_and_cost(top_raw[i], true_raw[i], others[i])
            tallies = passes.store_loss(state, lane, start + i, cost, 0, 0)
            loss_peak, held_out_peak = max(loss_peak, tallies[2]), max(held_out_peak, tallies[3])
        for tree in range(first_tree, end_tree):
            for i in range(n):
                gradient, hessian = passes.store_class(
                    state, lane, tree, start + i, tree == top[i], others[i], scale[i]
                )
                trains = -passes.trains(state, lane, start + i)
                gradient_peak = max(gradient_peak, gradient & trains)
                hessian_peak = max(hessian_peak, hessian & trains)
    return gradient_peak, hessian_peak, loss_peak, held_out_peak


@kernel
def quantise_gradients(
    state: GradientArrays, totals: Array, round_: int, lane: int, first: int, end: int
) -> Tallies:
    """`gradients.quantise_gradients` for one lane's rows [first, end)."""
    assume_no_overlap()
    scales, a, b, c, d = passes.scales_of(state, totals, round_, lane), 0, 0, 0, 0
    flags = passes.SUBSAMPLED * (len(state.places) > 0) + passes.COPIED * (len(state.copies) > 0)
    for row in range(u64(first), u64(end)):
        w, x, y, z = passes.change_role(flags, state, scales, lane, row)
        a, b, c, d = a + w, b + x, c + y, d + z
    for tree in range(lane * state.per_lane, (lane + 1) * state.per_lane):
        if flags & passes.COPIED:
            for row in range(u64(first), u64(end)):
                passes.quantise_gpair(passes.COPIED, state, scales, lane, tree, row)
        else:
            for row in range(u64(first), u64(end)):
                passes.quantise_gpair(0, state, scales, lane, tree, row)
    return a, b, c, d
