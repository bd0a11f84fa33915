"""Compiling a kernel for one format of sums, so that its loops over words have no branches."""

from gpuensemble_kernels.common.boosting.records import Layout
from gpuensemble_kernels.common.compile import i64
from gpuensemble_kernels.cuda.boosting.records import SumFormat
from gpuensemble_kernels.cuda.toolchain import device


def format_of(layout: Layout) -> SumFormat:
    """Classes are counted at run time, or each number of them would need a compilation."""
    if layout.classifies:
        return SumFormat(True, 0, 0, 0)
    return SumFormat(False, layout.width, layout.rows_word, layout.weight_word)


def is_plain(fixed: SumFormat) -> bool:
    """Just Hessians and gradients. Only then does a kernel fit in fewer registers with no spill."""
    return not fixed.classifies and fixed.width == 2


@device
def fixed_layout(layout: Layout, fixed: SumFormat) -> Layout:
    """The same layout, with constants in it wherever `fixed` is one."""
    if fixed.classifies:
        width, rows_word, n_channels = layout.width, layout.rows_word, layout.n_channels
    else:
        width, rows_word, n_channels = i64(fixed.width), i64(fixed.rows_word), i64(1)
    sizes = layout.n_cells, n_channels, i64(1)
    return Layout(
        layout.max_nodes, width, rows_word, i64(fixed.weight_word), *sizes, fixed.classifies
    )
