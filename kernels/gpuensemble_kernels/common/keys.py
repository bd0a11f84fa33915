"""Randomness as a function of a key, so that no result depends on the order of the work."""

from gpuensemble_kernels.common.arithmetic import choose
from gpuensemble_kernels.common.compile import Array, Key, Record, i64, portable, u32, u64

# What a derived key is for.
LEFT_CHILD, RIGHT_CHILD, FEATURE_ORDER, RANDOM_SPLIT = range(4)
BOOTSTRAP, CATEGORY_CHANNEL, LEVEL_ORDER, SUBSAMPLE, SUBSPACE = range(4, 9)


@portable
def derive(key: Key, counter: int) -> Key:
    """Output number `counter` of the SplitMix64 generator that starts at `key`."""
    x = u64(key) + (u64(counter) + u64(1)) * u64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> u64(27))) * u64(0x94D049BB133111EB)
    return x ^ (x >> u64(31))


@portable
def below(key: Key, bound: int) -> int:
    """A uniform integer in [0, bound): the high half of the 128-bit product of the two."""
    half, low = u64(32), u64(0xFFFFFFFF)
    key_high, key_low = key >> half, key & low
    bound_high, bound_low = u64(bound) >> half, u64(bound) & low
    middle = key_high * bound_low + ((key_low * bound_low) >> half)
    carry = (key_low * bound_high + (middle & low)) >> half
    return i64(key_high * bound_high + (middle >> half) + carry)


@portable
def index_bits(n: int) -> int:
    """The width in bits that `permuted` needs for n items."""
    bits = 2
    while (1 << bits) < n:
        bits += 1
    return bits


@portable
def permuted(key: Key, position: int, n: int, bits: int) -> int:
    """The item at `position` in a keyed order of range(n).

    A bijection on `bits` bits is repeated until it lands below n. The closing rotation makes
    every item equally likely at every position.
    """
    mask, shift = u32((1 << bits) - 1), u32((bits + 1) >> 1)
    a = u32(key & u64(0xFFFFFFFF))
    b = u32((key >> u64(11)) & u64(0xFFFFFFFF))
    c = u32(key >> u64(32))
    x = u32(position)
    while True:
        x = u32((x * (a | u32(1)) + b) & mask)
        x = u32(x ^ (x >> shift))
        x = u32((x * ((b >> u32(11)) | u32(1)) + c) & mask)
        x = u32(x ^ (x >> shift))
        if x < n:
            break
    item = i64(x) + i64(((key >> u64(32)) * u64(n)) >> u64(32))
    return choose(item >= n, item - n, item)


@portable
def _inverse(odd: int, mask: int) -> int:
    """The inverse of an odd number modulo mask + 1, up to 2^24. Each step doubles its bits."""
    inverse = odd = (odd | 1) & mask
    for _ in range(3):
        inverse = (inverse * ((2 - odd * inverse) & mask)) & mask
    return inverse


@portable
def position_of(key: Key, item: int, n: int, bits: int) -> int:
    """The inverse of `permuted`, for up to 2^24 items."""
    mask, shift = (1 << bits) - 1, (bits + 1) >> 1
    a, b = i64(key & u64(0xFFFFFFFF)), i64((key >> u64(11)) & u64(0xFFFFFFFF))
    c, first, second = i64(key >> u64(32)), _inverse(a, mask), _inverse(b >> 11, mask)
    x = item - ((c * n) >> 32)
    x = choose(x < 0, x + n, x)
    while True:
        x = (((x ^ (x >> shift)) - c) * second) & mask
        x = (((x ^ (x >> shift)) - b) * first) & mask
        if x < n:
            return x


@portable
def drawn_feature(tree: Record, subspaces: Array, key: Key, position: int) -> int:
    """The feature at `position` in a keyed order of those that the tree has."""
    place = permuted(key, position, i64(tree.n_features), i64(tree.feature_bits))
    return place if tree.subspace < 0 else i64(subspaces[u64(tree.subspace + place)])


@portable
def last_at_most(rising: Array, first: int, span: int, target: int) -> int:
    """The last of `span` indices from `first` whose value is at most `target`, else `first`."""
    while span > 1:
        half = span >> 1
        first = choose(rising[u64(first + half)] <= target, first + half, first)
        span -= half
    return first


@portable
def drawn_position(key: Key, draw: int, n_rows: int, cumulative_weight: Array) -> int:
    """The position in a list of rows of one bootstrap draw. With no weights it is uniform."""
    ticket = derive(key, draw)
    if len(cumulative_weight) == 0:
        return below(ticket, u32(n_rows))
    target = below(ticket, cumulative_weight[n_rows - 1])
    return last_at_most(cumulative_weight, i64(-1), n_rows, target) + 1
