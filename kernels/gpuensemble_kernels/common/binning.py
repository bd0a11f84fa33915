"""The arithmetic of finding bins."""

from gpuensemble_kernels.common.arithmetic import float_bits, mul
from gpuensemble_kernels.common.compile import Array, f64, i64, portable, u64

SET_BITS = 9
SET_SLOTS = 1 << SET_BITS  # of the hash set that holds a column's first distinct values
MAGNITUDE = (1 << 63) - 1
NO_VALUE = MAGNITUDE  # above every ordinal; its negative is below them all
LOW, HIGH = range(2)


@portable
def ordinal(value: float) -> int:
    """An integer that sorts as the value does, so that integer atomics can find extremes."""
    bits = float_bits(value)
    sign = bits >> 63
    return ((bits & MAGNITUDE) ^ sign) - sign


@portable
def home_slot(key: int) -> int:
    """The slot of a hash set at which the search for a key starts."""
    folded = u64(key & MAGNITUDE) ^ (u64(key & MAGNITUDE) >> u64(32))
    return i64((folded * u64(0x9E3779B97F4A7C15)) >> u64(64 - SET_BITS))


@portable
def cell_of(value: float, half_low: float, cells_per_half: float, n_cells: int) -> int:
    """Which equal-width cell holds a value. Halving first keeps any range finite."""
    return i64(min(mul(mul(value, 0.5) - half_low, cells_per_half), f64(n_cells - 1)))


@portable
def first_above(values: Array, low: int, high: int, value: float, or_equal: bool) -> int:
    """Binary search: the first index in [low, high) whose value is above this one, or equal."""
    while low < high:
        middle = (low + high) >> 1
        if values[middle] > value or (or_equal and values[middle] == value):
            high = middle
        else:
            low = middle + 1
    return low


@portable
def _place_edges(values: Array, n: int, step: int, budget: int, gaps: Array) -> int:
    """Divide sorted values into bins of about `step`; a value that frequent gets a bin to itself.

    Returns the number of edges, or budget + 1 if there would be too many.
    """
    start, n_edges = 0, 0
    while start < n:
        last = min(start + step, n) - 1
        value, end = values[last], last + 1
        if end < n and values[end] == value:
            end = first_above(values, end, n, value, False)
            run_start = first_above(values, start, last, value, True)
            if run_start > start and end - run_start >= step:
                end = run_start
        if end < n:
            if n_edges == budget:
                return budget + 1
            gaps[n_edges, LOW], gaps[n_edges, HIGH] = values[end - 1], values[end]
            n_edges += 1
        start = end
    return n_edges


@portable
def find_quantile_gaps(values: Array, budget: int, gaps: Array) -> int:
    """Find at most `budget` quantile bin edges, and return how many there are.

    An edge is written to `gaps` as the values on either side of it. `values` is sorted, with
    infinity standing for missing.
    """
    n = first_above(values, 0, len(values), 1.7976931348623157e308, False)
    too_fine, step = 0, n // (budget + 1) + 1
    while _place_edges(values, n, step, budget, gaps) > budget:
        too_fine, step = step, 2 * step
    while step - too_fine > 1:
        trial = (step + too_fine) >> 1
        if _place_edges(values, n, trial, budget, gaps) > budget:
            too_fine = trial
        else:
            step = trial
    return _place_edges(values, n, step, budget, gaps)
