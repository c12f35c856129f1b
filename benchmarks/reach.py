"""How much of PyTorch misfuse can reach.

Usage: python benchmarks/reach.py known

`known` replays benchmarks/known, which has a graph for each known bug that can be written as one. A graph's first line
names the mode that has the bug.
"""

import sys
from pathlib import Path

from harness import table
from labels import LABELS

from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode, install, parse_target
from oracles.examiner import Examiner

KNOWN = Path(__file__).parent / "known" / "torch"


def verdict_row(examiner, path):
    text = path.read_text()
    mode = find_mode(examiner.framework, text.partition("\n")[0].removeprefix("# torch:"))
    judgement = examiner.examine(examiner.parse(text), mode).judgement
    return judgement.is_finding, [path.stem, mode.name, judgement.verdict, " ".join(judgement.detail.split())[:100]]


def known():
    with Session(install([parse_target("torch")], {}, "cpu", print)[0]) as session:
        caught, rows = zip(
            *(verdict_row(Examiner(session), path) for path in sorted(KNOWN.glob("*.graph"))), strict=True
        )
    table(["Bug", "Mode", "Verdict", "Detail"], rows)
    print(f"Caught: {sum(caught)} of {len(LABELS['known']['torch'])}")


if __name__ == "__main__":
    {"known": known}[sys.argv[1]](*sys.argv[2:])
