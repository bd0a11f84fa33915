"""A damaged file gives a clean error, or a model that works."""

import functools
import io
import json
import pickle
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuensemble import load, save
from gpuensemble.core.forest import Forest
from gpuensemble.estimators.storage.estimator_checks import check_estimator
from gpuensemble.estimators.storage.tree_checks import _check_shapes_of_trees
from gpuensemble_kernels.common.nodes import CLASS_LEAF
from support import auto, families
from support.equality import assert_same_bits, raw_output
from support.families import FAMILIES, TASKS, mixed_frame

pytestmark = pytest.mark.filterwarnings("ignore")
X = mixed_frame(300, seed=1)[0]
models = st.tuples(st.sampled_from([*FAMILIES, "auto"]), st.sampled_from(TASKS))
ODD_VALUES = [None, True, -1, 0, 1, 3, 2**31, 2**70, 0.5, "", "auto", [], [0], {}, {"float": "nan"}]
ODD_VALUES += [{tag: n} for tag in ("array", "scalar", "estimator") for n in (0, 1, 5, 999)]


@functools.cache
def fitted(family, task):
    return auto.on_mixed_frame(task) if family == "auto" else families.fitted(family, task)


@functools.cache
def content_of(family, task):
    with tempfile.TemporaryDirectory() as folder:
        save(fitted(family, task), Path(folder, "model"))
        return Path(folder, "model").read_bytes()


def entries_of(model):
    with zipfile.ZipFile(io.BytesIO(content_of(*model))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(entries):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for entry in entries.items():
            archive.writestr(*entry)
    return content.getvalue()


def opened(content):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model").write_bytes(content)
        return load(Path(folder, "model"))


def check_is_refused_or_works(content):
    try:
        model = opened(content)
    except ValueError as error:
        assert "is damaged" in str(error) or "Upgrade" in str(error)
        return
    try:
        outputs = model.predict(X), raw_output(model, X)
    except ValueError as error:  # an edit may give a sound model of other columns
        assert "feature names" in str(error) or " in fit" in str(error) or "NaN" in str(error)
        return
    assert [len(own) for own in outputs] == [len(X)] * 2
    for name in ("feature_importances_", "feature_mean_depth_"):
        assert len(getattr(model, name, X.columns)) == X.shape[1]


@settings(max_examples=300)
@given(models, st.randoms(use_true_random=True))
def test_changed_or_missing_bytes(model, random):
    content = bytearray(content_of(*model))
    with pytest.raises(ValueError, match="is damaged"):
        opened(content[: random.randrange(len(content))])
    content[random.randrange(len(content))] ^= 1 << random.randrange(8)
    try:
        survivor = opened(content)
    except ValueError as error:
        assert "is damaged" in str(error) or "too large" in str(error)
    else:
        assert_same_bits(raw_output(survivor, X), raw_output(fitted(*model), X))


@settings(max_examples=1000)
@given(models, st.randoms(use_true_random=True))
def test_edited_arrays(model, random):
    entries = entries_of(model)
    name = random.choice(sorted(entries.keys() - {"model.json"}))
    array = np.load(io.BytesIO(entries[name]))
    if array.size and array.dtype.kind in "iuf" and random.random() < 0.8:
        at = random.randrange(array.size)
        odd = [0, 1, -1, 255, 2**31 - 1, 2**32 - 2, 2**32 - 1, random.getrandbits(32)]
        odd += [array.flat[at].item() + step for step in (1, -1, 2, 512)]
        array.flat[at] = np.array(random.choice(odd)).astype(array.dtype)
    else:
        flat = array.ravel()
        array = random.choice(
            [flat[1:], np.tile(flat, 2), array.T, array[None], array.astype("U9")]
        )
    np.save(content := io.BytesIO(), array)
    check_is_refused_or_works(zipped(entries | {name: content.getvalue()}))


def places_in(value):
    keys = value if isinstance(value, dict) else range(len(value) if isinstance(value, list) else 0)
    for key in keys:
        yield value, key
        yield from list(places_in(value[key]))[: None if isinstance(key, str) else 150]


@settings(max_examples=1500)
@given(models, st.randoms(use_true_random=True))
def test_an_edited_document(model, random):
    entries = entries_of(model)
    document = json.loads(entries["model.json"])
    owner, key = random.choice(list(places_in(document)))
    if random.random() < 0.2:
        del owner[key]
    else:
        owner[key] = random.choice(ODD_VALUES)
    check_is_refused_or_works(zipped(entries | {"model.json": json.dumps(document)}))


@settings(max_examples=2000)
@given(st.lists(st.sampled_from([0, 0, 0, 2, 2, 3, 4, 6]), min_size=1, max_size=7))
def test_the_check_of_a_trees_shape_equals_a_walk(links):
    def end_of(node):
        if node >= len(links):
            return 99
        if links[node] == 0:
            return node + 1
        return end_of(node + links[node]) if end_of(node + 1) == node + links[node] else 99

    nodes = np.array([(0 if link else CLASS_LEAF, link) for link in links], np.uint32)
    forest = Forest(np.array([0, len(links)]), None, nodes, *[None] * 5)
    if end_of(0) == len(links):
        _check_shapes_of_trees(forest)
    else:
        with pytest.raises(ValueError, match=r"link|whole"):
            _check_shapes_of_trees(forest)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda document: document.update(version=99), "version 99.*Upgrade gpuensemble"),
        (lambda document: document["estimators"][0].update({"class": "Popen"}), "'Popen' is no"),
        (lambda document: document["estimators"][0]["attributes"].update(fit=1), "replace fit"),
    ],
)
def test_edits_are_named(edit, message):
    entries = entries_of(("tree", "value"))
    edit(document := json.loads(entries["model.json"]))
    with pytest.raises(ValueError, match=message):
        opened(zipped(entries | {"model.json": json.dumps(document)}))


def edited_tree(attributes, array=()):
    """With one more array, whose number is 999."""
    entries = entries_of(("tree", "value"))
    document = json.loads(entries["model.json"])
    document["estimators"][0]["attributes"] |= attributes
    np.save(content := io.BytesIO(), array)
    return zipped(entries | {"model.json": json.dumps(document), "999.npy": content.getvalue()})


@pytest.mark.parametrize(
    ("value", "array", "cause"),
    [
        ({"array": 999}, np.empty((10**9, 0)), "999.npy does not hold"),
        ({"tuple": {"array": 999}}, np.zeros(9), "a list was expected"),
        (
            {"random_state": ["MT19937", {"array": 999}, 900, 0, 0.0]},
            np.ones(900, np.uint32),
            "a random state is wrong",
        ),
    ],
)
def test_a_small_file_cannot_reach_far_into_memory(value, array, cause):
    with pytest.raises(ValueError, match=cause):
        opened(edited_tree({"random_state": value}, array))


def test_a_scalar_is_unpacked_once():
    first, second = opened(edited_tree({"note_": [{"scalar": 999}] * 2}, np.str_("long"))).note_
    assert first is second


def test_a_regressor_has_no_leaves_of_classes():
    model = pickle.loads(pickle.dumps(fitted("tree", "three classes")))
    regressor = pickle.loads(pickle.dumps(fitted("tree", "value")))
    regressor._model, regressor.n_outputs_ = model._model, 3
    with pytest.raises(ValueError, match="a regressor's leaf has a class"):
        check_estimator(regressor, {})


def test_a_pickle_is_never_run():
    with pytest.raises(ValueError, match=r"not a file from gpuensemble\.save"):
        opened(pickle.dumps(fitted("tree", "value")))
    np.save(content := io.BytesIO(), np.array([print], object))
    with pytest.raises(ValueError, match=r"0\.npy does not hold"):
        opened(zipped(entries_of(("tree", "value")) | {"0.npy": content.getvalue()}))
