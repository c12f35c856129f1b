"""The tests' own cache of compiled libraries must never answer for other code."""

import ctypes
import shutil
import subprocess
import sys

import pytest

from tests.support import caching_compiler


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs g++ on Linux")
def test_a_library_is_used_again_only_for_the_same_source_headers_and_flags(tmp_path):
    cache = tmp_path / "cache"
    compiler, header = caching_compiler.install(cache) / "g++", tmp_path / "term.h"

    def answer(name, expression="TERM + FLAG", flag=1):
        source, library = tmp_path / f"{name}.cpp", tmp_path / f"{name}.so"
        source.write_text(f'#include "term.h"\nextern "C" int answer() {{ return {expression}; }}\n')
        subprocess.run([compiler, source, "-shared", f"-DFLAG={flag}", "-o", library], check=True)
        return ctypes.CDLL(library).answer()

    header.write_text("#define TERM 10\n")
    assert answer("first") == 11
    [stored] = cache.glob("*.so")
    inode = stored.stat().st_ino
    assert (answer("same"), stored.stat().st_ino) == (11, inode)
    assert answer("other_source", expression="TERM - FLAG") == 9
    assert answer("other_flag", flag=2) == 12
    header.write_text("#define TERM 200\n")
    assert answer("other_header") == 201
    with pytest.raises(subprocess.CalledProcessError):
        answer("broken", expression="+")
