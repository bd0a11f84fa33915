"""A node's test, packed in 32 bits, and the limits on splitting a node."""

from gpuensemble_kernels.common.arithmetic import float_bits
from gpuensemble_kernels.common.compile import Array, Record, i64, portable
from gpuensemble_kernels.common.records import MISSING

# A node is two words: its test, and a link whose meaning depends on the test.
TEST, LINK = range(2)
CLASS_LEAF = 0xFFFFFFFE  # links to the one class that it holds
VALUE_LEAF = 0xFFFFFFFF  # links to a row among its tree's values
MISSING_LEFT_SHIFT = 8
FEATURE_SHIFT = 9
MAX_FEATURES = (1 << (32 - FEATURE_SHIFT)) - 1

N_BUCKETS = 128


@portable
def pack_test(feature: int, last_left_bin: int, missing_left: bool) -> int:
    """A split as one integer: its feature, the side of missing values, and its threshold bin."""
    side = i64(missing_left) << MISSING_LEFT_SHIFT
    return (i64(feature) << FEATURE_SHIFT) | side | i64(last_left_bin)


@portable
def feature_of(test: int) -> int:
    return test >> FEATURE_SHIFT


@portable
def goes_left(test: int, code: int) -> bool:
    """Whether a row with this code goes to the left child.

    Adding 1 wraps the missing code round to 0, so no branch is needed.
    """
    missing_left = (i64(test) >> MISSING_LEFT_SHIFT) & 1
    return ((i64(code) + missing_left) & MISSING) <= (i64(test) & MISSING) + missing_left


@portable
def may_split(tree: Record, n_rows: int, depth: int) -> bool:
    return n_rows >= tree.min_split_rows and depth < tree.max_depth


@portable
def gain_bucket(gain: float, root_gain: float, parent_bucket: int) -> int:
    """A coarse rank of a split in best-first order; lower buckets come first.

    It counts the quarter octaves by which the least gain on the split's path trails the root's.
    """
    return max(parent_bucket, min((float_bits(root_gain) - float_bits(gain)) >> 50, N_BUCKETS - 1))


@portable
def out_of_leaves(tree: Record, splits_by_bucket: Array, parent_bucket: int) -> bool:
    """Whether best-first growth would spend all its leaves before it came to this node.

    Splits of a better bucket always come first. Counting only those found so far errs towards
    growing, so the order of growth cannot change the pruned tree.
    """
    if tree.max_leaves == 0:
        return False
    earlier = 0
    for bucket in range(parent_bucket):
        earlier += splits_by_bucket[bucket]
    return earlier >= tree.max_leaves - 1
