"""Every estimator's methods document their parameters, and have an example that runs."""

import doctest
import inspect
import re

import pytest

import gpuensemble as ge

CLASSES = [getattr(ge, name) for name in ge.__all__ if name.endswith(("Classifier", "Regressor"))]
METHODS = {
    method.__qualname__: method
    for kind in CLASSES
    for name, method in inspect.getmembers(kind, inspect.isfunction)
    if not name.startswith("_") and method.__module__.startswith("gpuensemble.")
}
DOCUMENTED = METHODS | {kind.__name__: kind for kind in CLASSES}


@pytest.mark.parametrize("name", DOCUMENTED)
def test_each_parameter_is_listed(name):
    text = inspect.getdoc(DOCUMENTED[name])
    section = re.split(r"^(?:Attributes|Returns|Yields)\n-+\n", text, flags=re.M)
    assert len(section) == 2
    assert "$" not in text
    parameters = [each for each in inspect.signature(DOCUMENTED[name]).parameters if each != "self"]
    assert re.findall(r"^(\w+) : ", section[0], re.M) == parameters


@pytest.mark.parametrize("name", [*DOCUMENTED, "tree_"])
def test_the_example_prints_what_it_shows(name):
    text = inspect.getdoc(DOCUMENTED.get(name, ge.DecisionTreeClassifier.tree_))
    example, report = doctest.DocTestParser().get_doctest(text, {}, name, None, 0), []
    assert any(step.want for step in example.examples)
    result = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert not result.failed, "".join(report)
