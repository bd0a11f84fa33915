"""The rows that quantile edges come from, in a table whose rows lie on many workers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuensemble.backends.cpu.backend import CpuBackend
from gpuensemble.data.edges import quantile_rows
from gpuensemble.data.quantile_sample import copies_of, rows_of_copies, weight_of_a_copy
from gpuensemble.data.targets import read_weights
from gpuensemble.distributed.cluster import Cluster
from gpuensemble.distributed.partitions import Partition, task

_Sampled = tuple[Partition, Any]  # and its sampled rows, or a task for them


def _on_weights(weights: Any, n_rows: int, function: Callable[..., Any], *options: Any) -> Any:
    checked = np.asarray(read_weights(CpuBackend(1), weights, n_rows))
    return function(checked[checked > 0], *options)


def _n_copies(weights: np.ndarray, unit: float) -> int:
    return int(copies_of(weights, unit).sum())


def _rows_at(weights: np.ndarray, unit: float, sampled: np.ndarray) -> np.ndarray:
    return rows_of_copies(copies_of(weights, unit), sampled)


def _by_part(sizes: list[int]) -> list[np.ndarray]:
    starts = np.cumsum([0, *sizes])
    sampled = quantile_rows(CpuBackend(), int(starts[-1]))
    sampled = np.arange(starts[-1]) if sampled is None else sampled
    pieces = np.split(sampled, np.searchsorted(sampled, starts[1:-1]))
    return [piece - first for piece, first in zip(pieces, starts, strict=False)]


def sampled_rows(cluster: Cluster, parts: list[Partition], sizes: list[int]) -> list[_Sampled]:
    """Each part that has rows that count, with its share of one machine's sample, or a task for it.

    `sizes` are the parts' numbers of such rows.
    """
    parts = [part for part, size in zip(parts, sizes, strict=True) if size]
    if parts[0].weights is None:
        return list(zip(parts, _by_part(list(filter(None, sizes))), strict=True))

    def on_part(part: Partition, *call: Any) -> Any:
        return task(_on_weights, part.weights, part.n_rows, *call)

    def over_parts(*call: Any) -> list[Any]:
        return cluster.result_of(task(list, [on_part(part, *call) for part in parts]))

    unit = weight_of_a_copy(over_parts)
    shares = zip(parts, _by_part(over_parts(_n_copies, unit)), strict=True)
    return [(part, on_part(part, _rows_at, unit, sampled)) for part, sampled in shares]
