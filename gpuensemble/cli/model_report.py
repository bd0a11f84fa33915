"""The page of `train --report`: one model, judged by its out-of-fold predictions."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import metrics

from gpuensemble import plots
from gpuensemble.cli import page, scores
from gpuensemble.cli.out_of_fold import OutOfFold
from gpuensemble.cli.page import USUAL, Picture, element
from gpuensemble.cli.problem import Problem
from gpuensemble.cli.scores import Scored
from gpuensemble.core.text import shortened
from gpuensemble.data.targets import places_among
from gpuensemble.estimators._base.prediction_scores import usual_scoring

#: From whether rows have a class, its probabilities and their weights, to a line's x and y.
_Curve = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

_MOST_CURVES, _MOST_CONFUSED, _MOST_POINTS, _CALIBRATION_BINS = 6, 12, 5000, 10
_GUIDE = {"color": "0.6", "linestyle": "--", "linewidth": 1}


def write_model_report(
    path: Path,
    name: str,
    family: str,
    fitted: Any,
    problem: Problem,
    found: OutOfFold,
    later: Scored | None,
    explanations: list[Picture],
    seed: int,
) -> None:
    """`later` has the scores on the latest rows, which then take the place of the folds'."""
    summary = (
        f"{problem.task.capitalize()} from {fitted.n_features_in_:,} features. "
        f"{'Pictures' if later else 'Scores and pictures'} are of {len(found.y):,} rows, each "
        "predicted by models that did not train on it. "
        + (f"Scores are of the latest {later.n_rows:,} rows. " if later else "")
        + "The baseline answers with the mean, or the classes' shares, of "
        + ("the earlier rows." if later else "all rows.")
    )
    cells = [("", *row) for row in (later or found.scored).cells(family)]
    parts = [element("p", summary), page.table(cells)]
    if hasattr(fitted, "leaderboard_"):
        method = "The model is the members' weighted mean. Times are summed over the folds."
        metric = fitted.scoring or usual_scoring(problem.classifies)
        board = page.table(_leaderboard_cells(fitted.leaderboard_, metric))
        parts += [element("h2", "Leaderboard"), element("p", method), board]
    weights = np.ones(len(found.y)) if found.weights is None else found.weights
    if problem.classifies:
        pictures = [*_of_classes(fitted.classes_, found, weights)]
    else:
        pictures = [*_of_values(found, weights, seed)]
    if hasattr(fitted, "feature_importances_"):
        draw = partial(plots.plot_importances, fitted, n_shown=15)
        pictures.append(("The most important features", USUAL, lambda ax: draw(ax=ax)))
    parts += [element("h2", "Pictures"), page.figures([*pictures, *explanations])]
    page.write_page(path, f"{type(fitted).__name__} for {problem.target} in {name}", parts)


def _leaderboard_cells(board: dict[str, np.ndarray], metric: str) -> list[tuple[str, ...]]:
    rows = zip(
        *(board[name] for name in ("member", "oof_score", "weight", "fit_time")), strict=True
    )
    return [("rank", "member", scores.title(metric), "weight", "seconds")] + [
        (str(rank), member, scores.formatted(metric, score), f"{weight:.2f}", f"{seconds:.2f}")
        for rank, (member, score, weight, seconds) in enumerate(rows, 1)
    ]


def _roc(has_class: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> Any:
    return metrics.roc_curve(has_class, chances, sample_weight=weights)[:2]


def _precision_recall(has_class: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> Any:
    return metrics.precision_recall_curve(has_class, chances, sample_weight=weights)[1::-1]


def _calibration(has_class: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> Any:
    """scikit-learn's `calibration_curve` takes no weights."""
    bins = np.minimum(chances * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    totals = np.bincount(bins, weights)
    sums = (np.bincount(bins, weights * each) for each in (chances, has_class))
    return [each[totals > 0] / totals[totals > 0] for each in sums]


def _of_classes(classes: np.ndarray, found: OutOfFold, weights: np.ndarray) -> Iterator[Picture]:
    actual, predicted = (places_among(y, classes) for y in (found.y, found.predictions["predict"]))
    totals = np.bincount(actual, weights, len(classes))
    largest = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    drawn = largest[1:] if len(largest) == 2 else np.sort(largest[:_MOST_CURVES])
    names = [shortened(label, 20) for label in classes.tolist()]

    def curves(curve: _Curve, x_title: str, y_title: str, ax: Any) -> None:
        chances, marker = found.predictions["predict_proba"], "o" if curve is _calibration else ""
        lines = [
            ax.plot(*curve(actual == place, chances[:, place], weights), marker=marker)[0]
            for place in drawn
        ]
        if curve is not _precision_recall:
            ax.plot([0, 1], [0, 1], **_GUIDE)
        ax.set(xlabel=x_title, ylabel=y_title, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        for text in ax.legend(lines, [names[place] for place in drawn]).get_texts():
            text.set_parse_math(False)

    def which(most: int) -> str:
        return f", for the {most} largest classes" * (len(largest) > most)

    if "predict_proba" in found.predictions and len(largest) > 1:
        for caption, curve, x_title, y_title in (
            ("ROC", _roc, "false positive rate", "true positive rate"),
            ("Precision and recall", _precision_recall, "recall", "precision"),
            ("Calibration", _calibration, "predicted probability", "share of rows in the class"),
        ):
            yield caption + which(_MOST_CURVES), USUAL, partial(curves, curve, x_title, y_title)
    shown = np.sort(largest[:_MOST_CONFUSED])
    counts = np.array(
        [np.bincount(predicted, weights * (actual == k), len(classes)) for k in shown]
    )
    draw = partial(_plot_confusion, counts[:, shown], totals[shown], [names[k] for k in shown])
    yield "Confusion" + which(_MOST_CONFUSED), USUAL, draw


def _plot_confusion(counts: np.ndarray, totals: np.ndarray, names: list[str], ax: Any) -> None:
    shares = counts / totals[:, None]
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        text = f"{count:,.0f}" if count.is_integer() or count >= 100 else f"{count:.3g}"
        colour, size = "white" if shares[row, column] > 0.6 else "black", min(10, 90 / len(names))
        ax.text(column, row, text, ha="center", va="center", color=colour, size=size)
    ax.set_xticks(range(len(names)), names, parse_math=False, rotation=30, ha="right")
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set(xlabel="predicted", ylabel="true")


def _of_values(found: OutOfFold, weights: np.ndarray, seed: int) -> Iterator[Picture]:
    counted = np.flatnonzero(weights)
    rows = np.random.default_rng(seed).permutation(counted)[:_MOST_POINTS]
    actual, predicted = found.y[rows], found.predictions["predict"][rows]

    def points(x: np.ndarray, y: np.ndarray, titles: tuple[str, str], slope: int, ax: Any) -> None:
        ax.scatter(x, y, s=9, alpha=0.4, linewidths=0, rasterized=True)
        ends = np.array([x.min(), x.max()])
        ax.plot(ends, slope * ends, **_GUIDE)
        ax.set(xlabel=titles[0], ylabel=titles[1])

    which = f", for {len(rows):,} drawn rows" * (len(rows) < len(counted))
    draw = partial(points, actual, predicted, ("true", "predicted"), 1)
    yield "Predicted against true" + which, USUAL, draw
    draw = partial(points, predicted, actual - predicted, ("predicted", "true less predicted"), 0)
    yield "Residuals" + which, USUAL, draw
