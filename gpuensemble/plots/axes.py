"""What all plots share."""

from collections.abc import Iterable
from typing import Any

from gpuensemble.core.extras import optional_module
from gpuensemble.core.text import shortened


def axes_for(ax: Any, width: float = 6.4, height: float = 4.0) -> Any:
    if ax is not None:
        return ax
    pyplot = optional_module("matplotlib.pyplot", "plot")
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def name_bars(ax: Any, names: Iterable[Any]) -> None:
    """Label horizontal bars from the top down. Dollar signs in names are not read as formulas."""
    labels = [shortened(name, 32) for name in names]
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set_ylim(len(labels) - 0.4, -0.6)
