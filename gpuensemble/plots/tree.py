"""A drawing of one tree."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.export.text import NodeDescriptions
from gpuensemble.plots.axes import axes_for

_MOST_BOXES_ACROSS = 64
_LINE_CHARACTERS = 20
_BOX_INCHES = 1.5, 1.25  # at the full size of type
_FULL_POINTS = 8


@with_shared_text
def plot_tree(
    model: Any,
    *,
    tree: int = 0,
    feature_names: Sequence[str] | None = None,
    max_depth: int | None = 3,
    decimals: int | None = None,
    ax: Any = None,
) -> Any:
    """Draw the top of a fitted tree, or of one tree of an ensemble.

    Parameters
    ----------
    model : estimator
        A fitted decision tree of gpuensemble, or an ensemble of them.
    $tree $feature_names
    max_depth : int or None, default=3
        The depth at which to stop; None draws all. Over 64 boxes side by side is a `ValueError`.
    $decimals $ax

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import DecisionTreeClassifier
    >>> from gpuensemble.plots import plot_tree
    >>> X, y = load_iris(return_X_y=True)
    >>> tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y)
    >>> len(plot_tree(tree).lines)  # one for each branch
    4
    """
    descriptions = NodeDescriptions(model, tree, feature_names, decimals)
    view, depths, waiting, ends = descriptions.view, {}, [(0, 0)], []
    while waiting:
        node, depth = waiting.pop()
        depths[node] = depth
        if view.children_left[node] < 0 or (max_depth is not None and depth >= max_depth):
            ends.append(node)
        else:
            waiting += [(view.children_right[node], depth + 1), (node + 1, depth + 1)]
    if len(ends) > _MOST_BOXES_ACROSS:
        raise ValueError(
            f"That would draw {len(ends)} boxes side by side, and the limit is "
            f"{_MOST_BOXES_ACROSS}. Lower max_depth, or use export_text."
        )
    n_levels = max(depths.values()) + 1
    inches = np.multiply(_BOX_INCHES, (len(ends), n_levels))
    ax = axes_for(ax, *inches + 0.2)
    available = ax.get_position().size * ax.figure.get_size_inches()
    points = _FULL_POINTS * min(1.0, *(1.2 * available / inches))
    across = {node: float(place) for place, node in enumerate(ends)}
    for node in reversed(depths):
        children = () if node in across else (node + 1, view.children_right[node])
        across.setdefault(node, sum(across[child] for child in children) / 2)
        for child, answer in zip(children, ("yes", "no"), strict=False):
            takes_missing = view.missing_go_to_left[node] == (answer == "yes")
            line = [across[node], across[child]], [depths[node], depths[child]]
            ax.plot(*line, color="0.6", linewidth=1)
            answer += ", or missing" if takes_missing else ""
            x, y = np.mean(line, axis=1)
            _write(ax, x, y, answer, points - 1, fc="white", ec="none", pad=0.1)
        n_rows, is_leaf = int(view.n_node_samples[node]), view.children_left[node] < 0
        lines = [descriptions.tests(node)[0] if children else descriptions.outcome(node)]
        lines.append(
            f"{n_rows:,} row{'s' * (n_rows != 1)}"
            + ", more splits" * (not is_leaf and not children)
        )
        text = "\n".join(textwrap.fill(part, _LINE_CHARACTERS, max_lines=3) for part in lines)
        colour = "#e8f0f8" if children else "#fdf0dc"
        _write(ax, across[node], depths[node], text, points, fc=colour, ec="0.4")
    ax.set(xlim=(-0.5, len(ends) - 0.5), ylim=(n_levels - 0.6, -0.4))
    ax.set_axis_off()
    return ax


def _write(ax: Any, x: float, y: float, text: str, points: float, **box: Any) -> None:
    box = {"boxstyle": "round", **box}
    ax.text(x, y, text, fontsize=points, ha="center", va="center", bbox=box, parse_math=False)
