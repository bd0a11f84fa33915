"""Target statistics for boosting: of each output, beside an offset, and in a warm start."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuensemble.core.arrays import to_host
from gpuensemble.core.model import IDENTITY, LOG, Link, WeightedTrees
from gpuensemble.core.table import Bins, Kind
from gpuensemble.data.lookups import with_statistics
from gpuensemble.data.targets import Targets
from gpuensemble.training.prediction import inverse_link
from gpuensemble.training.recoding import find_recodings, with_residual_means
from gpuensemble.training.training_set import TrainingSet
from gpuensemble_kernels.common.compile import Array


def _to_average(
    data: TrainingSet, link: Link, offset: Array | None
) -> tuple[Targets, np.ndarray | None]:
    """The targets and weights of a lane's statistics, on the host: what its offset leaves to learn.

    Under a log link a level's statistic is then its total over its exposure.
    """
    values, weights = to_host(data.targets.values), to_host(data.weights)
    if offset is not None and link == IDENTITY:
        values = values / 2 - to_host(offset) / 2  # which cannot overflow
    elif offset is not None and link == LOG:
        counted = to_host(offset)[0, slice(None) if weights is None else weights > 0]
        lowered = offset - data.targets.collective.max(float(counted.max(initial=-np.inf)))
        exposure = to_host(inverse_link(LOG, data.backend, lowered.T.copy()))[:, 0].clip(1e-30)
        values, weights = values / exposure, exposure if weights is None else weights * exposure
    return replace(data.targets, values=values), weights


def with_target_statistics(
    sets: Sequence[TrainingSet], link: Link, offsets: Sequence[Array | None]
) -> list[TrainingSet]:
    """The sets of one model's lanes, each with the statistics that it would have alone."""
    first = sets[0]
    if Kind.DIGIT not in first.table.bins.kinds:
        return list(sets)
    if offsets[0] is None and len(set(sets)) == 1:
        return [first.with_statistics()] * len(sets)
    by_lane = [_to_average(data, link, offset) for data, offset in zip(sets, offsets, strict=True)]
    with first.backend.stage("finding statistics"):
        found = find_recodings(first.table, first.rows, first.columns, by_lane, first.extension)
    return [replace(data, recoding=each) for data, each in zip(sets, found, strict=True)]


def with_residual_statistics(
    sets: Sequence[TrainingSet],
    earlier: Bins,
    starts: Sequence[WeightedTrees],
    link: Link,
    offsets: Sequence[Array | None],
) -> list[TrainingSet]:
    """The same, with each level's mean residual of the rounds that a warm start adds to.

    A level's mean target does not say how much of it those rounds have already learnt.
    The same rows again have no new statistics and get none here, so that they equal one fit.
    """
    backend, table, bins, latest = sets[0].backend, sets[0].table, sets[0].bins, sets[0].recoding
    features = bins.statistic_features
    columns = np.unique(bins.columns[features[features >= len(earlier.kinds)]]).tolist()
    if latest is None or not columns:
        return list(sets)
    looked_up, all_usable = with_statistics(backend, table, bins), []
    for data, rounds, offset in zip(sets, starts, offsets, strict=True):
        raw = rounds.raw_predictions(backend, looked_up)
        raw = raw if offset is None else raw + offset
        predicted = to_host(inverse_link(link, backend, raw.T.copy())).T
        actual = to_host(data.targets.values)
        if data.targets.classes is not None:
            labels = np.arange(len(predicted) == 2, len(predicted))
            actual, predicted = actual == labels[:, None], predicted[labels]
        residuals = replace(data.targets, values=actual / 2 - predicted / 2, classes=None)
        assert data.recoding is not None
        latest = replace(latest, usable=data.recoding.usable)
        latest = with_residual_means(latest, table, columns, residuals, to_host(data.weights))
        all_usable.append(latest.usable)
    recodings = (replace(latest, usable=usable) for usable in all_usable)
    return [replace(data, recoding=each) for data, each in zip(sets, recodings, strict=True)]
