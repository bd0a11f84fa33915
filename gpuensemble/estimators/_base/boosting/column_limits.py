"""Reading `interaction_cst` and `max_features_per_tree`."""

from numbers import Integral
from typing import Any

import numpy as np

from gpuensemble.data.features import Features
from gpuensemble.estimators._base.parameters import count_drawn
from gpuensemble.training.boosting.constraints import ColumnLimits, group_words
from gpuensemble.training.training_set import TrainingSet

_PATH_COLUMNS = {"no_interactions": 1, "pairwise": 2}


def _groups(interaction_cst: Any, features: Features) -> list[list[int]]:
    """Each group's columns. Those that none lists make a last group, as in scikit-learn."""
    n_columns, named = features.shape[1], {name: n for n, name in enumerate(features.names or ())}

    def column_of(item: Any) -> int:
        if isinstance(item, str) and item in named:
            return named[item]
        if isinstance(item, Integral) and not isinstance(item, bool) and 0 <= int(item) < n_columns:
            return int(item)
        raise ValueError(
            f"interaction_cst lists {item!r}, which is neither a column name of X nor a position "
            f"from 0 to {n_columns - 1}."
        )

    for group in interaction_cst:
        if isinstance(group, str) or not np.iterable(group):
            raise ValueError(
                f"interaction_cst must hold groups of features, as in [[0, 1], [2]]; got {group!r}."
            )
    groups = [list(map(column_of, group)) for group in interaction_cst]
    return [*groups, sorted(set(range(n_columns)).difference(*groups))]


def column_limits(options: Any, data: TrainingSet) -> ColumnLimits | None:
    """What limits each tree's columns, or None if nothing does."""
    bins, allowed = data.bins, options.interaction_cst
    columns = np.arange(bins.n_columns) if data.columns is None else data.columns
    columns = columns[np.sort(np.unique(columns, return_index=True)[1])]  # without repeats
    n_drawn = count_drawn(options.max_features_per_tree, len(columns))
    if allowed is None and n_drawn == len(columns):
        return None
    places = np.zeros(bins.n_columns, np.int32)
    places[columns] = np.arange(len(columns))
    is_listed = not (allowed is None or isinstance(allowed, str))
    words = group_words(_groups(allowed, data.features) if is_listed else [], bins.n_columns)
    table = np.hstack([places[:, None], words])[bins.columns]
    return ColumnLimits(
        table, 0 if is_listed else _PATH_COLUMNS.get(allowed, 0), len(columns), n_drawn
    )
