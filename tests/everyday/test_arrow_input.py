"""Record batches, views and UUIDs give the model that a table of plain text gives."""

import uuid

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import gpuensemble
from gpuensemble import inspection, model_selection
from support import families
from support.members import ours

pa = pytest.importorskip("pyarrow", minversion="18")

RNG = np.random.default_rng(0)
CODES, NUMBERS = RNG.integers(0, 5, 120), RNG.random(120)
IDS = [uuid.UUID(int=0xFEDCBA987654321 << 64 | int(n)) if n else None for n in CODES]
TEXT = [own and str(own) for own in IDS]
Y = CODES % 3 + NUMBERS
VIEWS, UUIDS = pa.array(TEXT, pa.string_view()), pa.array([n and n.bytes for n in IDS], pa.uuid())


def table_with(column):
    return pa.table({"id": column, "x": NUMBERS, "u": NUMBERS[::-1], "v": NUMBERS * 7 % 1})


PLAIN = table_with(TEXT)
FORMS = {
    "batch": PLAIN.to_batches()[0],
    "views": table_with(VIEWS),
    "coded views": table_with(VIEWS.dictionary_encode()),
    "uuids": table_with(pa.chunked_array([UUIDS[:50], UUIDS[50:]])),
    "batch of uuids": table_with(UUIDS).to_batches()[0],
    "uuid objects": PLAIN.to_pandas().assign(id=IDS),
    "uuids in pandas": table_with(UUIDS).to_pandas(types_mapper=pd.ArrowDtype),
    "views in pandas": table_with(VIEWS).to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("form", FORMS)
def test_fit_and_predict(form):
    X, model = FORMS[form], ours("RandomForest", "Regressor")
    expected = clone(model).fit(PLAIN, Y)
    assert model.fit(X, Y).feature_names_in_.tolist() == PLAIN.column_names
    assert_array_equal(model.predict(PLAIN), expected.predict(PLAIN))
    assert_array_equal(expected.predict(X), expected.predict(PLAIN))
    assert_array_equal(gpuensemble.to_matrix(model, X), gpuensemble.to_matrix(model, PLAIN))


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("family", families.FAMILIES)
def test_every_family_takes_a_batch(family):
    model, X = families.unfitted("Regressor")[family], FORMS["batch of uuids"]
    assert_array_equal(clone(model).fit(X, Y).predict(X), model.fit(PLAIN, Y).predict(PLAIN))


@pytest.mark.parametrize("form", ["batch", "views", "batch of uuids"])
def test_splits_folds_and_inspection(form):
    model = ours("RandomForest", "Regressor")

    def results(X):
        X_train, X_test, y, y_test = model_selection.holdout_split(X, Y, random_state=0)
        found = inspection.permutation_importance(model.fit(X_train, y), X, Y, random_state=0)
        folds = model_selection.cross_val_score(model, X, Y, cv=2)
        return [model.score(X_test, y_test), *folds, *found.importances_mean]

    assert results(FORMS[form]) == results(PLAIN)


@pytest.mark.parametrize("column", [VIEWS, UUIDS], ids=["views", "uuids"])
def test_labels(column):
    X, y = CODES[CODES > 0, None], pa.chunked_array([column[n : n + 1] for n in CODES.nonzero()[0]])
    model = ours("DecisionTree", "Classifier").fit(X, y)
    assert model.predict(X).tolist() == [*filter(None, TEXT)]
    assert model.score(X, y) == 1
