"""A comparison as one HTML page, which needs no other file and runs no script."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuensemble import inspection, plots
from gpuensemble.cli.problem import Problem
from gpuensemble.cli.scores import as_shown, formatted, title
from gpuensemble.cli.splits import Split, part_of
from gpuensemble.core.extras import optional_module
from gpuensemble.core.text import printable
from gpuensemble.io.atomic import replacing
from gpuensemble.plots.axes import name_bars

#: What `compare --json` prints.
Comparison = dict[str, Any]
#: A caption, the width and height in inches, and what draws it on `ax`.
Picture = tuple[str, tuple[float, float], Callable[..., Any]]

_MOST_ROWS = 7500, 2500  # for the pictures' result fits, and held out from them
_BOOTSTRAPS = 10
_UNWEIGHTED = " The errors that they show, and the bootstraps, count every row alike."
_USUAL = 6.0, 3.8
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff;
  max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }}
h1 {{ font-size: 1.5rem; }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal; }}
th, td {{ padding: .3rem min(1rem, 1.5vw); border-bottom: 1px solid #ddd; text-align: right; }}
th:nth-child(2), td:nth-child(2) {{ text-align: left; }}
main {{ display: grid; gap: 2rem;
  grid-template-columns: repeat(auto-fit, minmax(min(28rem, 100%), 1fr)); }}
figure {{ margin: 0; }}
figure.wide {{ grid-column: 1 / -1; }}
figcaption {{ font-weight: 600; }}
img {{ width: 100%; }}
</style>
<h1>{title}</h1>
<p>{summary}</p>
<table>{table}</table>
{failures}
<h2>Pictures</h2>
<p>{method}</p>
<main>{figures}</main>
</html>
"""


def table_cells(comparison: Comparison) -> list[tuple[str, ...]]:
    first, *others = map(title, comparison["baseline"]["metrics"])
    cells: list[tuple[str, ...]] = [("rank", "model", first, "spread", *others, "seconds")]
    for rank, result in [*enumerate(comparison["results"], 1), ("", comparison["baseline"])]:
        first, *rest = (formatted(*pair) for pair in result["metrics"].items())
        figures = first, f"{result['std']:.4f}", *rest, f"{result['seconds']:.2f}"
        failed = "-", result["model"], "failed", *[""] * (len(figures) - 1)
        cells.append(failed if result["error"] else (str(rank), result["model"], *figures))
    return cells


def _text(value: object) -> str:
    return html.escape(printable(value))


def write_report(
    path: Path,
    name: str,
    comparison: Comparison,
    problem: Problem,
    fold: Split,
    make: Callable[[str], Any],
    seed: int,
) -> None:
    shuffled = np.random.default_rng(seed).permutation
    train, test = (
        part_of(problem, shuffled(rows)[:most]) for rows, most in zip(fold, _MOST_ROWS, strict=True)
    )
    pictures = _pictures(comparison, make, (train.X, train.y, test.X, test.y), train.weights, seed)
    page = _PAGE.format(
        title=_text(f"Ensembles for {problem.target} in {name}"),
        summary=_text(
            f"{problem.task.capitalize()} of {comparison['rows']:,} rows from "
            f"{len(comparison['features']):,} features, in {comparison['folds']} folds on "
            f"{comparison['device']}. "
            "The spread is the standard deviation over folds, and the time is for all folds. "
            "The baseline answers with the mean, or the classes' shares, of its training rows."
        ),
        table="".join(
            "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in row) + "</tr>\n"
            for number, row in enumerate(table_cells(comparison))
            for tag in ["td" if number else "th"]
        ),
        failures="".join(
            f"<p>{result['model']} failed: {_text(result['error'])}</p>"
            for result in comparison["results"]
            if result["error"]
        ),
        method=f"All but the first are of fits to {len(train.y):,} rows of the last fold, with "
        f"{len(test.y):,} held out." + _UNWEIGHTED * (train.weights is not None),
        figures="\n".join(_figure(*picture) for picture in pictures),
    )
    with replacing(path, "w", encoding="utf-8") as file:
        file.write(page)


def _plot_scores(comparison: Comparison, ax: Any) -> None:
    results = [row for row in (*comparison["results"], comparison["baseline"]) if not row["error"]]
    for place, result in enumerate(results):
        scores, mean = (as_shown(comparison["metric"], result[name]) for name in ("scores", "mean"))
        ax.plot(scores, [place] * len(scores), "o", color="C0", alpha=0.45)
        ax.plot(mean, place, "k|", markersize=16, markeredgewidth=2)
    name_bars(ax, (result["model"] for result in results))
    ax.set_xlabel(title(comparison["metric"]))


def _pictures(
    comparison: Comparison, make: Callable[[str], Any], split: tuple, weights: Any, seed: int
) -> Iterator[Picture]:
    @cache
    def fitted(family: str) -> Any:
        return make(family).fit(*split[:2], weights)

    def of(family: str, plot: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
        return lambda ax: plot(fitted(family), *arguments, ax=ax)

    def bias_and_variance(ax: Any) -> None:
        options = {"n_rounds": _BOOTSTRAPS, "random_state": seed}
        names = ("decision-tree", "bagging", "random-forest", "gradient-boosting")
        results = {name: inspection.bias_variance(make(name), *split, **options) for name in names}
        plots.plot_bias_variance(results, ax=ax)

    def kappa_and_error(ax: Any) -> None:
        for family in ("random-forest", "extra-trees", "bagging"):
            plots.plot_kappa_error(fitted(family), *split[2:], label=family, ax=ax)

    yield "Each fold's score, and the mean", _USUAL, partial(_plot_scores, comparison)
    yield f"Bias and variance, over {_BOOTSTRAPS} bootstraps", _USUAL, bias_and_variance
    for by in ("impurity", "depth"):
        draw = of("random-forest", partial(plots.plot_importances, n_shown=15), by)
        yield f"The random forest's features, by {by}", _USUAL, draw
    for family in ("random-forest", "gradient-boosting"):
        draw = of(family, plots.plot_error_curve, *split)
        yield f"The error of {family} as it grows", _USUAL, draw
    if comparison["task"] == "classification":
        yield "Pairs of trees: agreement and error", _USUAL, kappa_and_error
    yield "The top of a single tree", (12.0, 5.0), of("decision-tree", plots.plot_tree)


def _figure(caption: str, inches: tuple[float, float], draw: Callable[..., Any]) -> str:
    matplotlib, drawing = optional_module("matplotlib", "plot"), io.BytesIO()
    canvas = optional_module("matplotlib.figure", "plot").Figure(inches, layout="constrained")
    try:
        draw(canvas.subplots())
    except ValueError as error:
        return f"<p>{_text(caption)} could not be drawn: {_text(error)}</p>"
    # The browser sets the text, so names in any script are shown.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas.savefig(drawing, format="svg", dpi=150, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
    return (
        f'<figure class="{"usual" if inches == _USUAL else "wide"}"><figcaption>{_text(caption)}'
        f'</figcaption><img alt="{_text(caption)}" src="{source}"></figure>'
    )
