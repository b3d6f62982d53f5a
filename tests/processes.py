"""Scripts in a process of their own, for what can be set only once or might hang."""

import os
import subprocess
import sys
from pathlib import Path


def run_script(script, *arguments, **environment):
    """With two threads, whatever the test runner has set. The script's failure fails the test."""
    result = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"OMP_NUM_THREADS": "2"} | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
