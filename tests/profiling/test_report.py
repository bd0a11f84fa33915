"""A profile on the CPU counts the work that was done, and shares the clock among its kernels."""

import json
import pickle
import threading

import numpy as np
import pytest
from sklearn.base import clone

import gpuensemble
from gpuensemble.core import recorder
from gpuensemble.core.recorder import COMPILE, KERNEL, Hardware, Span, Work
from gpuensemble.profiling.summary import summarise
from gpuensemble.profiling.text import report_text
from support.equality import assert_same_model
from support.processes import run_python
from support.profiles import kernels_of, profiled

X = np.random.default_rng(0).normal(size=(500, 6))
Y = X[:, 0] * X[:, 1] > 0
MODELS = [
    gpuensemble.RandomForestClassifier(4, random_state=0),
    gpuensemble.AdaBoostClassifier(n_estimators=4, random_state=0),
    gpuensemble.GradientBoostingClassifier(n_estimators=4, subsample=0.8, random_state=0),
]


def test_a_trees_work_is_what_its_nodes_held():
    model = gpuensemble.DecisionTreeClassifier()
    grown = kernels_of(model.fit, X, Y)["grow_tree"]
    split_rows = model.tree_.n_node_samples[model.tree_.children_left >= 0]
    assert (grown["nodes"], grown["rows"]) == (len(split_rows), split_rows.sum())
    assert grown["updates"] == split_rows.sum() * X.shape[1]


def test_boosting_counts_each_round():
    kernels = kernels_of(gpuensemble.AdaBoostClassifier(n_estimators=7).fit, X, Y)
    assert kernels["build_histograms"]["updates"] == 7 * X.size
    assert kernels["weighted_errors"]["rows"] == 7 * len(X)


def test_prediction_counts_a_row_for_each_tree():
    model = clone(MODELS[0]).fit(X, Y)
    assert kernels_of(model.predict, X)["add_predictions"]["rows"] == 4 * len(X)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_profile_changes_no_model_and_its_parts_make_the_whole(model):
    watched = clone(model)
    report = profiled(watched.fit, X, Y)
    assert_same_model(watched, clone(model).fit(X, Y))
    summary = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    parts = sum(summary[f"{part}_seconds"] for part in ("kernel", "compile", "unaccounted"))
    assert parts == pytest.approx(summary["seconds"])
    assert summary["peak_bytes"]["cpu"] > X.nbytes
    assert all(f"\n{own['name']} " in str(report) for own in summary["kernels"])
    assert "times mean nothing" not in str(report)


def test_kernels_that_overlap_share_the_clock():
    events = [
        Hardware("cpu", "a processor", 100.0),
        Span(KERNEL, "first", "cpu", "one", 0.0, 4.0),
        Span(COMPILE, "Numba", "cpu", "one", 0.0, 1.0),
        Span(KERNEL, "second", "cpu", "two", 2.0, 8.0),
        Work("cpu", "second", rows=50, bytes=250),
    ]
    summary = summarise(0.0, 10.0, events)
    second, first = summary["kernels"]
    assert (first["seconds"], first["throughput"]) == (2, None)
    assert (second["seconds"], second["share"], second["throughput"]) == (5, 0.5, 10)
    assert second["bandwidth_fraction"] == 0.5
    assert (summary["compile_seconds"], summary["unaccounted_seconds"]) == (1, 2)


def test_a_simulators_report_says_so_first():
    summary = summarise(0.0, 1.0, [Hardware("cuda", "a simulator", 1.0, simulated=True)])
    assert "times mean nothing" in report_text(summary).splitlines()[0]


def test_the_trace_has_every_launch_within_the_block(tmp_path):
    report = profiled(clone(MODELS[2]).fit, X, Y)
    report.to_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans, summary = [own for own in events if own["ph"] == "X"], report.to_dict()
    launches = [own["name"] for own in spans if own["cat"] == "kernel"]
    assert all(launches.count(own["name"]) == own["launches"] for own in summary["kernels"])
    assert "binning" in {own["name"] for own in spans if own["cat"] == "stage"}
    assert all(0 <= own["ts"] <= 1e6 * summary["seconds"] - own["dur"] for own in spans)


def test_profiles_nest_and_see_other_threads():
    model = clone(MODELS[0]).fit(X, Y)
    with gpuensemble.profile() as outer:
        inner = kernels_of(model.predict, X)
        thread = threading.Thread(target=model.predict, args=(X,))
        thread.start()
        thread.join()
    both = {own["name"]: own for own in outer.to_dict()["kernels"]}
    assert both["add_predictions"]["rows"] == 2 * inner["add_predictions"]["rows"]


def test_an_error_closes_the_profile_and_keeps_what_it_saw():
    with pytest.raises(ValueError, match="features"), gpuensemble.profile() as report:
        clone(MODELS[0]).fit(X, Y).predict(X[:, :2])
    assert recorder.logs == []
    assert "grow_tree" in str(report)


def test_a_report_is_ready_only_after_its_block():
    with gpuensemble.profile() as report, pytest.raises(RuntimeError, match="has ended"):
        report.to_dict()
    assert report.to_dict()["kernels"] == []


def test_an_unread_report_can_be_pickled():
    report = profiled(clone(MODELS[0]).fit, X, Y)
    assert pickle.loads(pickle.dumps(report)).to_dict() == report.to_dict()


def test_with_no_profile_open_a_kernel_is_called_directly():
    assert recorder.timed("length", len) is len


def test_compilation_is_told_apart_from_kernels():
    code = """
        import gpuensemble, numba
        with gpuensemble.profile() as report:
            numba.njit(lambda: 1)()
        summary = report.to_dict()
        assert summary["compile_seconds"] > 0 and summary["kernel_seconds"] == 0
    """
    run_python(code)
