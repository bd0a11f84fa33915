import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.inspection import DecisionBoundaryDisplay, PartialDependenceDisplay

from gpuensemble import inspection, plots
from support.families import FAMILIES, fitted, mixed_frame, problem, unfitted
from support.members import coarse_problem, ours

pytest.importorskip("matplotlib").use("agg")
Figure = pytest.importorskip("matplotlib.figure").Figure
pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.savefig(io.BytesIO())


@pytest.mark.parametrize("by", ["impurity", "depth"])
def test_the_most_important_feature_is_on_top_with_its_name_as_text(ax, by):
    X = mixed_frame()[0].rename(columns={"count": r"$\oops$"})
    model = ours("GradientBoosting", "Regressor").fit(X, X[r"$\oops$"])
    assert plots.plot_importances(model, by, n_shown=3, ax=ax) is ax
    assert (ax.get_yticklabels()[0].get_text(), len(ax.patches)) == (r"$\oops$", 3)
    first, *others = (bar.get_width() for bar in ax.patches)
    assert first > max(others)
    assert (ax.patches[0].get_x(), first) == (0, pytest.approx(1 if by == "impurity" else 3))
    assert ax.yaxis_inverted()


@pytest.mark.parametrize("task", ["three classes", "value"])
@pytest.mark.parametrize("family", ["forest", "bagged boosting", "adaboost", "boosting"])
def test_error_curves_are_those_of_shorter_fits(ax, family, task):
    (X, y), model = problem(task), fitted(family, task)
    assert plots.plot_error_curve(model, X, y, X[:50], y[:50], ax=ax) is ax
    curves = {line.get_label(): line.get_ydata() for line in ax.lines}
    assert ("out of bag" in curves) == (family in ("forest", "bagged boosting"))
    for n_members in (1, 2):
        predicted = clone(model).set_params(n_estimators=n_members).fit(X, y).predict(X)
        losses = (predicted - y) ** 2 if task == "value" else predicted != y
        found = [curves[name][n_members - 1] for name in ("training", "validation")]
        assert_allclose(found, [losses.mean(), losses[:50].mean()])


def test_bias_and_variance_are_stacked(ax):
    data = coarse_problem("Regressor")
    found = inspection.bias_variance(ours("DecisionTree", "Regressor"), *data, *data, n_rounds=3)
    assert plots.plot_bias_variance({"tree": found}, ax=ax) is ax
    spans = [(bar.get_x(), bar.get_width()) for bar in ax.patches]
    assert_allclose(spans, [(0, found.bias), (found.bias, found.variance)])


def test_the_kappa_error_diagram_has_a_point_for_each_pair(ax):
    model, data = fitted("forest", "three classes"), problem("three classes")
    assert plots.plot_kappa_error(model, *data, label="forest", ax=ax) is ax
    points, found = ax.collections[0].get_offsets(), inspection.diversity(model, *data)
    assert len(points) == 6
    assert_allclose(points[0], [found.kappa[0, 1], found.errors[:2].mean()])


def test_a_drawing_has_a_box_for_each_node():
    model = ours("DecisionTree", "Regressor").fit([[0], [1], [2]], [0, 0, 6])
    texts = {text.get_text() for text in plots.plot_tree(model, feature_names=["$x$"]).texts}
    boxes = {"$x$ <= 1.5\n3 rows", "value: 0\n2 rows", "value: 6\n1 row"}
    assert texts == {"yes, or missing", "no", *boxes}
    with pytest.raises(ValueError, match="Lower max_depth"):
        plots.plot_tree(fitted("tree", "value"), max_depth=None)


@pytest.mark.parametrize("family", FAMILIES)
def test_scikit_learns_displays(ax, family):
    X = np.random.default_rng(0).normal(size=(200, 4))
    regressor = unfitted("Regressor")[family].fit(X, X[:, 0])
    shown = PartialDependenceDisplay.from_estimator(regressor, X, [0], grid_resolution=5, ax=ax)
    (average,) = shown.pd_results[0].average
    assert average[-1] > average[0] + 0.3
    classifier = unfitted("Classifier")[family]
    classifier.set_params(
        **{n: 2 for n, v in classifier.get_params().items() if "max_feat" in n and v == 4}
    )
    classifier.fit(X[:, :2], X[:, 0] > 0)
    shown = DecisionBoundaryDisplay.from_estimator(classifier, X[:, :2], grid_resolution=6, ax=ax)
    assert shown.response[:, -1].mean() > shown.response[:, 0].mean()
