"""TreeSHAP on the CPU. A thread takes a tile of rows through each split, in vectors."""

from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.shap import ShapTrees, ShapWorkspace, pass_explainer
from gpuensemble_kernels.cpu.compile import inlined, kernel
from gpuensemble_kernels.cpu.intrinsics import assume_no_overlap

TILE = 128


@inlined
def _add(totals: Array, slot: int, row: int, amount: int) -> None:
    totals[slot, row] += amount


_explain_pass = inlined(pass_explainer(_add))


@kernel
def add_shap_values(
    trees: ShapTrees, codes: Array, work: ShapWorkspace, first: int, end: int, totals: Array
) -> None:
    """Add to totals[slot, first:end]."""
    assume_no_overlap()
    for row in range(first, end, len(work.amount)):
        for number in range(len(trees.passes)):
            n_lanes = min(len(work.amount), end - row)
            _explain_pass(trees, number, codes, work, 0, n_lanes, row, totals)
