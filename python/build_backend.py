"""The build back end: scikit-build-core's, with each wheel then repaired by auditwheel.

That copies the libraries that the module and the command need into the wheel, and gives it its
manylinux tag. Each copy gets a name of its own, so PyTorch is never handed our SLEEF or OpenMP.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import *


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory() as plain, tempfile.TemporaryDirectory() as repaired:
        built = Path(plain, build.build_wheel(plain, config_settings, metadata_directory))
        repair = [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", repaired]
        subprocess.run([*repair, built], check=True)
        (wheel,) = Path(repaired).iterdir()
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, wheel_directory)
        return wheel.name
