"""Running one command under a time limit, with its output in a file from the first byte."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from typing import NamedTuple

PASSED, FAILED, SKIPPED, TIMED_OUT = "passed", "failed", "skipped", "timed out"
SKIP_STATUS = 77  # as in Automake's tests
_RESULT = "Result: "
_POLL_SECONDS = 0.2
_GRACE_SECONDS = 4  # part of the limit


class Outcome(NamedTuple):
    verdict: str
    results: list[str]


def result(text):
    """Within a step: print a line that the summary repeats."""
    print(_RESULT + text, flush=True)


def _signal_group(process, number):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def _ends_by(process, deadline, echo):
    while process.poll() is None and (left := deadline - time.monotonic()) > 0:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(min(left, _POLL_SECONDS))
        echo()
    return process.poll() is not None


def run_step(command, limit, log_path, **options):
    """The command itself appends to the log, which so outlasts both it and this process."""
    deadline, pieces = time.monotonic() + limit, []

    def echo():
        pieces.append(reader.read())
        sys.stdout.buffer.write(pieces[-1])
        sys.stdout.flush()

    with open(log_path, "ab") as log, open(log_path, "rb") as reader:
        reader.seek(0, os.SEEK_END)
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(command, process_group=0, **streams, **options)
        try:
            in_time = _ends_by(process, deadline - min(_GRACE_SECONDS, limit / 4), echo)
            if (
                not in_time
            ):  # on an interrupt, pytest lists its failures and Python says where it is
                _signal_group(process, signal.SIGINT)
                _ends_by(process, deadline, echo)
        finally:
            _signal_group(process, signal.SIGKILL)  # also what an ended command left running
            with contextlib.suppress(subprocess.TimeoutExpired):  # it may be stuck in the driver
                process.wait(_GRACE_SECONDS)
            echo()
        if not b"".join(pieces).endswith(b"\n"):
            os.write(log.fileno(), b"\n")
            echo()
    lines = b"".join(pieces).decode(errors="replace").strip().splitlines()
    results = [line.removeprefix(_RESULT) for line in lines if line.startswith(_RESULT)]
    verdicts = {0: PASSED, SKIP_STATUS: SKIPPED}
    verdict = verdicts.get(process.returncode, FAILED) if in_time else TIMED_OUT
    return Outcome(verdict, results or lines[-1:])
