"""Every public class and function documents its parameters, and has an example that runs."""

import doctest
import inspect
import re

import pytest

import gpuensemble

PACKAGES_OF = {
    "distributed": ("dask", "distributed"),
    "plots": ("matplotlib",),
    "to_onnx": ("onnx", "onnxruntime"),
    "to_shap": ("shap",),
    "to_treelite": ("treelite",),
}


def public_objects(module, prefix=""):
    for name in module.__all__:
        found = getattr(module, name)
        if inspect.ismodule(found):
            yield from public_objects(found, f"{prefix}{name}.")
        else:
            yield prefix + name, found


PUBLIC = dict(public_objects(gpuensemble))
pytestmark = pytest.mark.parametrize("name", PUBLIC)


def docstring_of(name):
    """Not `inspect.getdoc`, which would fall back on that of a base class."""
    return inspect.cleandoc(PUBLIC[name].__doc__ or "") + "\n"


def sections_of(name):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring_of(name), flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def test_each_parameter_has_a_type_a_default_and_a_description(name):
    section = sections_of(name).get("Parameters", "")
    entries = re.findall(r"^\**(\w[\w, ]*?) : (.+)\n +\S", section, re.M)
    types = {each: kind for names, kind in entries for each in names.split(", ")}
    parameters = inspect.signature(PUBLIC[name]).parameters
    assert types.keys() == parameters.keys()
    with_default = [each for each, found in parameters.items() if found.default is not found.empty]
    assert [each for each in with_default if "default=" not in types[each]] == []


def test_the_result_is_described(name):
    titles = {"Attributes"} if inspect.isclass(PUBLIC[name]) else {"Returns", "Yields"}
    assert titles & sections_of(name).keys() or name == "save"  # which returns nothing


def test_the_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    example = doctest.DocTestParser().get_doctest(docstring_of(name), {}, name, None, 0)
    assert "Examples" in sections_of(name)
    assert any(step.want for step in example.examples)
    packages = PACKAGES_OF.get(name.split(".")[0], ())
    for package in packages:
        pytest.importorskip(package)
    if "matplotlib" in packages:
        pytest.importorskip("matplotlib").use("agg")
    monkeypatch.chdir(tmp_path)
    report = []
    result = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    if "matplotlib" in packages:
        pytest.importorskip("matplotlib.pyplot").close("all")
    assert not result.failed, "".join(report)
