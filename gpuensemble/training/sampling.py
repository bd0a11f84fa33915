"""Which rows each tree of a model trains on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.keys import SUBSPACE, derive

MAX_DRAWS = 2**31 - 1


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


@dataclass(frozen=True, eq=False)
class Sampler:
    """With a tree's seed, enough to draw its rows again."""

    n_table_rows: int
    rows: Array  # int32: those that may be drawn; empty for all
    cumulative_weight: Array  # int64, along `rows`; empty if they are equally likely
    n_draws: int  # 0 to take each row once
    distinct: bool  # no row is drawn twice, and all are equally likely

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
        if self.n_draws:
            source = self.rows, self.cumulative_weight, self.distinct
            backend.draw_bootstraps(tree_keys(seeds), self.n_draws, *source, counts)
        else:
            counts[:, self.rows if len(self.rows) else slice(None)] = 1
        return counts
