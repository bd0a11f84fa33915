"""Shapley values by their definition, from the public `tree_` and all subsets of the columns."""

from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd


def _goes_left(view, node, column):
    if view.is_categorical[node]:
        left = column.isin(view.left_categories(node))
    else:
        left = column <= view.threshold[node]
    return np.where(pd.isna(column), view.missing_go_to_left[node], left).astype(bool)


def _expected(view, sides, known, node=0):
    """[row, channel], if only these columns are known."""
    left, right = view.children_left[node], view.children_right[node]
    if left < 0:
        return view.value[node].reshape(1, -1)
    share = view.weighted_n_node_samples[left] / view.weighted_n_node_samples[node]
    share = sides[node][:, None] if view.feature[node] in known else share
    children = (_expected(view, sides, known, child) for child in (left, right))
    return share * next(children) + (1 - share) * next(children)


def brute_force(trees, factor, X):
    """The base value, [row, column, channel] and [row, column, column, channel] of a sum."""
    n, views = X.shape[1], [tree.tree_ for tree in trees]
    subsets = [frozenset(own) for size in range(n + 1) for own in combinations(range(n), size)]
    worth = dict.fromkeys(subsets, np.zeros((len(X), 1)))
    for view in views:
        splits = np.flatnonzero(view.feature >= 0)
        sides = {node: _goes_left(view, node, X.iloc[:, view.feature[node]]) for node in splits}
        worth = {own: worth[own] + factor * _expected(view, sides, own) for own in subsets}
    base = worth[frozenset()]
    values, pairs = np.zeros((n, *base.shape)), np.zeros((n, n, *base.shape))
    for own in subsets:
        for i in {*range(n)} - own:
            gain, size = worth[own | {i}] - worth[own], len(own)
            values[i] += factorial(size) * factorial(n - size - 1) / factorial(n) * gain
            for j in {*range(n)} - own - {i}:
                weight = factorial(size) * factorial(n - size - 2) / (2 * factorial(n - 1))
                pairs[i, j] += weight * (worth[own | {i, j}] - worth[own | {j}] - gain)
    pairs[range(n), range(n)] = values - pairs.sum(axis=1)
    return base, values.transpose(1, 0, 2), pairs.transpose(2, 0, 1, 3)
