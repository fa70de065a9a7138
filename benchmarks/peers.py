"""Starting a benchmark again under another Python, to measure one implementation there."""

import json
import os
import subprocess
import sys


def measurements(python, *arguments, **variables):
    """Run this script with `--measure`, and collect the `[name, figure]` that each line has."""
    command = [python, sys.argv[0], "--measure", *arguments]
    variables = dict(os.environ, JAX_ENABLE_COMPILATION_CACHE="0", **variables)
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return dict(map(json.loads, done.stdout.splitlines()))
