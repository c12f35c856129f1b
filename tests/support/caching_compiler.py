"""Stands in for g++ during the tests, and remembers the shared libraries that it has built.

Inductor, PyTensor and Theano compile and link in one command, which ccache does not cache. A library is used again only
for the same compiler, CPU, flags and source text, and only if no header that it read has changed. So the frameworks
still generate all their code, and a change to that code is always compiled.
"""

import hashlib
import json
import os
import re
import shutil
import sys
import time
from contextlib import suppress

_KEPT_DAYS = 14


def install(cache):
    """Copies this file into the cache as g++, and gives its folder. Theano hashes that path, so it must not vary."""
    with open(__file__) as file:
        text = f"#!{os.path.realpath(sys.executable)} -IS\n{file.read()}"
    (cache / "bin").mkdir(parents=True, exist_ok=True)
    _write(cache / "bin" / "g++", text.encode())
    for path in cache.glob("*.*"):
        with suppress(FileNotFoundError):  # another run of the tests may be at work here
            if path.stat().st_mtime < time.time() - _KEPT_DAYS * 86400:
                path.unlink()
    return cache / "bin"


def _write(path, content):
    unfinished = f"{path}-{os.getpid()}"
    with open(unfinished, "wb") as file:
        file.write(content)
    os.chmod(unfinished, 0o755)
    os.replace(unfinished, path)


def _read(path):
    with open(path, "rb") as file:
        return file.read()


def _stamp(path):
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns]


def _key(compiler, arguments, source, output):
    """Frameworks compile in a new folder each time, so the names of those folders are left out."""
    command = "\0".join(arguments).replace(source, "SOURCE").replace(output, "OUTPUT")
    command = re.sub(r"/misfuse-runner-\w+/", "/RUNNER/", command)
    with open("/proc/cpuinfo") as lines:  # for -march=native
        cpu = next(line for line in lines if line.startswith(("flags", "Features")))
    return hashlib.sha256(repr([_stamp(compiler), cpu, command, _read(source)]).encode()).hexdigest()


def _restore(entry, output):
    """Copies the library out of the cache, and says whether it could."""
    try:
        if any(_stamp(path) != stamp for path, stamp in json.loads(_read(f"{entry}.json")).items()):
            return False
        _write(output, _read(f"{entry}.so"))
        os.utime(f"{entry}.json")
        os.utime(f"{entry}.so")
    except OSError:
        return False
    return True


def _build(compiler, arguments, entry, source, output):
    listing = f"{output}.headers"
    child = os.posix_spawn(compiler, ["g++", *arguments, "-MD", "-MF", listing], os.environ)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == 0:
        headers = _read(listing).decode().partition(":")[2].replace("\\\n", " ").split()
        if all(map(os.path.exists, headers)):  # a name with a space in it has been split
            _write(f"{entry}.so", _read(output))
            _write(f"{entry}.json", json.dumps({path: _stamp(path) for path in headers if path != source}).encode())
        os.unlink(listing)
    if status < 0:
        os.kill(os.getpid(), -status)
    return status


def main(arguments):
    folder = os.path.dirname(__file__)
    os.environ["PATH"] = os.pathsep.join(one for one in os.get_exec_path() if one != folder)
    compiler = shutil.which("g++")
    inputs = [word for word in arguments if word.endswith((".cpp", ".o", ".a"))]
    is_library = {"-shared", "-o"} <= set(arguments) and len(inputs) == 1 and inputs[0].endswith(".cpp")
    if not is_library or "-MF" in arguments:  # the compiler writes only one list of headers
        os.execv(compiler, ["g++", *arguments])
    source, output = inputs[0], arguments[arguments.index("-o") + 1]
    entry = os.path.join(os.path.dirname(folder), _key(compiler, arguments, source, output))
    return 0 if _restore(entry, output) else _build(compiler, arguments, entry, source, output)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
