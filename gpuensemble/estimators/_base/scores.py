"""Handing the rows' weights to a scorer, which may take none."""

from inspect import Parameter, signature
from typing import Any

import numpy as np

from gpuensemble import _sklearn


def _takes_weights(scorer: Any) -> bool:
    if isinstance(scorer, _sklearn.MultimetricScorer):
        return all(map(_takes_weights, scorer._scorers.values()))
    if isinstance(scorer, _sklearn.PassthroughScorer):
        scorer = scorer._estimator.score
    elif isinstance(scorer, _sklearn.BaseScorer):
        scorer = scorer._score_func
    return any(
        name == "sample_weight" or parameter.kind is Parameter.VAR_KEYWORD
        for name, parameter in signature(scorer).parameters.items()
    )


def weights_for(scorer: Any, weights: np.ndarray | None) -> dict[str, Any]:
    """The scorer's keyword arguments. One that takes no weights can do without equal ones."""
    if weights is None or (weights == 1).all():
        return {}
    if _takes_weights(scorer):
        return {"sample_weight": weights}
    if weights.min() == weights.max():
        return {}
    raise ValueError(
        f"The rows to score are weighted, by sample_weight or class_weight, but scoring={scorer!r} "
        "takes no sample_weight. Choose another metric, or give yours that parameter."
    )
