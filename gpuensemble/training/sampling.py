"""Which rows each tree of a model trains on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpuensemble.backends.protocol import Backend
from gpuensemble_kernels.common.compile import Array
from gpuensemble_kernels.common.keys import derive

MAX_DRAWS = 2**31 - 1


def tree_keys(seeds: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return derive(seeds.astype(np.uint64), 0)


def member_seeds(seed: int, first: int, end: int) -> np.ndarray:
    """The seeds of an ensemble's members [first, end), each fit to be a `random_state`."""
    with np.errstate(over="ignore"):
        keys = derive(np.uint64(seed), np.arange(first, end))  # type: ignore[arg-type]
    return (keys >> np.uint64(32)).astype(np.uint32)


@dataclass(frozen=True, eq=False)
class Sampler:
    """With a tree's seed, enough to draw its rows again."""

    n_table_rows: int
    rows: Array  # int32: those that may be drawn; empty for all
    cumulative_weight: Array  # int64, along `rows`; empty if they are equally likely
    n_draws: int  # 0 to take each row once

    def on(self, backend: Backend) -> Self:
        rows, cumulative_weight = map(backend.asarray, (self.rows, self.cumulative_weight))
        return replace(self, rows=rows, cumulative_weight=cumulative_weight)

    def counts(self, backend: Backend, seeds: np.ndarray) -> Array:
        """int32 [tree, row]: how often each tree has each row."""
        counts = backend.xp.zeros((len(seeds), self.n_table_rows), np.int32)
        if self.n_draws:
            keys = tree_keys(seeds)
            backend.draw_bootstraps(keys, self.n_draws, self.rows, self.cumulative_weight, counts)
        else:
            counts[:, self.rows if len(self.rows) else slice(None)] = 1
        return counts
