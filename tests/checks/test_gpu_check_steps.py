"""The check's steps notice a wrong model, and hand `ncu` the right launches."""

import os
import sys

import numpy as np
import pytest

import gpu_counters
import gpu_explaining
import gpu_jobs
import gpu_table
import gpu_targets

pytestmark = pytest.mark.gpu


def run_main(module, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["script", "--tiny", *arguments])
    return module.main()


def with_another_rate_on_cuda(make):
    def make_model(*arguments):
        model = make(*arguments)
        if model.device == "cuda":
            model.learning_rate = np.nextafter(model.learning_rate, 1)
        return model

    return make_model


def test_a_difference_in_the_last_bit_fails_a_job(monkeypatch, capsys):
    assert not run_main(gpu_targets, monkeypatch, "gradient")
    monkeypatch.setattr(gpu_jobs.Job, "model", with_another_rate_on_cuda(gpu_jobs.Job.model))
    assert run_main(gpu_targets, monkeypatch, "gradient")
    assert "gradient: CUDA and the CPU DIFFER" in capsys.readouterr().out


def test_a_difference_in_the_last_bit_fails_the_flights_of_a_file(monkeypatch, capsys, tmp_path):
    pytest.importorskip("pyarrow")
    flights, path = gpu_table.generated_flights(500), str(tmp_path / "own.parquet")
    assert flights.X[["dest", "wind"]].isna().any().all()
    flights.X.assign(target=flights.y, is_test=np.arange(400) >= 300).to_parquet(path)
    monkeypatch.setattr(gpu_table, "FAMILIES", {"GradientBoosting": {}})
    assert not run_main(gpu_table, monkeypatch, "--data", path)
    assert "own, 300 rows: 3 trees equal the CPU's" in capsys.readouterr().out
    monkeypatch.setattr(gpu_table, "model", with_another_rate_on_cuda(gpu_table.model))
    assert run_main(gpu_table, monkeypatch, "--data", path)


def test_a_difference_in_a_result_fails_the_explanations(monkeypatch, capsys):
    job = "ExtraTreeRegressor", {"max_depth": 1}, lambda own, X: own.predict(X) + len(own.device)
    monkeypatch.setattr(gpu_explaining, "JOBS", {"values": job})
    assert run_main(gpu_explaining, monkeypatch)
    assert "values: CUDA and the CPU DIFFER" in capsys.readouterr().out


def test_the_profiler_is_on_for_one_launch_of_each_costliest_kernel(monkeypatch, capsys):
    from cuda.bindings import driver

    monkeypatch.setattr(driver, "cuProfilerStart", lambda: print("on"))
    monkeypatch.setattr(driver, "cuProfilerStop", lambda: print("off"))
    durations = gpu_counters.launches_of(gpu_counters.profiled_fit("gradient", tiny=True))
    first, second, third = [label for label, own in durations.items() if len(own) > 2][:3]
    made_up = {"cheap": [1], "long once": [8], first: [3, 4, 2], second: [5, 6], third: [1, 2, 7]}
    monkeypatch.setattr(gpu_counters, "launches_of", lambda _: made_up)
    chosen = gpu_counters.costliest("gradient", tiny=True)
    assert chosen == {first: 1, second: 1, third: 2}
    gpu_counters.expose("gradient", chosen, tiny=True)
    lines = capsys.readouterr().out.splitlines()
    assert set(lines[::3]) == {f"gradient: {label}, launch {n}" for label, n in chosen.items()}
    assert (lines[1::3], lines[2::3]) == (["on"] * 3, ["off"] * 3)


def test_an_ncu_that_measures_nothing_is_a_failure(monkeypatch, tmp_path):
    (tmp_path / "ncu").write_text("#!/bin/sh\necho '==WARNING== No kernels were profiled.'\n")
    (tmp_path / "ncu").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(SystemExit, match="measured 0 launches"):
        gpu_counters.run_ncu({"gradient": {}}, tiny=True)
