"""Fresh interpreters that see the same packages as the tests."""

import os
import subprocess
import sys
import textwrap


def run_python(code, *arguments, timeout=600, **environment):
    """Run code to a clean end, and return what it printed."""
    paths = os.pathsep.join(filter(None, sys.path))
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": paths, **environment},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout
