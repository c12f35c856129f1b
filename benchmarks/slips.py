"""How many one-line slips in a copy of Inductor the gate catches.

Usage: python benchmarks/slips.py choose CORPUS [COUNT]
       python benchmarks/slips.py gate [FIRST LAST]
       python benchmarks/slips.py unaimed [FIRST LAST]
       python benchmarks/slips.py harmless

`choose` draws slips, and adds to slips.json each that makes some kept graph of CORPUS miscompile or raise. That
campaign must not be the one that the atlas was made from. `gate` gives each slip four CPU-minutes from an empty
corpus, and `unaimed` does so without --diff. `harmless` plants changes that mean nothing.
"""

import ast
import json
import re
import sys
from collections import defaultdict
from itertools import cycle
from pathlib import Path
from random import Random

from gating import gate, planting
from harness import table

from corpus.store.corpus import Corpus
from fuzzer.errors import InputError
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode, install, parse_target
from mutators.search.signal import lines_in
from oracles.examiner import Examiner
from oracles.selftest import self_test

SLIPS = Path(__file__).with_name("slips.json")
CPU_SECONDS = 240
AREAS = {
    "lowerings": r"_inductor/lowering\.py",
    "decompositions": r"_inductor/decomposition\.py|_decomp/",
    "passes": r"_inductor/fx_passes/",
    "code generation": r"_inductor/codegen/cpp(_utils)?\.py",
}
_PAIRS = (
    "+ -, * +, / *, < <=, > >=, == !=, and or, min max, True False, 0 1, 1 2, minimum maximum, lt le, gt ge, add sub"
)
SWAPS = [pair for text in _PAIRS.split(", ") for pair in (text.split(), text.split()[::-1])]


def slips_of(line):
    """Each way to get one token of a line wrong. A check that fires is too easy to count."""
    if re.match(r"\s*(assert|raise|torch\._check|import|from|def)\b", line):
        return []
    places = ((new, found) for old, new in SWAPS for found in re.finditer(_as_token(old), line.partition("  #")[0]))
    return [line[: found.start()] + new + line[found.end() :] for new, found in places]


def _as_token(text):
    return rf"(?<!\w){text}(?![\w.])" if text.isalnum() else rf"(?<= ){re.escape(text)}(?= )"


def with_line(copy, slip):
    lines = copy.text(slip["file"]).split("\n")
    lines[slip["line"] - 1] = slip["new"]
    ast.parse(text := "\n".join(lines))
    return copy.changed(slip["file"], text)


def verdict_on(python, graph):
    """None if the slip breaks every graph, which any test would see."""
    with Session(install([parse_target("torch@mine")], {"mine": python}, "cpu", print)[0]) as session:
        examiner, mode = Examiner(session), find_mode(session.framework, "inductor")
        judgement = examiner.examine(examiner.parse(graph), mode).judgement
        try:
            return judgement.verdict if judgement.is_finding and not self_test(examiner, mode) else None
        except InputError:
            return None


def candidates(corpus, copy):
    """By area: each slip of a line that some kept graph was the first to run, with that graph."""
    by_area = defaultdict(list)
    for seed in Corpus.for_reading(corpus).seeds():
        for file, line in sorted(lines_in(seed.blocks)):
            for area in (area for area, pattern in AREAS.items() if re.search(pattern, file)):
                wrong = slips_of(old := copy.text(file).split("\n")[line - 1])
                common = {"area": area, "file": file, "line": line, "old": old, "graph": seed.graph}
                by_area[area] += [{**common, "new": new} for new in wrong]
    return by_area


def choose(corpus, count="32"):
    rng, chosen, stock = Random(0), [], install([parse_target("torch")], {}, "cpu", print)[0].python
    with planting.copy_of("torch", "slips") as copy:
        by_area, areas = candidates(corpus, copy), cycle(AREAS)
        while len(chosen) < int(count):
            waiting = by_area[next(areas)]
            for slip in rng.sample(waiting, len(waiting)):
                if any((one["file"], one["line"]) == (slip["file"], slip["line"]) for one in chosen):
                    continue
                with with_line(copy, slip):
                    verdict = verdict_on(copy.python, slip["graph"])
                if verdict and not verdict_on(stock, slip["graph"]):
                    chosen.append({**slip, "verdict": verdict})
                    SLIPS.write_text(json.dumps(chosen, indent=1) + "\n")
                    break


def gates(first="0", last="1000", *, is_aimed=True):
    rows = []
    with planting.copy_of("torch", f"gate-{first}") as copy:
        for slip in json.loads(SLIPS.read_text())[int(first) : int(last)]:
            with with_line(copy, slip) as patch:
                result = gate(copy, patch, "", CPU_SECONDS, is_aimed=is_aimed)
            where = f"{slip['file']}:{slip['line']}"
            rows.append([slip["area"], where, slip["verdict"], result.title[:70] or "missed", f"{result.cpu:.0f}"])
            print(*rows[-1], flush=True)
    table(["Area", "Line", "Gives", "Caught as", "CPU seconds"], rows)
    print(f"Caught: {sum(row[3] != 'missed' for row in rows)} of {len(rows)}")


def harmless():
    """The first slip of each area, with a comment in place of its change."""
    firsts = {slip["area"]: slip for slip in reversed(json.loads(SLIPS.read_text()))}
    with planting.copy_of("torch", "harmless") as copy:
        for area, slip in firsts.items():
            with with_line(copy, {**slip, "new": f"{slip['old']}  # as before"}) as patch:
                result = gate(copy, patch, "", CPU_SECONDS / 2)
            print(area, result.title or "passes", [row["state"] for row in result.changes], flush=True)


if __name__ == "__main__":
    commands = {
        "choose": choose,
        "gate": gates,
        "unaimed": lambda *part: gates(*part, is_aimed=False),
        "harmless": harmless,
    }
    commands[sys.argv[1]](*sys.argv[2:])
