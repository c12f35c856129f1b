"""Patches: reading them, telling whether an install has them, and finding the lines of code that they change."""

import difflib
import sys
from types import SimpleNamespace

import pytest

from cluster.worker.hints import hints_for
from fuzzer.errors import InputError
from fuzzer.targets.child import start
from fuzzer.targets.frameworks import find_framework
from fuzzer.targets.patches.changes import NOT_INSTALLED, NOT_PYTHON, ON_IMPORT, changes_in, has_patch
from fuzzer.targets.patches.hunks import Hunk, read_patch
from fuzzer.targets.patches.outline import Function, owners_in

OPS, HEADER = "torch/_inductor/ops.py", "torch/csrc/prefix.h"
SOURCE = '''TABLE = {
    "tanh": 1,
}


class Ops:
    @register(aten.log2)
    def cos(self, x):
        """Says what it does."""
        if x:
            return f(
                x + 1,
            )
        x += 2
        return x


def cumsum(x):
    y = scan(x)
    y = round(y)
    check(y)
    z = """
    # pragma
    """
    return y
'''
CPP = "// Adds.\nint add(int a) {\n  return a + 1;\n}\n"


def diff(file, old, new, context=3):
    return "".join(
        difflib.unified_diff(old.splitlines(True), new.splitlines(True), f"a/{file}", f"b/{file}", n=context)
    )


def edit(old, new, context=3):
    """The patch that made SOURCE, by turning `old` into `new`."""
    assert SOURCE.count(new) == 1
    return diff(OPS, SOURCE.replace(new, old), SOURCE, context)


class Install:
    """A package called torch with a few files, which is searched in this process."""

    def __init__(self, folder):
        self.folder = folder
        self.framework = find_framework("torch")
        self.target = SimpleNamespace(label="torch@mine")
        for file in ("torch/__init__.py", "torch/_inductor/__init__.py", "torch/utils.py"):
            self.write(file, "x = 0\n")
        self.write(OPS, SOURCE)
        self.write(f"torch/include/{HEADER}", CPP)

    def write(self, file, text):
        (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / file).write_text(text)

    def start(self, _mode):
        return self

    def prepare(self, source):
        exec(source, names := {})
        return names["answer"]

    def hunks(self, *patches):
        self.write("patch", "".join(patches))
        return read_patch(self.folder / "patch")

    def changes(self, *patches):
        return changes_in(self, self.hunks(*patches))


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    install = Install(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", [start._Finder(), *sys.meta_path])  # as in a framework's interpreter
    return install


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_patch_gives_its_new_and_old_lines_however_it_was_saved(encoding, newline, tmp_path):
    text = "--- a/m.py\n+++ b/m.py\n@@ -4,5 +4,4 @@ def f():\n a\n-b\n+c\n d\n-e\n f\n\n"
    (tmp_path / "p").write_text(text, encoding, newline=newline)
    [hunk] = read_patch(tmp_path / "p")
    assert hunk == Hunk("m.py", 4, ("a", "c", "d", "f"), (1,), ((1, "b"), (3, "e")), "def f():")
    assert hunk.old_lines == ("a", "b", "d", "e", "f")


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("diff --git p/a b.py p/a b.py\nindex 1a..2b 100644\n--- p/a b.py\t\n+++ p/a b.py\t\n", "p/a b.py"),
        ("diff --git i/a b.py w/a b.py\n--- i/a b.py\t\n+++ w/a b.py\t\n", "a b.py"),
        ('diff --git "a/\\303\\274.py" "b/\\303\\274.py"\n--- "a/\\303\\274.py"\n+++ "b/\\303\\274.py"\n', "ü.py"),
        ("\x1b[1m--- a/m.py\x1b[m\n\x1b[1m+++ b/m.py\x1b[m\n", "m.py"),
        ("--- m.py.orig\t2026-01-01 10:00:00\n+++ m.py\t2026-01-01 10:00:01\n", "m.py"),
    ],
)
def test_a_files_name_is_read_as_git_and_diff_write_it(header, name, install):
    assert install.hunks(header, "@@ -1 +1 @@\n-a\n+b\n") == [Hunk(name, 1, ("b",), (0,), ((0, "a"),))]


def test_a_carriage_return_inside_a_line_does_not_break_the_patch(install):
    [hunk] = install.hunks("--- a/t\n+++ b/t\n@@ -1,2 +1,2 @@\n one\rtwo\n-a\n+b\n")
    assert hunk.lines == ("one", "two", "b")


def test_each_line_belongs_to_the_statement_that_coverage_names():
    owners = owners_in(SOURCE)
    assert {line: owners[line].statement for line in (2, 7, 10, 12, 14)} == {2: 1, 7: 10, 10: 10, 12: 11, 14: 14}
    assert (owners[2].function, owners[12].function, 9 in owners) == (None, Function("Ops.cos", 7, 15), False)


def test_lines_are_found_at_an_offset_and_what_coverage_cannot_see_is_said(install):
    changes = install.changes(
        diff(OPS, "\n" * 30 + SOURCE.replace("x + 1", "x - 1"), "\n" * 30 + SOURCE, 1),
        edit("x += 2\n        del y\n", "x += 2\n", 1),
        edit('"tanh": 0', '"tanh": 1', 1),
        diff("aten/Ops.cpp", "return 0;\n", "return 1;\n"),
        diff(HEADER, CPP.replace("+ 1", "+ 2"), CPP),
        diff("tools/utils.py", "y = 0\n", "y = 1\n"),
    )
    assert [(one.line, one.unseen, one.hunk) for one in changes] == [
        (2, ON_IMPORT, f"{OPS}:1"),
        (12, "", f"{OPS}:41"),
        (15, "", f"{OPS}:14"),
        (1, NOT_PYTHON, "aten/Ops.cpp:1"),
        (3, NOT_PYTHON, f"{HEADER}:1"),
        (1, NOT_INSTALLED, "tools/utils.py:1"),
    ]
    assert hints_for(changes, find_framework("torch"), None)[:3] == ["tanh", "cos", "log2"]


@pytest.mark.parametrize("context", [0, 3])
def test_comments_docstrings_tests_and_documentation_are_no_changed_code(context, install):
    patches = [
        edit("x += 2  # two", "x += 2", context),
        edit("Says nothing", "Says what it does", context),
        edit("    # First.\n\n    y = scan(x)", "    y = scan(x)", context),
        diff(HEADER, CPP.replace("Adds", "Sums"), CPP, context),
        diff("aten/Ops.cpp", "f(); // a\n", "f(); /* b */\n"),
        diff("test/test_ops.py", "x = 0\n", "x = 1\n"),
        diff("README.md", "a\n", "b\n"),
    ]
    assert [install.changes(patch) for patch in patches] == [[]] * len(patches)


def test_only_the_line_whose_code_changed_counts(install):
    old = SOURCE.replace("scan(x)", "scan(x)  # old").replace("round", "floor").replace("# pragma", "# other")
    assert [one.line for one in install.changes(diff(OPS, old, SOURCE))] == [20, 23]


@pytest.mark.parametrize("context", [0, 1, 3])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x + 1", "x - 1"),
        ("        x += 2\n", "        return x\n        x += 2\n"),  # a line that the file has elsewhere
        ("    check(y)\n", ""),
        ("    return y\n", ""),
        ("    return y\n", "    return y\n    x += 2\n"),
    ],
)
def test_a_hunk_is_accepted_only_where_it_is_applied(old, new, context, install):
    patched = SOURCE.replace(old, new)
    hunks = install.hunks(diff(OPS, SOURCE, patched, context))
    assert not has_patch(install, hunks)
    with pytest.raises(InputError, match="does not have the patch"):
        changes_in(install, hunks)
    install.write(OPS, patched)
    assert has_patch(install, hunks) and len(changes_in(install, hunks)) == 1


@pytest.mark.parametrize(
    ("lacking", "problem"),
    [
        (diff(OPS, SOURCE, SOURCE.replace("round", "floor")), "ops.py lacks the hunk at line 17"),
        (diff(HEADER, CPP, CPP.replace("+ 1", "+ 2")), "include/torch/csrc/prefix.h lacks"),
        (diff("torch/_inductor/new.py", "", "x = 1\n"), "has no torch/_inductor/new.py"),
        ("--- a/torch/utils.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-x = 0\n", "still has torch/utils.py"),
    ],
)
def test_a_patch_that_is_applied_in_part_is_refused(lacking, problem, install):
    with pytest.raises(InputError, match=problem):
        install.changes(edit("x - 1", "x + 1"), lacking)


def test_a_hunk_without_context_is_found_in_its_own_function_only(install):
    patch = f"--- a/{OPS}\n+++ b/{OPS}\n@@ -90,0 +91 @@ {{}}\n+    check(y)\n"
    assert [one.line for one in install.changes(patch.format("def cumsum(x):"))] == [21]
    with pytest.raises(InputError, match="does not have the patch"):
        install.changes(patch.format("class Ops:"))


def test_coverage_sees_the_entry_points_of_aot_autograd(install):
    install.write(file := "torch/_functorch/aot_autograd.py", new := "def f():\n    return 1\n")
    assert [one.unseen for one in install.changes(diff(file, new.replace("1", "0"), new))] == [""]
