"""Draws one-line slips in Inductor, and writes to slips.json those that make some graph miscompile or raise.

Usage: python benchmarks/draw_slips.py CORPUS [SEED]

The graphs are the kept ones of CORPUS. Its campaign must not be the one that the atlas was made from.
"""

import ast
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from random import Random

from gating import planting

from corpus.store.corpus import Corpus
from fuzzer.errors import InputError
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode, install, parse_target
from mutators.search.signal import lines_in
from oracles.examiner import Examiner
from oracles.selftest import self_test

SLIPS = Path(__file__).with_name("slips.json")
SLIPS_IN_AREA = 8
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
_SWAP_CODE = Path(__file__).with_name("runtime").joinpath("swap_code.py").read_text()


def slips_of(line):
    """Each way to get one token of a line wrong. A check that fires is too easy to count."""
    if re.match(r"\s*(assert|raise|torch\._check|import|from|def)\b", line):
        return []
    places = ((new, found) for old, new in SWAPS for found in re.finditer(_as_token(old), line.partition("  #")[0]))
    return [line[: found.start()] + new + line[found.end() :] for new, found in places]


def _as_token(text):
    return rf"(?<!\w){text}(?![\w.])" if text.isalnum() else rf"(?<= ){re.escape(text)}(?= )"


def text_with(copy, slip):
    lines = copy.text(slip["file"]).split("\n")
    lines[slip["line"] - 1] = slip["new"]
    return "\n".join(lines)


def candidates(seeds, area, copy):
    """Each slip of a line that some kept graph was the first to run, with that graph."""
    for seed in seeds:
        for file, line in sorted(lines_in(seed.blocks)):
            if re.search(AREAS[area], file):
                old = copy.text(file).split("\n")[line - 1]
                common = {"area": area, "file": file, "line": line, "old": old}
                yield from ({**common, "new": new, "graph": seed.graph} for new in slips_of(old))


@contextmanager
def inductor_of(target, builds):
    with Session(install([parse_target(target)], builds, "cpu")[0]) as session:
        yield Examiner(session), find_mode(session.framework, "inductor")


def failure(examiner, mode, graph):
    judgement = examiner.examine(examiner.parse(graph), mode).judgement
    return judgement.verdict if judgement.is_finding else None


def looks_wrong(stock, mode, slip, text):
    """A new process takes ten times as long as swapping the file's code in a warm one, and most slips are harmless."""
    swapped = mode.with_setup(f"{_SWAP_CODE}swap_code({slip['file']!r}, {text!r})")
    return failure(stock.screening(), swapped, slip["graph"])


def planted_failure(copy, slip, text):
    """None too if the slip breaks every graph, which any test would see."""
    planted = inductor_of("torch@mine", {"mine": copy.python})
    with copy.changed(slip["file"], text), suppress(InputError), planted as (examiner, mode):
        self_test(examiner, mode)
        return failure(examiner, mode, slip["graph"])
    return None


def shown(drawn, copy):
    """At most one for each line."""
    taken = set()
    with inductor_of("torch", {}) as (stock, mode):
        for number, slip in enumerate(drawn):
            place, text = (slip["file"], slip["line"]), text_with(copy, slip)
            if place in taken or not _parses(text) or not looks_wrong(stock, mode, slip, text):
                continue
            if not failure(stock, mode, slip["graph"]) and (verdict := planted_failure(copy, slip, text)):
                taken.add(place)
                print(f"Draw {number + 1} of {len(drawn)}:", *place, slip["new"].strip(), verdict, flush=True)
                yield {**slip, "verdict": verdict}


def _parses(text):
    with suppress(SyntaxError):
        return bool(ast.parse(text))
    return False


def main(corpus, seed="0"):
    seeds = Corpus.for_reading(corpus).seeds()

    def draw(area):
        with planting.copy_of("torch", f"draw-{area.split()[0]}") as copy:
            drawn = list(candidates(seeds, area, copy))
            Random(seed).shuffle(drawn)
            return list(islice(shown(drawn, copy), SLIPS_IN_AREA))

    with ThreadPoolExecutor(2) as pool:
        slips = [slip for of_area in pool.map(draw, AREAS) for slip in of_area]
    SLIPS.write_text(json.dumps(slips, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
