"""TreeSHAP on a GPU. A warp takes 32 rows through one tree, so its threads never diverge."""

from gpuensemble_kernels.common.compile import Array, i64
from gpuensemble_kernels.common.shap import ShapTrees, ShapWorkspace, pass_explainer
from gpuensemble_kernels.cuda import warp
from gpuensemble_kernels.cuda.toolchain import cuda, device, kernel
from gpuensemble_kernels.cuda.warp import WARP


@device
def _add(totals: Array, slot: int, row: int, amount: int) -> None:
    if amount:
        cuda.atomic.add(totals, (slot, row), amount)


_explain_pass = device(pass_explainer(_add))


@kernel
def add_shap_values(trees: ShapTrees, codes: Array, work: ShapWorkspace, totals: Array) -> None:
    """Add to totals[slot, row]. Each thread of the grid has a lane of `work`."""
    lane, n_rows = i64(cuda.grid(1)), totals.shape[1]
    n_tiles = (n_rows + WARP - 1) // WARP
    for job in range(lane >> 5, n_tiles * len(trees.passes), cuda.gridsize(1) >> 5):
        row = job % n_tiles * WARP + warp.thread()
        if row < n_rows:
            _explain_pass(trees, job // n_tiles, codes, work, lane, lane + 1, row, totals)
