"""Which rows each tree of a model trains on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.arrays import module_of, scalar, sized_by_data, to_host
from gpuensemble_kernels.common.arithmetic import SUM_BITS
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.keys import SUBSPACE, derive

MAX_DRAWS = 2**31 - 1

_HEAVY_DRAWS = 2  # a row that is drawn twice on average is out of one bag in seven
# Stored models draw their rows again with these.
_GROUP_SIZE, _N_PATTERNS = 3, 24
_TWICE_PER_HEAVY_SHARE = 0.8  # beside a balanced rare class, light rows then lose a third of bags


def tree_keys(seeds: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return derive(seeds.astype(np.uint64), 0)


def member_seeds(seed: int, first: int, end: int) -> np.ndarray:
    """The seeds of an ensemble's members [first, end), each fit to be a `random_state`."""
    with np.errstate(over="ignore"):
        keys = derive(np.uint64(seed), np.arange(first, end))  # type: ignore[arg-type]
    return (keys >> np.uint64(32)).astype(np.uint32)


def draw_subspaces(seeds: np.ndarray, n_features: int, n_drawn: int, repeats: bool) -> np.ndarray:
    """int32 [member, place]: each member's features, in ascending order."""
    with np.errstate(over="ignore"):
        keys = derive(tree_keys(seeds), SUBSPACE)[:, None]
        tickets = derive(keys, np.arange(n_features))  # type: ignore[arg-type]
    drawn = tickets % np.uint64(n_features) if repeats else np.argsort(tickets, kind="stable")
    return np.sort(drawn[:, :n_drawn]).astype(np.int32)


def _weights_of(cumulative_weight: Array) -> Array:
    weights = cumulative_weight.copy()
    weights[1:] -= cumulative_weight[:-1]
    return weights


def heavy_places(cumulative_weight: Array, n_draws: int) -> np.ndarray:
    """int32, lightest first: where the rows lie that their weight would put in most bags."""
    if not (len(cumulative_weight) and n_draws):
        return np.empty(0, np.int32)
    weights, total = _weights_of(cumulative_weight), scalar(cumulative_weight[-1])
    limit = min(_HEAVY_DRAWS * total // min(n_draws, len(weights)), total)
    places = sized_by_data("flatnonzero", weights > limit)
    return to_host(places)[np.argsort(to_host(weights[places]), kind="stable")].astype(np.int32)


def _held_out(heavy: np.ndarray, pattern: int) -> np.ndarray:
    """The heavy rows that a pattern holds out: one of each group of similar weight.

    Each row is in the same number of patterns.
    """
    groups, (series, step) = np.arange(0, len(heavy), _GROUP_SIZE), divmod(pattern, _GROUP_SIZE)
    with np.errstate(over="ignore"):
        tickets = derive(derive(np.uint64(series), 0), groups)  # type: ignore[arg-type]
    chosen = groups + ((tickets >> np.uint64(32)).astype(np.int64) + step) % _GROUP_SIZE
    return heavy[chosen[chosen < len(heavy)]]


@dataclass(frozen=True, eq=False)
class Sampler:
    """A bootstrap's rows and weights: with a tree's seed, enough to draw its rows again."""

    n_table_rows: int
    rows: Array  # int32: those that may be drawn; empty for all
    cumulative_weight: Array  # int64, along `rows`; empty if they are equally likely
    n_draws: int  # 0 to take each row once
    distinct: bool  # no row is drawn twice, and all are equally likely
    #: int32, on the host: places along `rows`. Each tree holds a third of them out of its bag.
    heavy: np.ndarray

    def on(self, backend: Backend) -> Self:
        rows, cumulative_weight = map(backend.asarray, (self.rows, self.cumulative_weight))
        return replace(self, rows=rows, cumulative_weight=cumulative_weight)

    def among(self, places: np.ndarray | None) -> Self:
        """On the host, for a table of only the rows at these ascending places; None is all."""
        if places is None:
            return self
        takes_all = len(self.rows) in (0, len(places))
        rows = np.searchsorted(places, self.rows[:0] if takes_all else self.rows).astype(np.int32)
        return replace(self, n_table_rows=len(places), rows=rows)

    def counts(self, backend: Backend, seeds: np.ndarray) -> Array:
        """int32 [tree, row]: how often each tree has each row."""
        counts = backend.xp.zeros((len(seeds), self.n_table_rows), np.int32)
        if len(self.heavy):
            self._draw_holding_out(backend, seeds, counts)
        elif self.n_draws:
            source = self.rows, self.cumulative_weight, self.distinct
            backend.draw_bootstraps(tree_keys(seeds), self.n_draws, *source, counts)
        else:
            counts[:, self.rows if len(self.rows) else slice(None)] = 1
        return counts

    def _draw_holding_out(self, backend: Backend, seeds: np.ndarray, counts: Array) -> None:
        """Draw bootstraps that each hold out a third of the heavy rows.

        Heavy rows that stay weigh half as much again, which keeps their share of the draws.

        Some draws count twice, so that light rows too are in fewer bags. Otherwise they would
        fill more of a deep tree's leaves, and the weights would lose much of their effect.
        Trees share a few patterns, so that launches do not grow with their number.
        """
        xp, total = module_of(counts), scalar(self.cumulative_weight[-1])
        shift = max(SUM_BITS - total.bit_length(), 0)  # so that halves are exact
        weights = _weights_of(self.cumulative_weight) << shift
        heavy, patterns = backend.asarray(self.heavy), seeds % _N_PATTERNS
        heavy_share = scalar(weights[heavy].sum()) / (total << shift)
        n_twice = int(self.n_draws * _TWICE_PER_HEAVY_SHARE * min(heavy_share, 0.5))
        weights[heavy] += weights[heavy] >> 1
        for pattern in np.unique(patterns).tolist():
            trees, kept = np.flatnonzero(patterns == pattern), weights.copy()
            kept[backend.asarray(_held_out(self.heavy, pattern))] = 0
            drawn = xp.zeros((len(trees), self.n_table_rows), np.int32)
            source = self.rows, xp.cumsum(kept), False
            for n_draws in filter(None, (self.n_draws - n_twice, n_twice)):
                backend.draw_bootstraps(tree_keys(seeds[trees]), n_draws, *source, drawn)
            counts[backend.asarray(trees)] = drawn

    def heavy_rows(self) -> np.ndarray:
        """Rows of the table, whether or not trees hold them out. For a sampler on the host."""
        places = heavy_places(self.cumulative_weight, self.n_draws)
        return self.rows[places] if len(self.rows) else places
