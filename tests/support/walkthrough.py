"""Follows a page of the manual as its reader would, in an empty folder.

A code block whose first line is a comment with a file's name is saved as that file. In a `console` block, a line that
starts with `$` is a command, and the lines below it are its output. An `sh` block has only commands.
"""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass, field
from itertools import pairwise

from tests.support.helpers import misfuse
from tests.support.pages import tokens_of

_NUMBER = r"(?<![\w.])\d[\d,]*(?:\.\d+)?(?:e[+-]\d+)?(?![\w.])"


@dataclass
class File:
    name: str
    text: str


@dataclass
class Command:
    text: str
    output: list[str] = field(default_factory=list)
    status: int = 0  # unless the page shows another with `echo $?`


def steps_of(page):
    steps = []
    for block in (token for token in tokens_of(page) if token.type == "fence"):
        lines = re.sub(r"\\\n\s*", "", block.content).splitlines()
        if block.info == "sh":
            steps += [Command(line, ["..."]) for line in lines]
        elif block.info == "console":
            steps += _commands_in(lines)
        elif name := re.match(r"# (\S+\.\w+)\n", block.content):
            steps.append(File(name[1], block.content))
        else:
            assert block.info == "text", f"{page.name} has a block that nothing would check: {block.content}"
    return steps


def _commands_in(lines):
    commands = []
    for line in lines:
        if line.startswith("$ "):
            commands.append(Command(line[2:]))
        else:
            commands[-1].output.append(line)
    for before, command in pairwise(commands):
        if command.text == "echo $?":
            before.status = int(command.output[0])
    return [command for command in commands if command.text != "echo $?"]


def shows(shown, output):
    """Whether each line that the page shows is in the output. `...` is any text, and counts and spacing may differ."""
    for line in (line for line in shown if line.strip() not in ("", "...")):
        parts = re.split(f"(\\.\\.\\.|\\s+|{_NUMBER})", line.strip())
        if not re.search(f"(?m)^\\s*{''.join(map(_pattern_of, parts))}\\s*$", output):
            return False
    return True


def _pattern_of(part):
    if part == "...":
        return ".*"
    if part.isspace():
        return " +"
    return _NUMBER if re.fullmatch(_NUMBER, part) else re.escape(part)


def follow(page, folder, stand_ins=None, run_misfuse=misfuse):
    """`stand_ins` maps a part of a command to the text that takes its place, or to a function that replaces it all."""
    stand_ins, used, variables = stand_ins or {}, set(), {}
    for step in steps_of(page):
        if isinstance(step, File):
            (folder / step.name).parent.mkdir(exist_ok=True)
            (folder / step.name).write_text(step.text)
            continue
        text, action = step.text, None
        for old, new in stand_ins.items():
            if old in text:
                used.add(old)
                text, action = (text, new) if callable(new) else (text.replace(old, new), action)
        if action:
            action()
            continue
        status, output = _run(text, folder, variables, run_misfuse)
        assert status == step.status, f"{page.name}: `{text}` exited {status}:\n{output}"
        assert shows(step.output, output), f"{page.name}: `{text}` does not print what the page shows:\n{output}"
    assert used == set(stand_ins), "some stand-in is no longer needed"


def _run(text, folder, variables, run_misfuse):
    program, *words = shlex.split(text, comments=True)
    if program == "export":
        variables.update(word.split("=", 1) for word in words)
        return 0, ""
    if program not in ("misfuse", "bin/misfuse"):
        done = subprocess.run(
            ["bash", "-c", text], cwd=folder, env=os.environ | variables, capture_output=True, text=True
        )
    elif words[-2:-1] == [">"]:
        done = run_misfuse(*words[:-2], cwd=folder, env=variables)
        (folder / words[-1]).write_text(done.stdout)
    else:
        done = run_misfuse(*words, cwd=folder, env=variables)
    return done.returncode, f"{done.stderr}\n{done.stdout}"
