"""The records that kernels of both targets take."""

from typing import NamedTuple, Protocol

import numpy as np

from gpuensemble_kernels.common.compile import Array

N_CODES = 256
MISSING = 255  # the code of a missing value
LAST_BIN = 254

# Criteria. Gini is squared error on class indicators.
SQUARED, ENTROPY, POISSON = range(3)

#: One tree to grow. Weights and target sums are integers in fixed point.
TREE = np.dtype(
    [
        ("key", np.uint64),  # of its random draws
        ("total_weight", np.int64),  # of its rows
        ("min_leaf_weight", np.int64),  # at least 1
        ("min_gain", np.float64),  # min_impurity_decrease
        ("min_split_share", np.float64),  # of the total weight; a lighter node stays a leaf
        ("weight_unit", np.float64),  # the user's weight that an integer weight of 1 stands for
        ("target_unit", np.float64),  # likewise for a target sum divided by its weight
        ("subspace", np.int64),  # where its features start in `subspaces`, or -1 if it has all
        ("n_features", np.int32),  # that it has
        ("feature_bits", np.int32),  # `index_bits` of that
        ("lane", np.int32),  # its row of `sums`, `centres` and `directions`
        ("weight_row", np.int32),  # its row of `weights`, or -1 if every row weighs 1
        ("criterion", np.int32),  # SQUARED, ENTROPY or POISSON
        ("random_splits", np.int32),  # 1 if thresholds are drawn, as in Extra-Trees
        ("monotonic", np.int32),  # 1 if any feature is constrained
        ("max_features", np.int32),  # features that a node tries at a time
        ("max_depth", np.int32),  # of its leaves
        ("max_leaves", np.int32),  # 0 for no limit
        ("min_split_rows", np.int32),  # min_samples_split
        ("min_leaf_rows", np.int32),  # min_samples_leaf
    ],
    align=True,
)


class SparseCodes(NamedTuple):
    """A sparse table's codes, row by row. Only those that differ from zero's have an entry."""

    row_start: Array  # int64 [row + 1]: its first entry
    features: Array  # int32 [entry], rising within a row
    differences: Array  # uint8 [entry]: its code, exclusive-or zero's
    zero_codes: Array  # uint8 [feature]: the bin of the value zero

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.zero_codes), len(self.row_start) - 1


class SparseColumns(NamedTuple):
    """The entries of `SparseCodes`, feature by feature."""

    start: Array  # int64 [feature + 1]: its first entry
    rows: Array  # int32 [entry]
    differences: Array  # uint8 [entry]


class Table(NamedTuple):
    """The binned features, as kernels read them."""

    codes: Array  # uint8 [feature, row]: bin numbers; or `SparseCodes`, with no categories
    n_bins: Array  # int32 [feature], without the bin of missing values
    category_slot: Array  # int32 [feature]: its place among the category features, or -1
    edge_start: Array  # int64 [feature + 1]: where its bins start in `bin_places`
    bin_places: Array  # int64 [edge_start[feature] + bin]: where the bin lies along its feature


class RowTargets(NamedTuple):
    """The targets and weights of a batch of forest trees: what rows add to histograms.

    A channel is a class of an output, or a regression output.
    """

    labels: Array  # int32 [output, row]: the row's channel; no rows for regression
    targets: Array  # float64 [output, row]; no rows for classification
    weights: Array  # int64 [weight row, row]: sample weights in fixed point
    sums: Array  # int64 [lane, output, row]: weight times centred target
    centres: Array  # float64 [lane, output]: subtracted from targets
    directions: Array  # int8 [lane, feature]: monotonic constraints
    subspaces: Array  # int32: lists of features, end to end
    n_channels: int  # over all outputs
    n_outputs: int  # columns of y
    has_classes: bool  # else it is regression


class Channels(Protocol):
    """The part of `RowTargets` that says what the channels are."""

    @property
    def n_channels(self) -> int: ...
    @property
    def n_outputs(self) -> int: ...
    @property
    def has_classes(self) -> bool: ...


class Trees(NamedTuple):
    """Finished trees, as prediction reads them. `gpuensemble.core.forest` has the layout."""

    node_start: Array  # int64 [tree + 1]: its first node
    nodes: Array  # uint32 [node, 2]: test and link
    value_start: Array  # int64 [tree + 1]: its first row of values
    values: Array  # float64 [value row, channel]: leaves' predictions
    ranks: Array  # uint8 [tree, category slot, code]: each tree's order of levels


class Split(NamedTuple):
    """A candidate split of a forest's node."""

    score: float  # orders the splits of one node; -inf stands for no split
    gain: float  # the decrease in impurity, times the node's share of the tree's weight
    middle: float  # halfway between the children's means, for monotonic constraints
    test: int  # from `pack_test`
