"""Row weights that come from the classes."""

from contextlib import suppress
from typing import Any

import numpy as np

from gpuensemble.core.arrays import module_of, scalar, sized_by_data, to_device_of, to_host
from gpuensemble.data.targets import Targets
from gpuensemble.training.fixed_point import fixed_weights
from gpuensemble_kernels.common.compile import Array

_EXACT_BITS = 53  # floats add integers below this exactly, and so in any order


def balancing_factors(totals: Array) -> Array:
    """[set, class] weights that even out whole totals[set, class]."""
    xp = module_of(totals)
    even_share = totals.sum(axis=1, keepdims=True) / (totals > 0).sum(axis=1, keepdims=True)
    return xp.where(totals > 0, even_share / xp.maximum(totals, 1.0), 0.0)


def balancing_weights(targets: Targets, amounts: Array) -> Array:
    """[set, row] weights that even out the classes of each set of whole amounts[set, row]."""
    xp, n_sets = module_of(amounts), len(amounts)
    weights, flat_amounts = 1.0, amounts.astype(np.float64).ravel()
    for output, n_classes in enumerate(targets.channels_per_output):
        cells = targets.values[output] + n_classes * xp.arange(n_sets)[:, None]
        totals = sized_by_data("bincount", cells.ravel(), flat_amounts, n_sets * n_classes)
        by_class = balancing_factors(targets.collective.sum(totals).reshape(n_sets, -1))
        weights = weights * by_class.ravel()[cells]
    return weights


def _key_of(label: Any, class_weight: dict[Any, float]) -> Any:
    """As in scikit-learn, the label "12" also answers to 12, and any label to its text."""
    if label in class_weight:
        return label
    with suppress(TypeError, ValueError):
        return int(label)
    return str(label)


def weights_by_class(class_weight: dict[Any, float], classes: np.ndarray) -> np.ndarray:
    """A class with no entry weighs 1. Entries for other labels are allowed only if all have one."""
    keys = [_key_of(label, class_weight) for label in classes]
    unknown, unlisted = class_weight.keys() - keys, set(keys) - class_weight.keys()
    if unknown and unlisted:
        raise ValueError(
            f"class_weight names {sorted(unknown, key=repr)}, but the labels in y are "
            f"{classes.tolist()}."
        )
    by_class = np.array([class_weight.get(key, 1.0) for key in keys], np.float64)
    if not (np.isfinite(by_class).all() and by_class.min() >= 0):
        raise ValueError(f"class_weight must be finite and not negative; got {class_weight}.")
    return by_class


def _listed_weights(targets: Targets, class_weight: Any) -> Array:
    assert targets.classes is not None
    per_output = [class_weight] if isinstance(class_weight, dict) else class_weight
    if len(per_output) != targets.n_outputs or not all(isinstance(w, dict) for w in per_output):
        raise ValueError(
            f"class_weight must be a list of one dict for each of the {targets.n_outputs} outputs."
        )
    weights = 1.0
    for output, (chosen, classes) in enumerate(zip(per_output, targets.classes, strict=True)):
        by_class = weights_by_class(chosen, classes)
        weights = weights * to_device_of(targets.values, by_class)[targets.values[output]]
    return weights


def _exact_amounts(targets: Targets, weights: Array | None, weighted: bool) -> Array:
    """Whole numbers for the rows, which floats can add: 1 for each that counts, or its weight."""
    if weights is None:
        return module_of(targets.values).ones(targets.values.shape[1])
    counts = weights > 0
    if not weighted:
        return counts
    n_rows = targets.collective.sum(scalar(counts.sum()))
    fixed = fixed_weights(weights, n_rows, targets.collective, _EXACT_BITS).values
    return counts if fixed is None else fixed


def class_shares(targets: Targets, weights: Array | None) -> np.ndarray:
    """Each class's share of the weight, for one output."""
    amounts = _exact_amounts(targets, weights, weighted=True).astype(np.float64)
    totals = sized_by_data("bincount", targets.values[0], amounts, *targets.channels_per_output)
    totals = targets.collective.sum(totals)
    return to_host(totals / totals.sum())


def class_factors(
    targets: Targets, weights: Array | None, class_weight: Any, balance_weights: bool
) -> Array:
    """The weight of each row's class. "balanced" evens out rows, or else their weights."""
    if not isinstance(class_weight, str):
        return _listed_weights(targets, class_weight)
    return balancing_weights(targets, _exact_amounts(targets, weights, balance_weights)[None])[0]


def with_class_weights(
    targets: Targets, weights: Array | None, class_weight: Any, balance_weights: bool
) -> Array:
    xp = module_of(targets.values)
    by_class = class_factors(targets, weights, class_weight, balance_weights)
    with np.errstate(over="ignore"):
        combined = by_class if weights is None else weights * by_class
    if not scalar(xp.isfinite(combined).all()):
        raise ValueError("sample_weight times class_weight is too large for a float64.")
    return combined
