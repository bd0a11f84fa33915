"""What the rest of the package may ask of an estimator, beyond its public interface.

No module outside `estimators/` touches a private attribute. Questions about out-of-bag rows are
in `out_of_bag.py`, and those about members of any library in `members.py`.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuensemble.backends.protocol import Backend
from gpuensemble.core.mixture import Mixture
from gpuensemble.core.model import FittedTrees
from gpuensemble.core.table import BinnedTable
from gpuensemble.data.dataset import Dataset
from gpuensemble.estimators._base import ensembles
from gpuensemble.estimators._base.boosting.booster import Booster
from gpuensemble.estimators._base.composition import Composition
from gpuensemble.estimators._base.layers import StackMember
from gpuensemble.estimators._base.trees import TreeEstimator
from gpuensemble.estimators.auto_ensemble import AutoEnsemble
from gpuensemble.estimators.bagging import Bagging
from gpuensemble.training.scheduler import run
from gpuensemble_kernels.common.compile import Array


class Member(NamedTuple):
    """A fitted member of bagging, AdaBoost or a vote."""

    name: str | None  # None for a copy of `estimator`
    estimator: Any
    columns: np.ndarray  # those that it reads
    weight: float  # of its vote or prediction


class StackLayer(NamedTuple):
    """A fitted layer of a stack."""

    members: list[StackMember]
    widths: list[int]  # the columns that each member gives the next layer
    names: list[str]  # of all those columns
    passes_through: bool  # whether the stack's input follows them


def fitted_trees(model: Any) -> FittedTrees | None:
    """The trees as the model now predicts with them; None if its members are separate models."""
    has_trees = isinstance(model, TreeEstimator) and "_model" in vars(model)
    return model._fitted_trees() if has_trees and not isinstance(model, AutoEnsemble) else None


def fitted_mixture(model: Any) -> Mixture | None:
    """The model of an AutoEnsemble; None for any other estimator."""
    return model._mixture() if isinstance(model, AutoEnsemble) else None


def output_beyond_sums(model: Any) -> str | None:
    """What a model of trees gives, if that is no function of the sum of their leaves."""
    return model._output_beyond_sums if isinstance(model, TreeEstimator) else None


def binned_pieces(model: Any, backend: Backend, X: Any) -> Callable[[slice], BinnedTable]:
    """A way to get some rows of X as the trees of `fitted_trees` or `fitted_mixture` read them."""
    return model._pieces_of(backend, X)[1]


def separate_members(model: Any, columns: np.ndarray) -> list[Member]:
    """The members of an ensemble with no `fitted_trees`, which itself reads these columns."""
    if isinstance(model, Composition):
        pairs = zip(model._fitted_members(), model._weights(model.named_estimators_), strict=True)
        return [Member(*named, columns, weight) for named, weight in pairs]
    if isinstance(model, Bagging):
        pairs = zip(model._members, model.estimators_features_, strict=True)
        return [Member(None, member, columns[features], 1.0) for member, features in pairs]
    pairs = zip(model._members, model._votes(), strict=True)
    return [Member(None, member, columns, vote) for member, vote in pairs]


def stack_layers(stack: Any) -> Iterator[StackLayer]:
    for depth, layer in enumerate(stack._fitted_layers()):
        names = stack._names_out([member.name for member in layer], depth)
        yield StackLayer(layer, stack._widths[depth], names, stack._passes_through)


def members_know_indices(ensemble: Any) -> bool:
    """Whether its members' classes are places in its `classes_`, and not labels."""
    return isinstance(ensemble, Bagging) or not vars(ensemble).get("_is_prefit", True)


def classes_and_reject_label(vote: Any) -> np.ndarray:
    return vote._with_reject_label()


def member_predictions(model: Any, backend: Backend, X: Any) -> Iterator[Array]:
    """float64 [output, member, row] for one group of members after another."""
    return model._member_predictions(backend, X)


def check_columns(model: Any, X: Any, reset: bool = False) -> Any:
    """X as a table, checked against the fit's columns. With `reset` the model learns them."""
    return model._check_columns(X, reset)


def as_frame(model: Any, X: Any) -> Any:
    """Dicts as a data frame of the model's columns. Other tables are kept."""
    return model._framed(X)


def column_labels(model: Any) -> list[str] | None:
    """The fit's column names, if they were not text."""
    return model._column_labels


def file_notation(model: Any) -> dict[str, Any]:
    """What the command line learnt of the training file. A model from Python has none."""
    return vars(model).get("_file_notation", {"na": [], "keep_case": False, "columns": {}})


def set_file_notation(model: Any, **notation: Any) -> None:
    model._file_notation = notation


def check_parameters(model: Any, search: Any = None) -> None:
    """Raise as `fit` would. A search may replace the model's values, so its own are checked."""
    model._refuse_by_name()
    (model if search is None else search)._validate_params()


def engine_option(model: Any, name: str) -> Any:
    """`device`, `n_jobs`, `max_bins` or `categorical_features`, which `estimator` may supply."""
    return model._engine_option(name)


def backend_of(model: Any, trains: bool) -> Backend:
    return model._training_backend() if trains else model._prediction_backend()


def base_tree(ensemble: Any) -> Any:
    """The checked, unfitted tree that bagging or AdaBoost grows; None for other members."""
    return ensembles.base_tree(ensemble) if ensembles.grows_trees(ensemble) else None


def default_tree(ensemble: Any) -> Any:
    """What estimator=None stands for in bagging or AdaBoost."""
    return ensemble._tree_class(max_depth=ensemble._default_depth)


def learning_curves(model: Any) -> tuple[str, dict[str, np.ndarray]]:
    """What a booster measured after each round, and its values for each kind of rows."""
    if not isinstance(model, Booster):
        raise TypeError(
            f"A learning curve needs gradient boosting, not {type(model).__name__}. For other "
            "ensembles there is plot_error_curve."
        )
    check_is_fitted(model)
    scores, curves = model._scores(), {}
    is_watched = "validation_score_" in scores or vars(model).get("do_early_stopping_")
    by_loss = not is_watched or (isinstance(model.scoring, str) and model.scoring == "loss")
    if "train_scores" in scores:
        curves["training"] = scores["train_scores"]
    elif by_loss:
        curves["training"] = -scores["train_score_"] * model._losses()[0].metric_scale
    if "validation_score_" in scores:
        curves["validation"] = scores["validation_score_"]
    if by_loss:
        return model._loss_name.replace("_", " "), {rows: -each for rows, each in curves.items()}
    return model.scoring if isinstance(model.scoring, str) else "score", curves


def warm_start_trees(model: Any) -> FittedTrees | None:
    """The trees to which the next fit would add."""
    return ensembles.earlier_model(model)


def binned_for_training(model: Any, given: Dataset) -> Any:
    """The checked and binned input, as a fit starts with it."""
    return model._training_set(given)


def fit_to(model: Any, given: Dataset, **options: Any) -> Any:
    """`fit`, for input that has been read already."""
    return run(model._fitting(given, **options))


def shallow_copy(model: Any) -> Any:
    """An estimator that shares the model's attributes."""
    return model._shallow_copy()


def adopt_fit(model: Any, fitted: Any) -> Any:
    """The model, which now has all the attributes of a fitted copy."""
    model.__dict__ = fitted.__dict__
    return model
