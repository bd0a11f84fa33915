"""An ONNX graph in the making, and its `TreeEnsemble` operator."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuensemble.core.extras import optional_module
from gpuensemble.core.table import FIRST_LEVEL, MISSING_LEVEL, NEW_LEVEL
from gpuensemble.export.inputs import Lookup
from gpuensemble.export.trees import PlainTree

_ML = "ai.onnx.ml"
_OPSETS = {"": 21, _ML: 5}  # the first with float64 trees and sets of categories
_IR_VERSION = 10
_AT_MOST, _MEMBER = 0, 6
_WIDER_FROM = 2**7, 2**14, 2**21, 2**28  # the integers that take another byte
_MOST_BYTES = 2 * 10**9  # protobuf ends at 2**31, which leaves room for the error of an estimate
INPUT = "X"


class Graph:
    """Builds an ONNX graph. Tensors go by their names, and any other operand is a constant."""

    def __init__(self) -> None:
        self._onnx = optional_module("onnx", "export")
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []  # after the table
        self._outputs: list[Any] = []
        #: Nodes that get their trees only when the whole model is known to fit.
        self._ensembles: list[tuple[int, list[PlainTree]]] = []

    def _type_of(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _tensor(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        name = f"constant{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(np.asarray(operand), name))
        return name

    def several(self, n: int, operator: str, *operands: Any, **attributes: Any) -> list[str]:
        names = [f"{operator}{len(self._nodes)}_{place}" for place in range(n)]
        operands = tuple(map(self._tensor, operands))
        self._nodes.append(self._onnx.helper.make_node(operator, operands, names, **attributes))
        return names

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        return self.several(1, operator, *operands, **attributes)[0]

    def cast(self, tensor: str, dtype: Any) -> str:
        return self("Cast", tensor, to=self._type_of(dtype))

    def input(self, name: str, *widths: int) -> str:
        shape = ["rows", *widths]
        self._inputs.append(
            self._onnx.helper.make_tensor_value_info(name, self._type_of(float), shape)
        )
        return name

    def output(self, name: str, tensor: str, dtype: Any, *widths: int) -> None:
        helper = self._onnx.helper
        self._nodes.append(helper.make_node("Identity", [tensor], [name]))
        self._outputs.append(
            helper.make_tensor_value_info(name, self._type_of(dtype), ["rows", *widths])
        )

    def looked_up(self, X: str, lookup: Lookup) -> str:
        """[row, 1]: the lookup's value for each row's code."""
        codes = self("Gather", X, [lookup.column], axis=1)
        highest = float(len(lookup.values) - FIRST_LEVEL - 1)
        is_known = self(
            "Equal", codes, self("Floor", self("Max", self("Min", codes, highest), 0.0))
        )
        places = self("Where", is_known, self("Add", codes, float(FIRST_LEVEL)), float(NEW_LEVEL))
        places = self("Where", self("IsNaN", codes), float(MISSING_LEVEL), places)
        return self("Gather", lookup.values, self.cast(places, np.int64))

    def places_among(self, keys: str, known: np.ndarray) -> str:
        """One more than each int64 key's index in `known`, or 0."""
        as_tensor = self._onnx.numpy_helper.from_array
        places = as_tensor(np.arange(len(known), dtype=np.int64) + 1)
        tensors = {"keys_tensor": as_tensor(known), "values_tensor": places}
        return self("LabelEncoder", keys, domain=_ML, default_int64=0, **tensors)

    def _with_lookups(self, X: str, trees: list[PlainTree]) -> tuple[str, list[PlainTree]]:
        """Each lookup becomes a column, which costs far less than a set of levels in each split."""
        width = 1 + max(int(tree.column.max()) for tree in trees)
        lookups = dict.fromkeys(lookup for tree in trees for lookup in tree.looked_up.values())
        added, moved = {lookup: column for column, lookup in enumerate(lookups, width)}, []
        for tree in trees:
            column = tree.column.copy()
            column[list(tree.looked_up)] = [added[lookup] for lookup in tree.looked_up.values()]
            moved.append(tree._replace(column=column))
        given = self("Gather", X, np.arange(width), axis=1)
        looked_up = (self.looked_up(X, lookup) for lookup in lookups)
        return self("Concat", given, *looked_up, axis=1), moved

    def trees(self, X: str, trees: list[PlainTree], n_channels: int) -> str:
        """[row, channel]: the sum of the trees' leaves."""
        if any(tree.looked_up for tree in trees):
            X, trees = self._with_lookups(X, trees)
        if any(tree.listed for tree in trees):
            width = 1 + max(int(tree.column.max()) for tree in trees)
            X = self("Gather", X, np.tile(np.arange(width), 2), axis=1)
            trees = [_alternating(tree, width) for tree in trees]
        self._ensembles.append((len(self._nodes), trees))
        return self("TreeEnsemble", X, domain=_ML, n_targets=n_channels)

    def _tree_attributes(self, trees: list[PlainTree]) -> list[Any]:
        parts: dict[str, list[np.ndarray]] = defaultdict(list)
        n_splits, n_leaves = 0, 0
        for tree in trees:
            for channels, amounts in _one_amount_at_a_time(tree):
                of_tree = _attributes(tree, channels, amounts, n_splits, n_leaves)
                n_splits += len(of_tree["nodes_modes"])
                n_leaves += len(of_tree["leaf_weights"])
                for name, array in of_tree.items():
                    parts[name].append(array)
        attributes = {
            name: self._onnx.numpy_helper.from_array(whole)
            if whole.dtype in (np.float64, np.uint8)
            else whole.astype(np.int64).tolist()
            for name, arrays in parts.items()
            if len(whole := np.concatenate(arrays))
        }
        return [self._onnx.helper.make_attribute(*pair) for pair in attributes.items()]

    def finished(self, title: str, n_columns: int, notes: dict[str, str]) -> Any:
        helper = self._onnx.helper
        given = helper.make_tensor_value_info(INPUT, self._type_of(float), ["rows", n_columns])
        model = helper.make_model(
            helper.make_graph(
                self._nodes, title, [given, *self._inputs], self._outputs, self._constants
            ),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="gpuensemble",
        )
        helper.set_model_props(model, notes)
        n_bytes = model.ByteSize() + sum(_bytes_of(trees) for _, trees in self._ensembles)
        if n_bytes > _MOST_BYTES:
            raise ValueError(
                f"As ONNX this model would take about {n_bytes / 1e9:.3g} GB, and protobuf limits "
                f"it to {_MOST_BYTES / 1e9:.3g} GB. Fit fewer or smaller trees, as with max_depth "
                "or min_samples_leaf, or use to_treelite."
            )
        while self._ensembles:
            node, trees = self._ensembles.pop()
            model.graph.node[node].attribute.extend(self._tree_attributes(trees))
        return model


def _bytes_of(trees: list[PlainTree]) -> int:
    """Estimate the size of the trees' attributes. An integer has a tag, and 7 bits a byte."""
    n_splits, n_trees, n_bytes = 0, 0, 330  # for the attributes' names
    for tree in trees:
        n_amounts = np.count_nonzero(tree.values, axis=1) * (tree.right < 0)
        # A split is repeated as often as any leaf below it has amounts.
        spans = np.c_[np.arange(len(n_amounts)), _last_below(tree) + 1].ravel()
        repeats = np.maximum.reduceat(np.r_[n_amounts, 0], spans)[::2]
        n_copies = max(1, int(repeats[0]))
        repeats *= tree.right >= 0
        n_trees, n_splits = n_trees + n_copies, n_splits + max(n_copies, int(repeats.sum()))
        n_bytes += sum(int(repeats[tree.column >= limit].sum()) for limit in _WIDER_FROM)
        n_bytes += sum(8 * (len(codes) + 1) * int(repeats[n]) for n, codes in tree.listed.items())
    n_leaves = n_splits + n_trees
    n_channels = max(tree.values.shape[1] + (tree.channel or 0) for tree in trees)

    def index(n: int) -> float:
        """The mean bytes of the integers below n."""
        return 2 + sum(max(0, 1 - limit / n) for limit in _WIDER_FROM)

    # A split has a mode, a threshold, three flags and a column. Each node has a place in its list.
    n_bytes += round(n_splits * (1 + 8 + 3 * 2 + 2 + index(n_splits)))
    return n_bytes + round(n_leaves * (8 + index(n_channels) + index(n_leaves)))


def _last_below(tree: PlainTree) -> np.ndarray:
    """The last node of each subtree."""
    last = np.where(tree.right < 0, np.arange(len(tree.right)), tree.right)
    while not np.array_equal(last, last := last[last]):
        pass
    return last


def _alternating(tree: PlainTree, width: int) -> PlainTree:
    """The tree, with a category split and its child reading different copies of the input.

    ONNX Runtime otherwise merges them if they lead to equal amounts, even of different channels.
    """
    column = tree.column.copy()
    for node in tree.listed:
        for child in (node + 1, tree.right[node]):
            column[child] += width * (column[child] == column[node])
    return tree._replace(column=column)


def _one_amount_at_a_time(tree: PlainTree) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """An ONNX leaf adds to one channel, so a tree is repeated until all its amounts are given."""
    values, nodes = tree.values * (tree.right < 0)[:, None], np.arange(len(tree.right))
    for _ in range(max(1, np.count_nonzero(values, axis=1).max())):
        channels = (values != 0).argmax(axis=1)
        yield channels + (tree.channel or 0), values[nodes, channels]
        values[nodes, channels] = 0


def _attributes(
    tree: PlainTree, channels: np.ndarray, amounts: np.ndarray, first_split: int, first_leaf: int
) -> dict[str, np.ndarray]:
    """One tree as `TreeEnsemble`'s attributes. A subtree that adds nothing becomes one leaf."""
    last, n_amounts = _last_below(tree), np.r_[0, np.cumsum(amounts != 0)]
    is_split = (tree.right >= 0) & (n_amounts[last + 1] > n_amounts[:-1])
    splits = np.flatnonzero(is_split) if is_split[0] else np.zeros(1, np.int64)
    yes, no = (splits + 1, tree.right[splits]) if is_split[0] else (splits, splits)
    listed = [tree.listed.get(node) for node in splits.tolist()]
    is_set = np.array([codes is not None for codes in listed])
    is_turned = is_set & tree.missing_left[splits]  # a set's members go the "true" way
    yes, no = np.where(is_turned, no, yes), np.where(is_turned, yes, no)
    leaves = np.setdiff1d(np.r_[yes, no], np.flatnonzero(is_split))
    numbers = np.empty(len(amounts), np.int64)
    numbers[splits] = first_split + np.arange(len(splits))
    numbers[leaves] = first_leaf + np.arange(len(leaves))
    members = [code for codes in listed if codes is not None for code in (*codes, np.nan)]
    return {
        "tree_roots": np.array([first_split]),
        "nodes_modes": np.where(is_set, _MEMBER, _AT_MOST).astype(np.uint8),
        "nodes_featureids": tree.column[splits],
        "nodes_splits": tree.threshold[splits],
        "nodes_missing_value_tracks_true": tree.missing_left[splits] & ~is_set,
        "nodes_truenodeids": numbers[yes],
        "nodes_trueleafs": ~is_split[yes],
        "nodes_falsenodeids": numbers[no],
        "nodes_falseleafs": ~is_split[no],
        "membership_values": np.array(members, np.float64),
        "leaf_targetids": channels[leaves],
        "leaf_weights": amounts[leaves],
    }
