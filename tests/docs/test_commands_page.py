"""docs/reference/commands.md is made from the commands' own help. `--write-docs` writes it again."""

import re
from inspect import cleandoc

import typer.main

from misfuse.cli.main import app
from tests.support.helpers import ROOT, misfuse

PAGE = ROOT / "docs" / "reference" / "commands.md"
MARKER = "<!-- The rest is generated from the code. -->"
COMMANDS = typer.main.get_command(app).commands


def spelling(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar
    names = ", ".join([*sorted(parameter.opts, key=len), *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {parameter.metavar}"


def entry(parameter):
    default = f" The default is `{parameter.default}`." if parameter.default and parameter.default is not True else ""
    return f"- `{spelling(parameter)}`: {parameter.help}{default}"


def section(name, command, described):
    """`described` has the command under which each option was first described, so that none is described twice."""
    own, shared = [], {}
    for parameter in filter(lambda one: not one.hidden, command.params):
        first = described.setdefault(entry(parameter), name) if parameter.param_type_name == "option" else name
        if first == name:
            own.append(entry(parameter))
        else:
            shared.setdefault(first, []).append(f"`{max(parameter.opts, key=len)}`")
    own += [f"- As in [`{first}`](#{first}): {', '.join(options)}." for first, options in shared.items()]
    examples = [line.strip() for line in (command.epilog or "").splitlines()[2:]]
    block = ["\n".join(["```sh", *examples, "```"])] if examples else []
    return "\n\n".join([f"## {name}", cleandoc(command.help), *block, "\n".join(own)])


def test_the_page_is_up_to_date(request):
    described = {}
    sections = [section(name, command, described) for name, command in COMMANDS.items()]
    text = "\n\n".join([PAGE.read_text().partition(MARKER)[0] + MARKER, *sections]) + "\n"
    if request.config.getoption("--write-docs"):
        PAGE.write_text(text)
    assert PAGE.read_text() == text, "run `bin/test --write-docs -n0 -k up_to_date`"


def test_every_option_and_argument_has_help():
    assert [(name, one.name) for name, command in COMMANDS.items() for one in command.params if not one.help] == []


def test_help_names_no_python_type():
    for name in COMMANDS:
        assert not re.search(r"<(int|float|str|list|path)|\[\[", misfuse(name, "--help").stdout), name


def test_help_leaves_out_the_options_that_a_command_refuses():
    run, submit = (misfuse(name, "--help").stdout for name in ("run", "submit"))
    assert ("--junit" in run, "--wait" in run) == (True, False)
    assert ("--junit" in submit, "--wait" in submit) == (False, True)
