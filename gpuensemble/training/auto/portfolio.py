"""The members that each effort trains. Their settings follow the table's size, never the clock."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuensemble.data.targets import Targets
from gpuensemble.training.auto.folds import Fold


@dataclass(frozen=True)
class Member:
    """A forest, whose every tree learns all rows of its fold."""

    name: str
    n_estimators: int  # on each fold
    max_features: float
    random_splits: bool = False  # one drawn threshold for each feature, as in Extra-Trees
    max_depth: int | None = None
    min_samples_leaf: int = 1


@dataclass(frozen=True)
class Boosting(Member):
    """Gradient boosting, which stops early on the rows that its fold holds out."""

    learning_rate: float = 0.04  # for 1,000 rows and one raw prediction
    subsample: float = 1.0
    l2_regularization: float = 3.0
    patience: int = 40
    has_log_link: bool = False  # Poisson loss, where the targets allow it


class Effort(NamedTuple):
    """What one value of `effort` trains."""

    n_folds: int
    members: tuple[Member, ...]  # in the order in which a time limit lets them run


_QUICK = Boosting("quick boosting", 500, 0.3, max_depth=5, learning_rate=0.12, patience=15)
_QUICK_RANDOM = Boosting(
    "quick random boosting", 500, 0.5, True, 7, learning_rate=0.12, patience=15
)
_PLAIN = Boosting("boosting", 2000, 0.4, max_depth=6, learning_rate=0.05, subsample=0.8)
_DEEP = replace(_PLAIN, name="deep boosting", max_features=0.25, max_depth=10, l2_regularization=20)
_SHALLOW_RANDOM = Boosting("shallow random boosting", 1000, 0.6, True, 4, learning_rate=0.08)
_DEEP_RANDOM = Boosting("deep random boosting", 2000, 0.4, True, 9, learning_rate=0.06)
_EXTRA_TREES = Member("extra-trees", 20, 0.5, random_splits=True)

EFFORTS = {
    "fast": Effort(4, (_QUICK, _QUICK_RANDOM, _EXTRA_TREES)),
    "balanced": Effort(
        5,
        (
            _QUICK,
            replace(_EXTRA_TREES, n_estimators=30),
            replace(_DEEP_RANDOM, has_log_link=True),
            _PLAIN,
            _SHALLOW_RANDOM,
        ),
    ),
    "best": Effort(
        10,
        (
            _QUICK,
            replace(_EXTRA_TREES, n_estimators=30),
            _DEEP_RANDOM,
            replace(_PLAIN, learning_rate=0.04),
            replace(_SHALLOW_RANDOM, learning_rate=0.06, subsample=0.8),
            Boosting("random boosting", 2000, 0.6, True, 7, subsample=0.8, has_log_link=True),
            _DEEP,
            Member("forest", 15, 0.33, min_samples_leaf=3),
        ),
    ),
}

_MOST_RATE = 0.3
_LEAST_SUBSAMPLED_ROWS = 100
_ROWS_PER_LEAF_ROW = 25_000  # a forest's leaves grow with the table, so that its size does not
_LEAST_ROUNDS = 60
_LOG_LINK_RANGE = 1e-100, 1e100  # of the largest target, so that its sums stay in float64


def _suits_log_link(targets: Targets, weights: np.ndarray, folds: list[Fold]) -> bool:
    """Whether the targets are amounts that differ by factors, and every fold has some."""
    values, counted = targets.values[0], targets.values[0, weights > 0]
    if targets.classes is not None or not 0 <= counted.min() < counted.max() / 4:
        return False
    is_in_range = _LOG_LINK_RANGE[0] < counted.max() < _LOG_LINK_RANGE[1]
    return is_in_range and all(values[fold.weights > 0].any() for fold in folds)


def members_for(
    effort: str, targets: Targets, weights: np.ndarray, folds: list[Fold]
) -> list[Member]:
    """The effort's members, sized for these rows. `weights` count rows."""
    n_rows, n_classes = round(math.fsum(weights.tolist())), targets.channels_per_output[0]
    n_raw = n_classes if n_classes > 2 else 1
    # More rows or classes make a round dearer. Square roots are the same on every machine.
    speed = math.sqrt(math.sqrt(max(n_rows / 1000, 1) * n_raw))
    allows_log_link = _suits_log_link(targets, weights, folds)

    def sized(member: Member) -> Member:
        if not isinstance(member, Boosting):
            leaf_rows = max(member.min_samples_leaf, math.ceil(n_rows / _ROWS_PER_LEAF_ROW))
            return replace(member, min_samples_leaf=leaf_rows)
        has_log_link = member.has_log_link and allows_log_link
        n_rounds = min(int(member.n_estimators / math.sqrt(n_raw)), 2 * n_rows)
        return replace(
            member,
            name=member.name + ", log link" * has_log_link,
            has_log_link=has_log_link,
            n_estimators=max(n_rounds, _LEAST_ROUNDS),
            learning_rate=min(member.learning_rate * speed, _MOST_RATE),
            subsample=member.subsample if n_rows >= _LEAST_SUBSAMPLED_ROWS else 1.0,
        )

    return list(map(sized, EFFORTS[effort].members))
