"""Finished trees as flat host arrays."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpuensemble.core.table import Bins
from gpuensemble_kernels.common.nodes import CLASS_LEAF, FEATURE_SHIFT, LINK, TEST, VALUE_LEAF
from gpuensemble_kernels.common.records import Trees

_STARTS = ("node_start", "value_start")
_CONTENTS = ("nodes", "gain", "leaf_weight", "leaf_rows", "values", "ranks")


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees as flat arrays. Nodes are numbered depth first, so a split's left child is next.

    A split links to its right child by distance, and a leaf to a row of its tree's values or
    to a class. So a run of trees means the same wherever it is put.
    """

    node_start: np.ndarray  # int64 [tree + 1]
    value_start: np.ndarray  # int64 [tree + 1]
    nodes: np.ndarray  # uint32 [node, 2]: test and link, as `common.nodes` packs them
    gain: np.ndarray  # float64 [node]: a split's `Split.gain`; a leaf's impurity, on the same scale
    leaf_weight: np.ndarray  # float64 [leaf]
    leaf_rows: np.ndarray  # int32 [leaf]
    values: np.ndarray  # float64 [value row, channel]
    ranks: np.ndarray  # uint8 [tree, category slot, code]: what a tree's tests see of a level
    #: A cache of what is made from the arrays, such as copies on devices.
    derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.node_start) - 1

    def __iter__(self) -> Iterator["Forest"]:
        return (self.part(tree, tree + 1) for tree in range(len(self)))

    @property
    def is_leaf(self) -> np.ndarray:
        return self.nodes[:, TEST] >= CLASS_LEAF

    @property
    def n_channels(self) -> int:
        return self.values.shape[1]

    @property
    def for_prediction(self) -> Trees:
        return Trees(self.node_start, self.nodes, self.value_start, self.values, self.ranks)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _STARTS + _CONTENTS}

    def part(self, first: int, end: int) -> "Forest":
        """A view of trees [first, end)."""
        nodes = slice(self.node_start[first], self.node_start[end])
        leaves = slice((nodes.start + first) // 2, (nodes.stop + end) // 2)
        return Forest(
            node_start=self.node_start[first : end + 1] - nodes.start,
            value_start=self.value_start[first : end + 1] - self.value_start[first],
            nodes=self.nodes[nodes],
            gain=self.gain[nodes],
            leaf_weight=self.leaf_weight[leaves],
            leaf_rows=self.leaf_rows[leaves],
            values=self.values[self.value_start[first] : self.value_start[end]],
            ranks=self.ranks[first:end],
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the arrays, without the cache."""
        return Forest, tuple(self.arrays().values())

    def copy(self) -> "Forest":
        return Forest(**{name: array.copy() for name, array in self.arrays().items()})

    def on_columns(self, columns: np.ndarray, bins: Bins) -> "Forest":
        """The same trees for a table of just these columns, which are all that they test."""
        features, places = bins.features_of(columns), np.zeros(len(bins.kinds), np.uint32)
        distinct, first_places = np.unique(features, return_index=True)
        places[distinct], slots = first_places, bins.category_slot[features]
        return replace(self.on_features(places), ranks=self.ranks.take(slots[slots >= 0], axis=1))

    def on_features(self, numbers: np.ndarray) -> "Forest":
        """The same trees for a table in which feature j has the number numbers[j]."""
        nodes, splits = self.nodes.copy(), ~self.is_leaf
        features, rest = np.divmod(nodes[splits, TEST], 1 << FEATURE_SHIFT)
        nodes[splits, TEST] = (numbers[features] << FEATURE_SHIFT) | rest
        return replace(self, nodes=nodes)

    def voting(self, n_classes: list[int]) -> "Forest":
        """The same trees, each leaf giving all of each output to its first most likely class."""
        if "voting" not in self.derived:
            self.derived["voting"] = self._with_votes(n_classes)
        return self.derived["voting"]

    def leaf_predictions(self, n_classes: list[int] | None) -> np.ndarray:
        """float64 [output, node]: a leaf's value, or the index of its first most likely class."""
        values = self.values.T
        if n_classes:
            parts = np.split(self.values, np.cumsum(n_classes)[:-1], axis=1)
            values = np.stack([part.argmax(axis=1) for part in parts])
        links, valued = self.nodes[:, LINK], self.nodes[:, TEST] == VALUE_LEAF
        first_rows = np.repeat(self.value_start[:-1], np.diff(self.node_start))
        predictions = np.tile(links.astype(np.float64), (len(values), 1))
        predictions[:, valued] = values[:, first_rows[valued] + links[valued]]
        return predictions

    def labelled(self) -> "Forest":
        """The same trees of one output, each leaf being just its first most likely class."""
        if "labelled" not in self.derived:
            nodes, is_leaf = self.nodes.copy(), self.is_leaf
            nodes[is_leaf, LINK] = self.leaf_predictions([self.n_channels])[0, is_leaf]
            nodes[is_leaf, TEST] = CLASS_LEAF
            self.derived["labelled"] = replace(
                self, nodes=nodes, values=self.values[:0], value_start=0 * self.value_start
            )
        return self.derived["labelled"]

    def _with_votes(self, n_classes: list[int]) -> "Forest":
        votes, rows, first = np.zeros_like(self.values), np.arange(len(self.values)), 0
        for width in n_classes:
            votes[rows, first + self.values[:, first : first + width].argmax(axis=1)] = 1.0
            first += width
        return replace(self, values=votes)


def joined(forests: Iterable[Forest], n_trees: int) -> Forest:
    """`n_trees` in all, end to end. Each forest is copied in as it comes, and can then be freed.

    Memory is reserved generously from the trees seen so far: pages never touched cost nothing.
    """
    arrays: dict[str, np.ndarray] = {}
    used, n_seen = dict.fromkeys(_STARTS + _CONTENTS, 0), 0
    for forest in filter(len, forests):
        if len(forest) == n_trees:
            arrays, used = forest.arrays(), {}
            continue
        n_seen += len(forest)
        for name, more in forest.arrays().items():
            start = used[name]
            if name in _STARTS and start:
                more = more[1:] + arrays[name][start - 1]
            end = used[name] = start + len(more)
            if name not in arrays or end > len(arrays[name]):
                larger = np.empty((3 * end * n_trees // (2 * n_seen), *more.shape[1:]), more.dtype)
                larger[:start] = arrays.get(name, larger)[:start]
                arrays[name] = larger
            arrays[name][start:end] = more
    for name, end in used.items():
        arrays[name].resize((end, *arrays[name].shape[1:]), refcheck=False)
    return Forest(**arrays)
