"""A profile of CUDA counts what really happened."""

import os
from contextlib import ExitStack

import numpy as np
import pytest
from typer.testing import CliRunner

import gpuensemble
from gpuensemble.cli.main import app
from support import boosting_problems
from support.equality import assert_same_model
from support.gpu_memory import memory_limit
from support.problems import awkward_table
from support.profiles import kernels_of, profiled

pytestmark = pytest.mark.gpu

X, SIGNAL = awkward_table(1500)
SIMULATED = bool(os.environ.get("SOFTGPU"))


@pytest.mark.parametrize("name", ["squared", "five classes", "stumps", "linear", "random trees"])
def test_launches_syncs_and_transfers_equal_the_simulators(counters, name):
    model, data = boosting_problems.make_problem(name, 300, 3)
    counters.reset()
    model.fit(*data).predict(data[0])
    unprofiled = counters.snapshot()["host"]
    counters.reset()
    with gpuensemble.profile() as report:
        model.fit(*data).predict(data[0])
    host, summary = counters.snapshot()["host"], report.to_dict()
    assert sum(own["launches"] for own in summary["kernels"]) == host["kernel_launches"]
    assert summary["host_syncs"] == unprofiled["host_syncs"]
    assert summary["transfers"]["to_device"]["bytes"] == host["h2d_bytes"]
    assert summary["transfers"]["to_host"]["bytes"] == host["d2h_bytes"]


def test_the_tiers_do_the_work_that_the_cpu_does(tune):
    tune(large_rows=400)
    forest = gpuensemble.RandomForestRegressor(3, max_features=2, random_state=0)
    on_gpu = kernels_of(forest.fit, X, SIGNAL)
    on_cpu = kernels_of(forest.set_params(device="cpu").fit, X, SIGNAL)["grow_tree"]
    tiers = [on_gpu[name] for name in ("histogram_large", "split_nodes", "finish_subtrees")]
    for unit in ("updates", "rows"):
        assert all(tier[unit] for tier in tiers)
        assert sum(tier[unit] for tier in tiers) == on_cpu[unit]
    assert tiers[1]["nodes"] + tiers[2]["nodes"] == on_cpu["nodes"]


def test_a_profile_changes_no_model_and_says_if_it_is_simulated():
    plain, data = boosting_problems.make_problem("binary", 300, 4)
    watched, _ = boosting_problems.make_problem("binary", 300, 4)
    report = profiled(watched.fit, *data)
    assert_same_model(watched, plain.fit(*data))
    assert report.to_dict()["simulated"] == ("times mean nothing" in str(report)) == SIMULATED
    assert report.to_dict()["peak_bytes"]["cuda"] > data[0].size


def test_a_report_can_be_read_under_a_memory_limit(cupy):
    from gpuensemble.backends.cuda.timing import hardware

    report = profiled(gpuensemble.DecisionTreeRegressor(max_depth=2).fit, X, SIGNAL)
    hardware.cache_clear()
    with memory_limit(cupy, 500_000):
        assert report.to_dict()["devices"]["cuda"]["copy_bytes_per_second"] > 0
    hardware.cache_clear()


def test_a_profile_may_open_in_the_middle_of_a_fit():
    reports = []

    def monitor(round_, *_):
        if round_ == 0:
            reports.append(stack.enter_context(gpuensemble.profile()))

    with gpuensemble.profile(), ExitStack() as stack:
        gpuensemble.GradientBoostingRegressor(n_estimators=2).fit(X, SIGNAL, monitor=monitor)
    assert "build_histograms" in str(reports[0])
    assert "as a graph" in str(reports[0])


def test_stages_are_nvtx_ranges(cupy, monkeypatch):
    calls = []
    monkeypatch.setattr(cupy.cuda.nvtx, "RangePush", calls.append)
    monkeypatch.setattr(cupy.cuda.nvtx, "RangePop", lambda: calls.append("end"))
    gpuensemble.DecisionTreeClassifier(max_depth=1).fit(X, np.sign(SIGNAL))
    assert calls == ["gpuensemble: binning", "end", "gpuensemble: growing trees", "end"]


def test_the_commands_use_the_gpu():
    sizes = ["--rows", "300", "--features", "3", "--classes", "2", "--trees", "2", "--repeats", "1"]
    swept, checked = (CliRunner().invoke(app, line) for line in (["profile", *sizes], ["doctor"]))
    assert (swept.exit_code, checked.exit_code) == (0, 0)
    assert swept.output.count("/s") == 6
    assert ("times mean nothing" in swept.output) == SIMULATED
    assert "a forest on cuda equals" in checked.output
