#!/usr/bin/env python3
"""The `castfuse` command of a wheel, which becomes the program that lies in the package.

It does not import the package: NumPy is slow to load, and OpenMP may bind the process to one core.
"""

import importlib.util
import os
import signal
import sys

package = importlib.util.find_spec("castfuse")
for folder in (package and package.submodule_search_locations) or ():
    if os.path.isfile(program := os.path.join(folder, "bin", "castfuse")):
        for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
            signal.signal(ignored_by_python, signal.SIG_DFL)
        # Where /proc is not mounted, the loader needs this to find the wheel's libraries.
        os.environ["LD_ORIGIN_PATH"] = os.path.dirname(os.path.abspath(program))
        os.execv(program, ["castfuse", *sys.argv[1:]])
print(f"castfuse: {sys.executable} finds no castfuse package with the command", file=sys.stderr)
sys.exit(2)
