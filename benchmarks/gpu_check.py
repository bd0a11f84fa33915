"""Check gpuensemble on this machine's GPU, in under ten minutes, and write one report.

It runs from a checkout, with no install and no network. It needs the package's dependencies,
CuPy, numba-cuda, pandas, Hypothesis, and pytest with xdist. A step that fails does not stop the
others. Another call with the same folder runs the steps that timed out or were not reached.
"""

import argparse
import hashlib
import json
import os
import shlex
import signal
import sys
import time
from pathlib import Path

from checkout import ROOT
from gpu_steps import BUDGET_SECONDS, allowance, steps
from step_runner import FAILED, PASSED, SKIPPED, Outcome, run_step

_FINISHED = PASSED, FAILED, SKIPPED
_SOURCES = "benchmarks", "gpuensemble", "kernels", "tests"


class Progress:
    """The report, and the outcomes so far, which hold only for the same code and options."""

    def __init__(self, options):
        options.out.mkdir(parents=True, exist_ok=True)
        self.report, self._state = options.out / "report.md", options.out / "state.json"
        digest = hashlib.sha256(repr((options.data, options.tiny, is_simulated())).encode())
        for path in sorted(file for name in _SOURCES for file in (ROOT / name).rglob("*.py")):
            digest.update(path.read_bytes())
        self._key, self.outcomes = digest.hexdigest(), {}
        state = json.loads(self._state.read_text("utf-8")) if self._state.exists() else {}
        if state.get("key") == self._key:
            self.outcomes = {name: Outcome(*fields) for name, fields in state["outcomes"].items()}

    def say(self, text):
        print(text, flush=True)
        with self.report.open("a", encoding="utf-8") as report:
            print(text, file=report)

    def is_finished(self, step):
        return step.name in self.outcomes and self.outcomes[step.name].verdict in _FINISHED

    def forget(self, plan):
        for step in plan:
            self.outcomes.pop(step.name, None)
        self._save()

    def record(self, step, outcome):
        self.outcomes[step.name] = outcome
        self._save()

    def _save(self):
        draft = self._state.with_suffix(".tmp")
        draft.write_text(json.dumps({"key": self._key, "outcomes": self.outcomes}), "utf-8")
        draft.replace(self._state)


def is_simulated():
    return bool(os.environ.get("SOFTGPU"))


def planned(everything, options, progress):
    """The steps that are named, else those that are unfinished, else all."""
    names = [step.name for step in everything]
    wanted = options.only or names[names.index(options.start or names[0]) :]
    wanted = [step for step in everything if step.name in wanted and step.name not in options.skip]
    if not (options.only or options.start):
        unfinished = [step for step in wanted if not (step.prepares or progress.is_finished(step))]
        wanted = unfinished or wanted
    return [
        step
        for step in everything
        if step in wanted or (step.prepares and step.name not in options.skip)
    ]


def command_to_go_on(options, left):
    words = ["python", "benchmarks/gpu_check.py", "--out", str(options.out)]
    words += ["--data", str(options.data)] if options.data else []
    words += ["--tiny"] * options.tiny
    words += ["--seconds", f"{options.seconds:g}"] if options.seconds > BUDGET_SECONDS else []
    return shlex.join([*words, "--only", *(step.name for step in left)])


def run(step, limit, progress):
    if reason := step.reason_to_skip():
        progress.say(f"Skipped: {reason}")
        return Outcome(SKIPPED, [reason])
    settings = {"GPUENSEMBLE_REQUIRE_GPU": "1", "PYTHONUNBUFFERED": "1"}
    start = time.monotonic()
    progress.say("```")
    outcome = run_step(step.command, limit, progress.report, cwd=ROOT, env=os.environ | settings)
    spent = f"{time.monotonic() - start:.0f} of {limit:.0f} s"
    progress.say(f"```\n\n{step.name}: {outcome.verdict}, after {spent} of wall clock")
    return outcome


def run_all(plan, options, progress, deadline):
    def unfinished():
        return [step for step in plan if not (step.prepares or progress.is_finished(step))]

    for position, step in enumerate(plan):
        seconds_left = deadline - time.monotonic()
        if seconds_left < step.seconds / 2:
            break
        progress.say(f"\n## {step.name}\n")
        if not step.prepares:
            progress.say(f"If this call is killed: `{command_to_go_on(options, unfinished())}`\n")
        outcome = run(step, allowance(step, plan[position + 1 :], seconds_left), progress)
        progress.record(step, outcome)
        if step.name == "machine" and outcome.verdict == FAILED:
            break
    return unfinished()


def summarise(everything, plan, progress):
    progress.say("\n## Summary\n")
    for step in everything:
        if step in plan or step.name in progress.outcomes:
            verdict, results = progress.outcomes.get(step.name, ("not reached", []))
            earlier = "" if step in plan else " in an earlier call"
            progress.say(f"- {step.name}: {verdict}{earlier}")
            for line in results:
                progress.say(f"  - {line}")


def parse(arguments):
    names = [step.name for step in steps()]
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Steps: {', '.join(names)}.")
    add, which = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--out", type=Path, required=True, help="the folder for report.md and state.json")
    add("--data", type=Path, metavar="FILE.parquet", help="in place of generated flights")
    which("--from", dest="start", choices=names, metavar="STEP", help="start at this step")
    which("--only", nargs="+", choices=names, metavar="STEP", help="after machine and compile")
    add("--skip", nargs="+", default=[], choices=names, metavar="STEP")
    add("--seconds", type=float, default=BUDGET_SECONDS, help="for all; more stretches each limit")
    add("--tiny", action="store_true", help="few rows, trees and tests, to try the check itself")
    options = parser.parse_args(arguments)
    if options.data and not (options.data.suffix == ".parquet" and options.data.is_file()):
        parser.error(f"{options.data} is not a Parquet file")
    options.data = options.data and options.data.absolute()  # steps run in the checkout's root
    return options


def main(arguments=None):
    options = parse(arguments)
    deadline, stretch = time.monotonic() + options.seconds, max(1, options.seconds / BUDGET_SECONDS)
    everything = [
        step._replace(seconds=step.seconds * stretch) for step in steps(options.data, options.tiny)
    ]
    progress = Progress(options)
    plan = planned(everything, options, progress)
    progress.forget(plan)
    progress.say(f"\n# gpuensemble GPU check, {time.strftime('%Y-%m-%d %H:%M:%S')}")
    notice = "\n**This ran on a simulator, so nothing here is a GPU's time.**"
    if is_simulated():
        progress.say(notice)
    left = run_all(plan, options, progress, deadline)
    summarise(everything, plan, progress)
    if is_simulated():
        progress.say(notice)
    if left:
        progress.say(f"\nTo go on: `{command_to_go_on(options, left)}`")
    print(f"\nReport: {progress.report}")
    verdicts = {outcome.verdict for outcome in progress.outcomes.values()}
    is_whole = all(map(progress.is_finished, plan))
    return int(not is_whole or not verdicts <= {PASSED, SKIPPED})


if __name__ == "__main__":
    for number in (signal.SIGTERM, signal.SIGHUP):  # unwinding kills the running step's group
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    sys.exit(main())
