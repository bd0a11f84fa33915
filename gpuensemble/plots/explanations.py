"""Plots of SHAP values."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from scipy.stats import rankdata

from gpuensemble.core.arrays import to_host
from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.core.text import shortened
from gpuensemble.data.shown import as_text
from gpuensemble.plots.axes import axes_for, name_bars

_MOST_POINTS, _SWARM_BINS = 2000, 80
_RAISES, _LOWERS, _NEITHER = "#b40426", "#3b4cc0", "0.55"


def _one_output(result: Mapping[str, Any], output: int | None, n_shown: int) -> tuple[Any, Any]:
    """Values [row, column] and base values [row]."""
    values, base = result["values"], result["base_values"]
    if values.ndim > base.ndim + 1:
        raise ValueError("These are interaction values. Call shap_values without interactions.")
    if n_shown < 1:
        raise ValueError(f"n_shown must be at least 1; got {n_shown}.")
    n_outputs = 1 if base.ndim == 1 else base.shape[1]
    output = n_outputs - 1 if output is None and n_outputs <= 2 else output
    if not (isinstance(output, Integral) and 0 <= int(output) < n_outputs):
        raise ValueError(
            f"output must be a position from 0 to {n_outputs - 1}, such as a class's in classes_; "
            f"got {output!r}."
        )
    return (values, base) if base.ndim == 1 else (values[..., output], base[:, output])


def _ranks(column: np.ndarray) -> np.ndarray:
    """From 0 to 1; NaN for text and missing values."""
    numbers = np.array([np.nan if isinstance(value, str) else value for value in column], float)
    return (rankdata(numbers, nan_policy="omit") - 0.5) / max(1, np.isfinite(numbers).sum())


def _swarm(x: np.ndarray, span: float) -> np.ndarray:
    """Offsets from a line, which are larger where more points lie close together."""
    cells = np.floor(x / span * _SWARM_BINS)
    turns = rankdata(cells, "ordinal") - rankdata(cells, "min")
    return 0.4 * ((turns + 1) // 2) * (-1) ** turns / (turns.max() / 2 + 1)


@with_shared_text
def plot_shap_summary(
    result: Mapping[str, Any], *, output: int | None = None, n_shown: int = 15, ax: Any = None
) -> Any:
    """Draw every row's SHAP value as a point, for the columns whose values are largest.

    A point is red where the column's own value is high, blue where it is low, and grey for a
    category, a date or a missing value. Of over 2,000 rows, evenly spaced ones are drawn.

    Parameters
    ----------
    $result $output
    n_shown : int, default=15
        The most columns to show.
    $ax

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gpuensemble import GradientBoostingRegressor
    >>> from gpuensemble.inspection import shap_values
    >>> from gpuensemble.plots import plot_shap_summary
    >>> X, y = load_diabetes(return_X_y=True)
    >>> result = shap_values(GradientBoostingRegressor(random_state=0).fit(X, y), X)
    >>> len(plot_shap_summary(result, n_shown=4).get_yticklabels())
    4
    """
    values = to_host(_one_output(result, output, n_shown)[0])
    shown = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:n_shown]
    rows = slice(None, None, -(-len(values) // _MOST_POINTS))
    values, data = values[rows, shown].T, to_host(result["data"][rows])[:, shown].T
    span = np.ptp(values) or 1.0
    heights = [place + _swarm(own, span) for place, own in enumerate(values)]
    ax = axes_for(ax, height=1.4 + 0.32 * len(shown))
    ax.axvline(0, color="0.8", linewidth=1, zorder=0)
    style = {"s": 8, "linewidths": 0, "rasterized": True, "cmap": "coolwarm", "vmin": 0, "vmax": 1}
    points = ax.scatter(
        values, heights, c=np.ravel([*map(_ranks, data)]), plotnonfinite=True, **style
    )
    points.set_cmap(points.get_cmap().with_extremes(bad=_NEITHER))
    scale = ax.figure.colorbar(points, ax=ax, aspect=40, label="the column's value")
    scale.set_ticks([0, 1], labels=["low", "high"])
    name_bars(ax, [result["feature_names"][j] for j in shown])
    ax.locator_params(axis="x", nbins=4)
    ax.set_xlabel("SHAP value")
    return ax


@with_shared_text
def plot_shap_waterfall(
    result: Mapping[str, Any],
    row: int = 0,
    *,
    output: int | None = None,
    n_shown: int = 10,
    ax: Any = None,
) -> Any:
    """Draw how one row's SHAP values lead from the base value to the model's output.

    Parameters
    ----------
    $result
    row : int, default=0
        The row's position.
    $output
    n_shown : int, default=10
        The most columns to show. The others share one bar.
    $ax

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from gpuensemble import DecisionTreeRegressor
    >>> from gpuensemble.inspection import shap_values
    >>> from gpuensemble.plots import plot_shap_waterfall
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0.0, 2.0, 10.0, 12.0]
    >>> plot_shap_waterfall(shap_values(DecisionTreeRegressor().fit(X, y), X), 3).get_xlabel()
    'from the base value 6 to the output 12'
    """
    values, base = _one_output(result, output, n_shown)
    if not (isinstance(row, Integral) and -len(values) <= row < len(values)):
        raise ValueError(f"row must be a position from 0 to {len(values) - 1}; got {row!r}.")
    values, base, data = to_host(values[row]), float(base[row]), to_host(result["data"][row])
    order = np.argsort(-np.abs(values), kind="stable")
    shown, others = order[:n_shown], order[n_shown:]
    cells = [shortened(as_text(data[j]), 16) for j in shown]
    names = [
        f"{shortened(result['feature_names'][j], 29 - len(cell))} = {cell}"
        for j, cell in zip(shown, cells, strict=True)
    ]
    steps = values[shown]
    if len(others):
        steps = np.r_[steps, values[others].sum()]
        names.append(f"{len(others):,} other column" + "s" * (len(others) > 1))
    ends = base + steps[::-1].cumsum()[::-1]
    ax = axes_for(ax, height=1.2 + 0.32 * len(steps))
    colours = np.where(steps > 0, _RAISES, _LOWERS)
    bars = ax.barh(range(len(steps)), steps, left=ends - steps, height=0.7, color=colours)
    ax.bar_label(bars, [as_text(step, "+") for step in steps], padding=3, size=8)
    for x, style in ((base, "--"), (ends[0], "-")):
        ax.axvline(x, color="0.75", linestyle=style, linewidth=1, zorder=0)
    ax.use_sticky_edges = False
    ax.margins(x=0.25)
    ax.locator_params(axis="x", nbins=4)
    name_bars(ax, names)
    texts = [as_text(x) for x in (base, ends[0])]
    texts = texts if texts[0] != texts[1] else [f"{x:,.10g}" for x in (base, ends[0])]
    ax.set_xlabel(f"from the base value {texts[0]} to the output {texts[1]}")
    return ax
