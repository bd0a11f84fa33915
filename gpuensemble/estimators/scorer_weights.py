"""Handing the rows' weights to a scorer, which may take none."""

from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn.metrics._scorer import _BaseScorer, _MultimetricScorer, _PassthroughScorer


def _takes_weights(scorer: Any) -> bool:
    if isinstance(scorer, _MultimetricScorer):
        return all(map(_takes_weights, scorer._scorers.values()))
    if isinstance(scorer, _PassthroughScorer):
        scorer = scorer._estimator.score
    elif isinstance(scorer, _BaseScorer):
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
