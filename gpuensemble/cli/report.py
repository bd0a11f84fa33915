"""The page of `compare --report`, and its table and verdict, which the terminal shows too."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuensemble import inspection, plots
from gpuensemble.cli import page
from gpuensemble.cli.page import USUAL, Picture, element
from gpuensemble.cli.problem import Problem
from gpuensemble.cli.scores import as_shown, formatted, title
from gpuensemble.cli.splits import Split, part_of
from gpuensemble.plots.axes import name_bars

#: What `compare --json` prints.
Comparison = dict[str, Any]

_MOST_ROWS = 7500, 2500  # for the pictures' result fits, and held out from them
_BOOTSTRAPS = 10
_UNWEIGHTED = " The errors that they show, and the bootstraps, count every row alike."


def table_cells(comparison: Comparison) -> list[tuple[str, ...]]:
    first, *others = map(title, comparison["baseline"]["metrics"])
    cells: list[tuple[str, ...]] = [("rank", "model", first, "spread", *others, "seconds")]
    for rank, result in [*enumerate(comparison["results"], 1), ("", comparison["baseline"])]:
        first, *rest = (formatted(*pair) for pair in result["metrics"].items())
        figures = first, f"{result['std']:.4f}", *rest, f"{result['seconds']:.2f}"
        failed = "-", result["model"], "failed", *[""] * (len(figures) - 1)
        cells.append(failed if result["error"] else (str(rank), result["model"], *figures))
    return cells


def failures(comparison: Comparison) -> list[str]:
    return ["{model} failed: {error}".format_map(r) for r in comparison["results"] if r["error"]]


def verdict(comparison: Comparison) -> str:
    """Which model to take. It leads up to the command that trains that one."""
    (best, *others), metric = comparison["results"], comparison["metric"]
    text = (
        f"Take {best['model']}: it has the best {title(metric)}, {formatted(metric, best['mean'])}."
    )
    if not best["mean"] > comparison["baseline"]["mean"]:
        text = f"No model beats the constant baseline. The nearest is {best['model']}."
    least = best["mean"] - best["std"] / math.sqrt(comparison["folds"])
    close = [r for r in others if r["mean"] >= least and r["seconds"] < best["seconds"] / 2]
    if close:
        text += f" If time matters, {close[0]['model']} is within a standard error, and faster."
    return f"{text} To train {best['model']}:"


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
    summary = (
        f"{problem.task.capitalize()} of {comparison['rows']:,} rows from "
        f"{len(comparison['features']):,} features, in {comparison['folds']} folds on "
        f"{comparison['device']}. "
        "The spread is the standard deviation over folds, and the time is for all folds. "
        "The baseline answers with the mean, or the classes' shares, of its training rows."
    )
    method = (
        f"All but the first are of fits to {len(train.y):,} rows of the last fold, with "
        f"{len(test.y):,} held out." + _UNWEIGHTED * (train.weights is not None)
    )
    parts = [
        element("p", verdict(comparison)),
        element("pre", comparison["command"]),
        element("h2", "Scores"),
        element("p", summary),
        page.table(table_cells(comparison)),
        *(element("p", line) for line in failures(comparison)),
        element("h2", "Pictures"),
        element("p", method),
        page.figures(pictures),
    ]
    page.write_page(path, f"Ensembles for {problem.target} in {name}", parts)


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

    yield "Each fold's score, and the mean", USUAL, partial(_plot_scores, comparison)
    yield f"Bias and variance, over {_BOOTSTRAPS} bootstraps", USUAL, bias_and_variance
    for by in ("impurity", "depth"):
        draw = of("random-forest", partial(plots.plot_importances, n_shown=15), by)
        yield f"The random forest's features, by {by}", USUAL, draw
    for family in ("random-forest", "gradient-boosting"):
        draw = of(family, plots.plot_error_curve, *split)
        yield f"The error of {family} as it grows", USUAL, draw
    if comparison["task"] == "classification":
        yield "Pairs of trees: agreement and error", USUAL, kappa_and_error
    yield "The top of a single tree", (12.0, 5.0), of("decision-tree", plots.plot_tree)
