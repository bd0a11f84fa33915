"""The GPU check's plan, and how it runs, stops and resumes steps. Its steps here are stand-ins."""

import shlex
import signal
import subprocess
import sys
import time
from dataclasses import fields
from pathlib import Path

import psutil
import pytest

import gpu_check
import gpu_clock
from gpu_jobs import JOBS, SIZES
from gpu_steps import BUDGET_SECONDS, Step, allowance, steps
from gpuensemble.backends.cuda.sizing import Tuning
from step_runner import SKIP_STATUS, TIMED_OUT, run_step

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs process groups")


def test_the_limits_fit_the_budget():
    assert sum(step.seconds for step in steps()) <= BUDGET_SECONDS <= 570


@pytest.mark.parametrize("n_quick", range(len(steps())))
def test_steps_that_hang_leave_the_later_ones_their_limits(n_quick):
    plan, left = steps(), BUDGET_SECONDS
    for position, step in enumerate(plan):
        allowed = allowance(step, plan[position + 1 :], left)
        assert step.seconds <= allowed <= left
        if position == n_quick > 0:
            assert allowed > step.seconds
        left -= 0 if position < n_quick else allowed


def test_every_size_to_sweep_is_a_field_of_tuning_and_not_its_default():
    defaults = {field.name: field.default for field in fields(Tuning)}
    assert {job.sizes for job in JOBS.values()} == set(SIZES)
    for sizes in SIZES.values():
        for name, values in sizes.items():
            assert name in defaults
            assert defaults[name] not in values, name


def test_a_time_is_judged_by_its_target():
    assert gpu_clock.time_against(0.19, 0.2) == "190.0 ms; target 200 ms on an H100: met"
    assert gpu_clock.time_against(0.21, 0.2).endswith("MISSED")
    assert gpu_clock.speed_up_against(1.0, 10.5, 10).endswith("10.50x; target 10x on an H100: met")
    assert gpu_clock.speed_up_against(1.0, 9.5, 10).endswith("MISSED")
    assert gpu_clock.time_against(None, 0.2) == gpu_clock.NOT_TIMED


def test_tools_for_a_real_card_are_skipped_on_a_simulator_though_installed(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: name)
    memcheck = next(step for step in steps() if step.name == "memcheck")
    monkeypatch.delenv("SOFTGPU", raising=False)
    assert memcheck.reason_to_skip() is None
    monkeypatch.setenv("SOFTGPU", "1")
    assert memcheck.reason_to_skip() == "compute-sanitizer needs a real GPU"


#: A shell and its child that ignore Ctrl-C
HANGS = "trap '' INT; sleep 600 & echo child $!; wait"


def assert_child_ends(log):
    pid = int(log.split("child ")[1].split()[0])
    deadline = time.monotonic() + 60
    while psutil.pid_exists(pid):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                break
        except psutil.NoSuchProcess:
            break
        assert time.monotonic() < deadline


def test_a_step_that_times_out_keeps_its_log_and_loses_its_children(tmp_path):
    outcome = run_step(["sh", "-c", HANGS], 2, tmp_path / "log")
    assert outcome.verdict == TIMED_OUT
    assert_child_ends((tmp_path / "log").read_text())


def test_output_is_written_as_it_comes_and_a_terminated_check_ends_its_step(tmp_path):
    code = f"""
import runpy, gpu_steps
gpu_steps.steps = lambda *_: [gpu_steps.Step("hangs", 500, ["sh", "-c", {HANGS!r}])]
runpy.run_path("gpu_check.py", run_name="__main__")
"""
    line, folder = [sys.executable, "-c", code, "--out", tmp_path], Path(gpu_check.__file__).parent
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE, text=True) as check:
        assert any(own.startswith("child ") for own in check.stdout)
        report = (tmp_path / "report.md").read_text()
        check.terminate()
        assert check.wait(60) == 128 + signal.SIGTERM
    assert "--only hangs" in report
    assert_child_ends(report)


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Calls the check with steps that are shell commands. Gives its status and the steps run."""

    def call(*arguments, out="out", **commands):
        def step(name):
            code = f"echo {name} >> {tmp_path}/ran; {commands.get(name, 'echo Result: fine')}"
            limit = 0.5 if "sleep" in code else 60
            return Step(name, limit, ["sh", "-c", code], prepares=name == "machine")

        monkeypatch.setattr(gpu_check, "steps", lambda *_: list(map(step, ["machine", *"abc"])))
        (tmp_path / "ran").write_text("")
        status = gpu_check.main(["--out", str(tmp_path / out), *arguments])
        return status, (tmp_path / "ran").read_text().split()

    return call


def test_a_failure_stops_no_other_step_and_fails_the_check(check, tmp_path):
    skipping = f"echo no tool; exit {SKIP_STATUS}"
    assert check(a="echo broken; exit 1", b=skipping) == (1, ["machine", "a", "b", "c"])
    summary = (tmp_path / "out/report.md").read_text().split("## Summary")[1]
    assert "- a: failed\n  - broken\n- b: skipped\n  - no tool\n- c: passed\n  - fine" in summary
    assert sorted(own.name for own in (tmp_path / "out").iterdir()) == ["report.md", "state.json"]
    assert check(b=skipping) == (0, ["machine", "a", "b", "c"])


def test_nothing_runs_without_a_gpu(check):
    assert check(machine="exit 1") == (1, ["machine"])


def test_a_second_call_runs_what_is_unfinished_and_remembers_failures(check):
    assert check(a="exit 1", b="sleep 600")[0] == 1
    assert check() == (1, ["machine", "b"])


def test_outcomes_hold_only_for_the_same_options(check):
    check(b="sleep 600")
    assert check("--tiny") == (0, ["machine", "a", "b", "c"])


def test_the_printed_command_goes_on_in_an_empty_folder(check, capsys):
    check(b="sleep 600")
    words = shlex.split(capsys.readouterr().out.split("To go on: ")[1].split("`")[1])
    assert words[:3] == ["python", "benchmarks/gpu_check.py", "--out"]
    assert check(*words[4:], out="fresh") == (0, ["machine", "b"])
    assert check("--from", "b", out="another") == (0, ["machine", "b", "c"])


def test_steps_that_the_time_does_not_reach_are_not_passed(check, capsys):
    assert check("--seconds", "1") == (1, [])
    output = capsys.readouterr().out
    assert "- c: not reached" in output
    assert "--only a b c`" in output
