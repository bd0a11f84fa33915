"""A member's `class_weight` names the user's labels, though the member learns other ones."""

from typing import Any

import numpy as np
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier

from gpuensemble.training.class_weights import weights_by_class

#: These give the estimators within them labels of their own, 0 and 1.
_RELABELLING = OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
_GRIDS = "param_grid", "param_distributions"


def rekey_class_weights(member: Any, classes: np.ndarray, learned: Any = None) -> None:
    """Key every `class_weight` in an unfitted member by the labels that it will learn.

    Those are the indices of `classes`, unless `learned` lists others. Each class gets an entry,
    since scikit-learn refuses a partial dict if a draw or a fold lacks a class that it names.
    """
    keys = range(len(classes)) if learned is None else learned

    def rekeyed(name: str, value: Any) -> Any:
        name = name.rpartition("__")[2]
        if name not in ("class_weight", *_GRIDS):
            return value
        if isinstance(value, list | tuple):  # outputs, candidates or grids
            return [rekeyed(name, item) for item in value]
        if not isinstance(value, dict):
            return value
        if name in _GRIDS:
            return {key: rekeyed(key, item) for key, item in value.items()}
        return dict(zip(keys, weights_by_class(value, classes).tolist(), strict=True))

    params = member.get_params()
    within = {"": member} | {f"{name}__": value for name, value in params.items()}
    skipped = tuple(prefix for prefix, item in within.items() if isinstance(item, _RELABELLING))
    for name, value in params.items():
        if not name.startswith(skipped) and (new := rekeyed(name, value)) is not value:
            member.set_params(**{name: new})
