import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import gpuensemble
from gpuensemble import RandomTreesEmbedding
from support import levels
from support.equality import assert_same_bits, raw_output
from support.families import problem


def test_the_embedding_marks_each_trees_leaf(tmp_path):
    X = levels.problem("value", 300)[0]
    model = RandomTreesEmbedding(7, max_depth=3, random_state=0)
    marks = model.fit_transform(X)
    assert marks.shape == (300, sum(tree.get_n_leaves() for tree in model))
    assert_array_equal(marks.toarray(), model.one_hot_encoder_.transform(model.apply(X)).toarray())
    names = [f"randomtreesembedding_{tree}_{leaf}" for tree, leaf in enumerate(model.apply(X)[0])]
    assert model.get_feature_names_out()[marks[0].indices].tolist() == names
    gpuensemble.save(model.set_params(sparse_output=False), tmp_path / "model")
    frame = gpuensemble.load(tmp_path / "model").set_output(transform="pandas").transform(X)
    assert_array_equal(frame, marks.toarray())


@pytest.mark.parametrize("n_levels", [5, 30, 200])
def test_the_embedding_tells_levels_apart(n_levels):
    X = np.array([[f"level {row % n_levels}"] for row in range(1000)], object)
    marks = RandomTreesEmbedding(max_depth=8, random_state=0).fit_transform(X)
    assert len(np.unique(marks.indices.reshape(1000, -1), axis=0)) == n_levels


def test_the_embedding_makes_circles_linearly_separable():
    X, y = make_circles(400, factor=0.5, noise=0.05, random_state=0)
    model = make_pipeline(RandomTreesEmbedding(30, random_state=0), LogisticRegression())
    assert model.fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.97
    assert (
        model[0].transform(X) != RandomTreesEmbedding(30, random_state=0).fit(X[:200]).transform(X)
    ).nnz == 0


def test_an_embedding_has_no_export_or_explanation():
    model = RandomTreesEmbedding(2).fit([[0], [1]])
    for export in (gpuensemble.to_onnx, gpuensemble.to_treelite, gpuensemble.to_shap):
        with pytest.raises(ValueError, match="an embedding"):
            export(model)
    with pytest.raises(ValueError, match="an embedding"):
        gpuensemble.inspection.shap_values(model, [[0]])


@pytest.mark.parametrize(("kind", "task"), [("Regressor", "value"), ("Classifier", "two classes")])
def test_an_extra_tree_is_a_decision_tree_with_random_splits(kind, task, tmp_path):
    def named(family):
        return getattr(gpuensemble, family + kind)

    (X, y), extra = problem(task), named("ExtraTree")(random_state=0)
    plain = named("DecisionTree")(**extra.get_params())
    bagged = [named("Bagging")(own, 3, random_state=0) for own in (extra, plain)]
    for ours, same in ((extra, plain), bagged):
        gpuensemble.save(ours.fit(X, y), tmp_path / "model")
        loaded = gpuensemble.load(tmp_path / "model")
        assert_same_bits(raw_output(loaded, X), raw_output(same.fit(X, y), X))
    assert "_model" in vars(bagged[0]), "the engine grew them"
    assert type(named("ExtraTrees")(1).fit(X, y)[0]) is type(extra)
    assert np.unique(extra.apply(X)).size > 10
