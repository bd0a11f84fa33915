"""From the stored state of any released format to that of today's, one format at a time.

A step edits a copy of the state's dictionaries, and replaces arrays and lists rather than edit
them: they may be shared or read-only. An estimator's members have been migrated before it.
Steps describe the past, so they call nothing that a later release may change.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

#: Raise this, and add a step, whenever the stored data gains a field or changes its meaning.
FORMAT_VERSION = 3

Fields = dict[str, Any]
#: Takes the names of the estimator's class and its bases, its attributes, and its trees, if any.
Step = Callable[[set[str], Fields, Fields | None], None]


def _from_1_to_2(classes: set[str], attributes: Fields, model: Fields | None) -> None:
    if model is not None:
        model["draws"] = [
            draw | {"sampler": draw["sampler"] | {"distinct": False}} for draw in model["draws"]
        ]


def _from_2_to_3(classes: set[str], attributes: Fields, model: Fields | None) -> None:
    is_fitted = model is not None or bool({"estimator_", "named_estimators_"} & attributes.keys())
    if is_fitted:
        attributes.update(_column_labels=None, _has_zone={})  # unknown, and so never checked
    if model is not None:
        model["bins"].update(sources=np.empty(0, np.int32), lookups={})
        model["training_codes"] = {}
    if model is not None and "GradientBoosting" in classes:
        attributes.update(_quantiles=None, _needs_offset=False)
        is_binary = attributes["_loss_name"] == "log_loss" and len(attributes["_baseline"]) == 1
        if is_binary and attributes["scoring"] == "loss" and "validation_score_" in attributes:
            attributes["validation_score_"] = attributes["validation_score_"] / 2  # a deviance
    for fields, name in ((model or {}, "draws"), (attributes, "_draws")):
        if name in fields:
            none = {"heavy": np.empty(0, np.int32)}
            fields[name] = [draw | {"sampler": draw["sampler"] | none} for draw in fields[name]]


_STEP_FROM: dict[int, Step] = {1: _from_1_to_2, 2: _from_2_to_3}


def check_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model has format version {version}, and this gpuensemble reads up to "
            f"{FORMAT_VERSION}. Upgrade gpuensemble to open it."
        )


def migrated(kind: type, state: Fields) -> Fields:
    """The state of an estimator of this class, from a pickle or a model file, in today's format."""
    check_format(state["format"])
    attributes, model = dict(state["attributes"]), state["model"]
    if model is not None:
        model = model | {name: dict(model[name]) for name in model.keys() & {"bins", "forest"}}
    for version in range(state["format"], FORMAT_VERSION):
        _STEP_FROM[version]({base.__name__ for base in kind.__mro__}, attributes, model)
    return {"format": FORMAT_VERSION, "attributes": attributes, "model": model}
