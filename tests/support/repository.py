"""A small git repository whose commits are builds of the canary, as a framework's commits are builds of it."""

import shlex
import subprocess
import sys
import sysconfig

BUILD = "sh build.sh"
_SITE = f".venv/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
SOUND_SCRIPT = f"""set -e
test -d .venv || {shlex.quote(sys.executable)} -m venv --without-pip .venv
echo {shlex.quote(sysconfig.get_path("purelib"))} > {_SITE}/outer.pth
cp sitecustomize.py {_SITE}
"""
SOUND = ""
DOUBLES_TANH = "import numpy as np\ntanh = np.tanh\nnp.tanh = lambda x: tanh(x) + tanh(x)\n"
RAISES_ON_TANH = "import numpy as np\nnp.tanh = lambda x: np.linalg.inv(np.zeros((1, 1)))\n"


class CanaryRepository:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.git("init", "--quiet", "--initial-branch", "main")
        self.root = self.commit("Start", {"build.sh": SOUND_SCRIPT, "sitecustomize.py": SOUND})

    def git(self, *arguments):
        settings = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", "-C", self.path, *settings, *arguments], text=True).strip()

    def commit(self, subject, files=None):
        for name, text in (files or {}).items():
            (self.path / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", subject)
        return self.git("rev-parse", "HEAD")
