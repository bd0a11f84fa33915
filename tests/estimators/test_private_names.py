"""What this package takes from scikit-learn beyond its public interface."""

import ast
from pathlib import Path

import pytest
from sklearn import inspection, metrics, model_selection
from sklearn.dummy import DummyClassifier

import gpuensemble
from gpuensemble import _sklearn
from support.processes import run_python

NAMES = [name.lstrip("_") for names in _sklearn.NAMES_BY_MODULE.values() for name in names]
SEARCH = model_selection.GridSearchCV(DummyClassifier(), {})
ATTRIBUTES = {
    SEARCH: "_get_scorers _get_routed_params_for_fit _format_results _select_best_index "
    "_check_refit_for_multimetric _validate_params _parameter_constraints",
    metrics.get_scorer("neg_log_loss"): "_score_func _kwargs _response_method",
    metrics.check_scoring(SEARCH, ["r2"]): "_scorers",
    model_selection.cross_validate: "_skl_parameter_constraints",
    inspection.permutation_importance: "_skl_parameter_constraints",
}


@pytest.mark.parametrize("name", NAMES)
def test_scikit_learn_still_has_the_name(name):
    assert callable(getattr(_sklearn, name))


@pytest.mark.parametrize(
    ("owner", "name"),
    [(owner, name) for owner, names in ATTRIBUTES.items() for name in names.split()],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_scikit_learn_still_has_the_attribute(owner, name):
    assert hasattr(owner, name)


def test_no_other_module_imports_a_private_name():
    imported = [
        f"{node.module}.{alias.name}"
        for path in Path(gpuensemble.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("sklearn")
        for alias in node.names
    ]
    assert len(imported) > 50
    assert [name for name in imported if "._" in name] == []


def test_a_missing_name_breaks_only_its_feature():
    code = """
        import pytest, sklearn.inspection
        from sklearn.model_selection import _validation
        del _validation._aggregate_score_dicts
        import gpuensemble
        X, y = [[0], [1]] * 5, [0, 1] * 5
        tree = gpuensemble.DecisionTreeClassifier(device="cpu").fit(X, y)
        with pytest.raises(ImportError, match="_aggregate_score_dicts"):
            gpuensemble.model_selection.cross_validate(tree, X, y)
    """
    assert run_python(code) == ""
