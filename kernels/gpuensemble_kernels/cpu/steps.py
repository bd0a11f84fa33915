"""Kernels made from steps that are written once for both targets."""

import functools
from collections.abc import Callable
from typing import Any

from gpuensemble_kernels.common.boosting import gradients
from gpuensemble_kernels.common.boosting.losses import MULTINOMIAL
from gpuensemble_kernels.common.boosting.records import RowPass
from gpuensemble_kernels.common.compile import Array, u64
from gpuensemble_kernels.cpu.boosting import multinomial
from gpuensemble_kernels.cpu.compile import kernel
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap


@functools.cache
def for_each(step: Callable[..., None]) -> Callable[..., None]:
    """The kernel that calls `step` for a range of items."""

    def items(first: int, end: int, arguments: tuple[Any, ...]) -> None:
        for item in range(first, end):
            step(item, *arguments)

    return kernel(items, step.__name__)


@functools.cache
def over_rows(row_pass: RowPass, variant: int) -> Callable[..., tuple[int, int, int, int]]:
    """The kernel that runs a row pass on a range of one lane's rows."""
    if row_pass == gradients.FIND_GRADIENTS and variant == MULTINOMIAL:
        return multinomial.find_gradients
    if row_pass == gradients.QUANTISE_GRADIENTS and variant & gradients.SEVERAL_TREES:
        return multinomial.quantise_gradients
    prepare, step, takes_maxima = row_pass.prepare, row_pass.step, row_pass.takes_maxima

    def rows(
        state: Any, totals: Array, round_: int, lane: int, first: int, end: int
    ) -> tuple[int, int, int, int]:
        """The tallies of one lane's rows [first, end)."""
        assume_no_overlap()
        shared, a, b, c, d = prepare(state, totals, round_, lane), 0, 0, 0, 0
        for row in range(u64(first), u64(end)):
            w, x, y, z = step(variant, state, shared, lane, row)
            if takes_maxima:
                a, b, c, d = max(a, w), max(b, x), max(c, y), max(d, z)
            else:
                a, b, c, d = a + w, b + x, c + y, d + z
        return a, b, c, d

    return kernel(rows, f"{step.__name__}{variant}")
