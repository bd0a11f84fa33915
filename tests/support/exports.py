"""Running an exported model in its real consumer."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuensemble import to_matrix, to_onnx, to_treelite
from support.equality import raw_output

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
treelite = pytest.importorskip("treelite")


def check_onnx(model, X):
    exported = to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    first, *rest = session.run(None, {"X": to_matrix(model, X)})
    if hasattr(model, "classes_"):
        assert_array_equal(first, model.predict(X))
        assert len(rest) == hasattr(model, "predict_proba")
    for output in rest if hasattr(model, "classes_") else [first]:
        assert_allclose(output, raw_output(model, X), rtol=1e-9, atol=1e-12)


def check_treelite(model, X):
    output = treelite.gtil.predict(to_treelite(model), to_matrix(model, X)).reshape(len(X), -1)
    expected = raw_output(model, X).reshape(len(X), -1)
    assert_allclose(output, expected[:, -output.shape[1] :], rtol=1e-6, atol=1e-12)
