"""Whether programs without a fault pass: real architectures in inference and training, in float32 and under autocast.

Usage: python benchmarks/sound_programs.py PYTHON [MODE [PROGRAM...]]

PYTHON is an interpreter with PyTorch and transformers. MODE is `inductor` unless you name another.
"""

import json
import subprocess
import sys
from pathlib import Path

from harness import table
from own_models import MISFUSE, measured

PROGRAMS = Path(__file__).parent / "models" / "sound.py"


def row_for(name, python, mode):
    target = ["--build", f"hf={python}", "-t", f"torch@hf:{mode}", "--device", "cpu"]
    run = measured([*MISFUSE, "replay", f"{PROGRAMS}:{name}", *target, "--json"])
    results = [result for result in map(json.loads, run.output.splitlines()) if result["mode"] == mode]
    for result in results:
        if result["verdict"] != "ok" or result["unchecked"]:
            print(result["case"], result["verdict"], result["detail"], result["unchecked"][:5], file=sys.stderr)
    verdicts = ["partly checked" if one["verdict"] == "ok" and one["unchecked"] else one["verdict"] for one in results]
    compared = sum(len(result["compared"]) for result in results)
    coarsest = max((result["resolution"] or 0 for result in results), default=0)
    row = [name, ", ".join(verdicts) or "refused", compared, f"{100 * coarsest:.2g}%", f"{run.cpu:.0f}"]
    print(*row, file=sys.stderr, flush=True)
    return row


def main(python, mode="inductor", *names):
    names = names or subprocess.run([python, PROGRAMS], capture_output=True, text=True, check=True).stdout.split()
    rows = [row_for(name, python, mode) for name in names]
    table(["Program", "Verdicts", "Things compared", "Coarsest resolution", "CPU seconds"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
