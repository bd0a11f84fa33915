import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpuensemble import plots
from gpuensemble.inspection import shap_values
from support.families import fitted, problem
from support.members import ours

Figure = pytest.importorskip("matplotlib.figure").Figure
X, Y = problem("value")


def drawn(plot, *arguments, **options):
    ax = Figure().subplots()
    assert plot(*arguments, ax=ax, **options) is ax
    ax.figure.savefig(io.BytesIO())
    return ax, [label.get_text() for label in ax.get_yticklabels()]


def test_the_summary_has_every_row_of_the_largest_columns():
    named = X.rename(columns={"size": r"$\oops$"})
    result = shap_values(ours("RandomForest", "Regressor").fit(named, 9 * X["size"] + Y), named)
    ax, names = drawn(plots.plot_shap_summary, result, n_shown=3)
    (x, height), colours = ax.collections[0].get_offsets().T, ax.collections[0].get_array()
    assert (names[0], len(names), len(x)) == (r"$\oops$", 3, 3 * len(X))
    assert_allclose(x[height < 0.5], result.values[:, 0])
    assert colours[: len(X)].argsort().tolist() == X["size"].argsort().tolist()


def test_the_waterfall_leads_from_the_base_to_the_output():
    model = fitted("forest", "three classes")
    result = shap_values(model, X)
    ax, names = drawn(plots.plot_shap_waterfall, result, 5, output=2, n_shown=4)
    starts, steps = np.array([(bar.get_x(), bar.get_width()) for bar in ax.patches]).T
    assert_allclose(starts + steps, [model.predict_proba(X)[5, 2], *starts[:-1]], atol=1e-12)
    assert (starts[-1], names[-1]) == (pytest.approx(result.base_values[5, 2]), "2 other columns")
    assert (
        f"day = {X['day'][5]:%Y-%m-%d}" in drawn(plots.plot_shap_waterfall, result, 5, output=0)[1]
    )


def test_a_model_with_no_split_and_one_row_can_be_drawn():
    result = shap_values(ours("DecisionTree", "Regressor").fit([[np.nan]], [1]), [[np.nan]])
    assert drawn(plots.plot_shap_summary, result)[1] == ["feature_0"]
    assert drawn(plots.plot_shap_waterfall, result)[1] == ["feature_0 = missing"]


def test_bad_choices_are_named():
    model = fitted("forest", "three classes")
    for plot in (plots.plot_shap_summary, plots.plot_shap_waterfall):
        with pytest.raises(ValueError, match="output must be a position from 0 to 2"):
            plot(shap_values(model, X[:2]))
        with pytest.raises(ValueError, match="interaction values"):
            plot(shap_values(model, X[:2], True), output=0)
    with pytest.raises(ValueError, match="row must be a position from 0 to 1"):
        plots.plot_shap_waterfall(shap_values(model, X[:2]), 2, output=0)
