"""A framework's releases. pip is asked, so that its index, mirrors and folders of wheels all count."""

import re
import subprocess
import sys

from packaging.requirements import Requirement
from packaging.version import Version

from fuzzer.errors import InputError
from fuzzer.targets.framework import Framework
from fuzzer.targets.install.pip_settings import pip_environment, pip_settings, without_passwords

_SECONDS = 120
_latest: dict[str, str] = {}  # by framework


def latest_release(framework: Framework) -> str:
    """Asks the index once in each process, so that a release which comes out meanwhile changes nothing."""
    if framework.name not in _latest:
        advice = f"in place of latest, name a version, as in {framework.name}=={framework.tested_version}"
        _latest[framework.name] = max(releases(framework, "cpu", advice), key=Version)
    return _latest[framework.name]


def releases(framework: Framework, device: str, advice: str = "name them with --releases") -> list[str]:
    """The final ones that have a file for this platform and Python, without a local suffix such as +cpu."""
    package = Requirement(framework.requirements(str(framework.tested_version), device)[0]).name
    python = min(sys.version_info[:2], framework.installation.newest_python or sys.version_info[:2])
    command = [sys.executable, "-P", "-m", "pip", "index", "versions", package, "--disable-pip-version-check"]
    try:
        done = subprocess.run(
            [*command, "--no-input", "--python-version={}.{}".format(*python)],
            capture_output=True,
            text=True,
            env=pip_environment(pip_settings()),
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"the package index did not list the releases of {package} in time; {advice}") from None
    if not (listed := re.search(r"^Available versions: (.*)", done.stdout, re.M)):
        cause = (without_passwords(done.stderr).strip().splitlines() or ["pip gave none"])[-1]
        raise InputError(f"cannot list the releases of {package}: {cause}; {advice}")
    return list(dict.fromkeys(version.partition("+")[0] for version in listed[1].split(", ")))
