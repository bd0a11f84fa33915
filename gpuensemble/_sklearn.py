"""Every private name of scikit-learn's that this package imports.

Use one as `_sklearn.name`, without its leading underscore. It is imported at that moment, so a
release that moves it breaks only the feature that needs it. Only the checks of parameters are
needed to import this package.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from gpuensemble.core.recorder import Function

NAMES_BY_MODULE = {
    "sklearn.utils._param_validation": (
        *("HasMethods", "Hidden", "Interval", "RealNotInt", "StrOptions", "validate_params"),
    ),
    "sklearn.utils": ("_safe_indexing",),
    "sklearn.utils.validation": ("_check_feature_names_in", "_is_arraylike", "_num_samples"),
    "sklearn.utils._repr_html.estimator": ("_VisualBlock",),
    "sklearn.metrics._scorer": ("_BaseScorer", "_MultimetricScorer", "_PassthroughScorer"),
    "sklearn.model_selection._validation": (
        *("_aggregate_score_dicts", "_enforce_prediction_order", "_insert_error_scores"),
        *("_normalize_score_results", "_score", "_warn_or_raise_about_fit_failures"),
    ),
}


def __getattr__(wanted: str) -> Any:
    for module, names in NAMES_BY_MODULE.items():
        for name in names:
            if name.lstrip("_") == wanted:
                try:
                    return globals().setdefault(
                        wanted, getattr(importlib.import_module(module), name)
                    )
                except (ImportError, AttributeError) as error:
                    raise ImportError(
                        f"This needs {module}.{name}, which the installed scikit-learn lacks. "
                        "Upgrade gpuensemble, or install scikit-learn 1.9."
                    ) from error
    raise AttributeError(wanted)


def checked_like(
    model: Any, skips_nested: bool = False, **more: Any
) -> Callable[[Function], Function]:
    """A decorator that checks arguments as scikit-learn's function `model` does."""

    def decorate(function: Any) -> Any:
        @functools.wraps(function)
        def checked(*arguments: Any, **options: Any) -> Any:
            constraints = model._skl_parameter_constraints | more
            check = __getattr__("validate_params")(
                constraints, prefer_skip_nested_validation=skips_nested
            )
            return check(function)(*arguments, **options)

        return checked

    return decorate
