"""AutoEnsemble's derived features in ONNX's operators, as `data/derived.py` finds them."""

import functools

import numpy as np

from gpuensemble.core.mixture import KEY_BASE, Mixture, date_columns, plain_columns
from gpuensemble.core.table import Kind
from gpuensemble.data.dates import DatePart, date_parts
from gpuensemble.export.inputs import Inputs, Lookup
from gpuensemble.export.onnx_graph import Graph


def _date_part(graph: Graph, seconds: str, part: DatePart) -> str:
    is_missing = graph("IsNaN", seconds)
    steps = graph("Floor", graph("Div", graph("Where", is_missing, 0.0, seconds), float(part.step)))
    places = graph("Mod", graph.cast(steps, np.int64), len(part.codes))
    return graph(
        "Where", is_missing, np.nan, graph.cast(graph("Gather", part.codes, places), float)
    )


def with_derived(
    graph: Graph, inputs: Inputs, model: Mixture, X: str, columns: np.ndarray
) -> tuple[str, np.ndarray]:
    """X with the derived features added, and the column of each feature that the trees test."""
    bins, width = model.bins, int(columns.max()) + 1

    @functools.cache
    def level_numbers(j: int) -> str:
        numbers = inputs.places(bins.levels[j], int(columns[j]))
        if bins.kinds[j] != Kind.DIGIT:
            numbers = bins.feature(j).level_codes(bins.levels[j])[numbers]
        return graph.looked_up(X, Lookup(int(columns[j]), numbers.astype(np.int64)))

    derived = [
        _date_part(graph, graph("Gather", X, [columns[j]], axis=1), part)
        for j in date_columns(bins)
        for part in date_parts()
    ]
    for sources, known, lookups in model.statistics:
        keys = level_numbers(sources[0])
        if len(sources) > 1:
            keys = graph("Add", graph("Mul", keys, KEY_BASE), level_numbers(sources[1]))
        places = graph.places_among(graph("Reshape", keys, [-1]), known)
        derived.append(graph.cast(graph("Gather", lookups.T, places), float))
    plain = columns[plain_columns(bins)]
    n_derived = len(model.feature_columns) - len(plain)
    if not derived:
        return X, np.r_[plain, columns[:n_derived]]
    tensor = graph("Concat", graph("Slice", X, [0], [width], [1]), *derived, axis=1)
    return tensor, np.r_[plain, width + np.arange(n_derived)]
