"""Installs misfuse and its development tools into the .venv that runs this script.

It uses uv, which links files from its cache in seconds. pip would unpack them, and compile every module of each.
"""

import subprocess
import sys

from uv import find_uv_bin

from fuzzer.targets.install.pip_settings import pip_settings, uv_environment, uv_flags

settings = pip_settings()
command = [find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable, *uv_flags(settings), "-e", ".[dev]"]
sys.exit(subprocess.run(command, env=uv_environment(settings)).returncode)
