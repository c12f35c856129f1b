"""How many one-line slips in a copy of Inductor the gate catches. draw_slips.py draws them.

Usage: python benchmarks/slips.py aimed|unaimed|harmless [EVERY]

`aimed` gives each slip four CPU-minutes from an empty corpus, and `unaimed` does so without --diff. `harmless` adds
a comment to each slip's line in place of the slip, and gives that two. EVERY takes only each so-manieth slip.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import current_thread

from draw_slips import SLIPS, text_with
from gating import gate, planting
from harness import table

CPU_SECONDS = 240


def gated(slip, kind):
    is_harmless = kind == "harmless"
    change = {**slip, "new": f"{slip['old']}  # as before"} if is_harmless else slip
    limit = CPU_SECONDS / 2 if is_harmless else CPU_SECONDS
    with (
        planting.copy_of("torch", current_thread().name) as copy,
        copy.changed(slip["file"], text_with(copy, change)) as patch,
    ):
        result = gate(copy, patch, "", limit, is_aimed=kind != "unaimed")
    outcome = "fails" if result.title and (is_harmless or result.cpu <= limit) else "passes"
    states = ", ".join(change["state"] for change in result.changes)
    row = [slip["area"], f"{slip['file']}:{slip['line']}", slip["verdict"], outcome, f"{result.cpu:.0f}", states]
    print(*row, result.title, flush=True)
    return row


def main(kind, every="1"):
    with ThreadPoolExecutor(2, thread_name_prefix="gate") as pool:
        rows = list(pool.map(lambda slip: gated(slip, kind), json.loads(SLIPS.read_text())[:: int(every)]))
    table(["Area", "Line", "The slip gives", "The gate", "CPU seconds", "The changed line"], rows)
    print(f"The gate fails on {sum('fails' in row for row in rows)} of {len(rows)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
