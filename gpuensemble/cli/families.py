"""The models that the command line knows by name."""

import ast
import difflib
import enum
from collections.abc import Collection
from typing import Any

from sklearn.model_selection import KFold, StratifiedKFold

import gpuensemble
from gpuensemble.cli.flags import TrainingFlags
from gpuensemble.estimators import access

_CLASSES = {
    "auto": "AutoEnsemble",
    "decision-tree": "DecisionTree",
    "bagging": "Bagging",
    "random-forest": "RandomForest",
    "extra-trees": "ExtraTrees",
    "adaboost": "AdaBoost",
    "gradient-boosting": "GradientBoosting",
    "voting": "Voting",
    "stacking": "Stacking",
}
_MEMBERS = {"forest": "random-forest", "extra": "extra-trees", "boosting": "gradient-boosting"}
_WORDS = {"true": True, "false": False, "none": None}

Family = enum.StrEnum("Family", {name: name for name in _CLASSES})  # type: ignore[misc]


def shuffled_folds(n_folds: int, classifies: bool, seed: int) -> Any:
    """A k-fold splitter that shuffles, since a file is often sorted."""
    return (StratifiedKFold if classifies else KFold)(n_folds, shuffle=True, random_state=seed)


def model_of(family: str, classifies: bool, categorical: list[str], seed: int, device: str) -> Any:
    """An unfitted model of a family.

    It has the class's defaults, except that a vote is soft and a stack's folds are shuffled.
    """
    kind = getattr(gpuensemble, _CLASSES[family] + ("Classifier" if classifies else "Regressor"))
    if family not in ("voting", "stacking"):
        return kind(categorical_features=categorical or None, random_state=seed, device=device)
    members = [
        (name, model_of(member, classifies, categorical, seed, "auto"))
        for name, member in _MEMBERS.items()
    ]
    if family == "stacking":
        return kind(members, cv=shuffled_folds(5, classifies, seed), device=device)
    return kind(members, device=device, **({"voting": "soft"} if classifies else {}))


def auto_settings(flags: TrainingFlags, families: Collection[str]) -> dict[str, Any]:
    """The parameters that `--effort` and `--time-limit` set."""
    given = {"effort": flags.effort and flags.effort.value, "time_limit": flags.time_limit}
    settings = {name: value for name, value in given.items() if value is not None}
    if settings and "auto" not in families:
        raise ValueError("--effort and --time-limit apply only to --model auto.")
    return settings


def _value_of(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return _WORDS.get(text.lower(), text)


def with_settings(model: Any, settings: list[str]) -> Any:
    """The model, with each name=value of `--set`. A value is a Python literal, or else text."""
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if name.startswith("estimator__") and getattr(model, "estimator", "") is None:
            model.estimator = access.default_tree(model)
        if not equals or name not in model.get_params():
            likely = difflib.get_close_matches(name, model.get_params(), 3, cutoff=0.5)
            advice = f" Did you mean {' or '.join(likely)}?" * bool(likely)
            if "effort" in model.get_params():
                advice += " To set the parameters of trees, choose a family with --model."
            raise ValueError(
                f"--set needs name=value, for a parameter of {type(model).__name__}; got "
                f"{setting!r}.{advice}"
            )
        model.set_params(**{name: _value_of(text)})
    access.check_parameters(model)
    return model
