"""Export to Treelite, from which NVIDIA's forest inference and Triton load trees."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpuensemble.core.docstrings import with_shared_text
from gpuensemble.core.extras import optional_module
from gpuensemble.core.model import IDENTITY
from gpuensemble.core.table import FIRST_LEVEL, MISSING_LEVEL, NEW_LEVEL
from gpuensemble.export.inputs import Inputs, check_has_runtime_form
from gpuensemble.export.linear import whole_sum
from gpuensemble.export.trees import PlainTree


@with_shared_text
def to_treelite(model: Any, *, raw: bool = False) -> Any:
    """Convert a fitted model to Treelite. It needs the extra `export`.

    Parameters
    ----------
    $model
    raw : bool, default=False
        Whether to give only the sums of the trees, with no offset, link or sorting of quantiles.

    Returns
    -------
    converted : treelite.Model
        It takes rows from `to_matrix`, and gives `predict_proba` or `predict` in the shape (rows,
        outputs, classes). A classifier of two classes that has a `decision_function` gives only
        the probability of the second.

    Raises
    ------
    ValueError
        If the model is not a sum of trees; or without `raw`, if it needs an offset or has several
        quantiles, since Treelite can neither add the one nor sort the others.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from treelite import gtil
    >>> from gpuensemble import RandomForestClassifier, to_matrix, to_treelite
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> gtil.predict(to_treelite(forest), to_matrix(forest, X[:5])).shape
    (5, 1, 3)
    """
    building, inputs = optional_module("treelite.model_builder", "export"), Inputs(model)
    check_has_runtime_form(model, "Treelite")
    total = whole_sum(model, inputs, "Treelite")
    if raw:
        total = replace(total, link=IDENTITY)
    elif total.needs_offset or len(total.link.ranks) > 1:
        step = "add an offset" if total.needs_offset else "sort quantiles so that they never cross"
        raise ValueError(
            f"Treelite cannot {step}. to_onnx can; or pass raw=True for the sums of the trees, and "
            "do that yourself."
        )
    n_channels, n_outputs = len(total.baseline), vars(model).get("n_outputs_", 1)
    widths = [n_channels // n_outputs] * n_outputs
    widths = model.n_classes_ if is_classifier(model) and n_outputs > 1 else widths
    are_scalars = n_channels == 1 or total.trees[0].channel is not None
    by_target = are_scalars and (n_outputs > 1 or not is_classifier(model))
    if by_target:
        n_outputs, widths = n_channels, [1] * n_channels
    is_used = (np.arange(max(widths)) < np.array(widths)[:, None]).ravel()
    task = "kBinaryClf" if total.link.inverse == "sigmoid" else "kMultiClf"

    def padded(values: np.ndarray) -> np.ndarray:
        wide = np.zeros((*values.shape[:-1], len(is_used)))
        wide[..., is_used] = values * total.link.scale
        return wide

    n_trees, has_classes = len(total.trees), max(widths) > 1
    target_ids = [-1 if n_outputs > 1 else 0] * n_trees
    class_ids = [tree.channel or 0 if are_scalars else -has_classes for tree in total.trees]
    if by_target:
        target_ids, class_ids = class_ids, [0] * n_trees
    builder = building.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=building.Metadata(
            num_feature=len(inputs.columns),
            task_type=task
            if is_classifier(model) and not (raw and max(widths) == 1)
            else "kRegressor",
            average_tree_output=total.divisor > 1,
            num_target=n_outputs,
            num_class=widths,
            leaf_vector_shape=(1, 1) if are_scalars else (n_outputs, max(widths)),
        ),
        tree_annotation=building.TreeAnnotation(
            num_tree=n_trees, target_id=target_ids, class_id=class_ids
        ),
        postprocessor=building.PostProcessorFunc(name=total.link.inverse),
        base_scores=padded(total.baseline).tolist(),
        attributes=inputs.description(),
    )
    for tree in total.trees:
        values = tree.values[:, 0] * total.link.scale if are_scalars else padded(tree.values)
        _add_tree(builder, tree, values)
    return builder.commit()


def _category_splits(tree: PlainTree) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each category split's node and set of codes, without those that cannot reach it."""
    for node, listed in tree.listed.items():
        goes_right = bool(tree.missing_left[node])
        yield node, {"category_list": listed, "category_list_right_child": goes_right}
    waiting: list[tuple[int, dict[int, np.ndarray]]] = [(0, {})] if tree.looked_up else []
    while waiting:
        node, reaching = waiting.pop()
        left = right = reaching
        if lookup := tree.looked_up.get(node):
            codes = reaching.get(lookup.column)
            codes = np.arange(len(lookup.values) - FIRST_LEVEL) if codes is None else codes
            values = np.r_[lookup.values[:FIRST_LEVEL], lookup.values[FIRST_LEVEL + codes]]
            sides = np.where(
                np.isnan(values), tree.missing_left[node], values <= tree.threshold[node]
            )
            is_left, new_left = sides[FIRST_LEVEL:], bool(sides[NEW_LEVEL])
            yield node, {
                "category_list": codes[is_left != new_left].tolist(),
                "category_list_right_child": new_left,
                "default_left": bool(sides[MISSING_LEVEL]),
            }  # fmt: skip
            left, right = (reaching | {lookup.column: codes[side]} for side in (is_left, ~is_left))
        if tree.right[node] >= 0:
            waiting += [(int(tree.right[node]), right), (node + 1, left)]


def _add_tree(builder: Any, tree: PlainTree, values: np.ndarray) -> None:
    builder.start_tree()
    fields = tree.right, tree.column, tree.threshold, tree.missing_left, tree.weight
    on_categories = dict(_category_splits(tree))
    for node, row in enumerate(zip(*(field.tolist() for field in fields), strict=True)):
        right, column, threshold, missing_left, weight = row
        split = {"default_left": missing_left, "left_child_key": node + 1, "right_child_key": right}
        builder.start_node(node)
        if right < 0:
            builder.leaf(values[node].tolist())
        elif node in on_categories:
            builder.categorical_test(column, **split | on_categories[node])
        else:
            builder.numerical_test(column, threshold, opname="<=", **split)
        builder.sum_hess(weight)
        builder.end_node()
    builder.end_tree()
