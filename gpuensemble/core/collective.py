"""Sums over all rows, for a fit that runs in several processes with some of the rows in each.

Every process must ask for the same sums in the same order. Alone, each gives back its argument.
"""

from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np

from gpuensemble.core.arrays import beside, to_host


class Peers(Protocol):
    rank: int  # the processes' rows follow one another in this order
    size: int

    def combine(self, own: np.ndarray, how: np.ufunc) -> np.ndarray:
        """Wait for every process's array, and reduce them."""


present: ContextVar[Peers | None] = ContextVar("peers", default=None)


def _combined(own: Any, how: np.ufunc) -> Any:
    if (peers := present.get()) is None:
        return own
    if isinstance(own, int | float):
        return peers.combine(np.array([own]), how).item()
    return beside(own, peers.combine(to_host(own), how))


def total(own: Any) -> Any:
    """Only for whole numbers, whose sum does not depend on its order."""
    return _combined(own, np.add)


def largest(own: Any) -> Any:
    return _combined(own, np.maximum)


def smallest(own: Any) -> Any:
    return _combined(own, np.minimum)


def total_before(own: Any) -> Any:
    """Over the processes that hold earlier rows."""
    if (peers := present.get()) is None:
        return 0
    by_rank = np.zeros((peers.size, *own.shape), own.dtype)
    by_rank[peers.rank] = to_host(own)
    return beside(own, peers.combine(by_rank, np.add)[: peers.rank].sum(axis=0, dtype=own.dtype))
