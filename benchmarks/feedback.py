"""What feedback gains on PyTorch: the compiler's lines that run, and the buckets, with it and without it.

Usage: python benchmarks/feedback.py FOLDER [CPU_MINUTES [SEED]]

The two campaigns run side by side, with one worker each. One that is in FOLDER already is only counted again.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import stored_campaign, table

CAMPAIGNS = {"feedback": (), "no-feedback": ("--no-feedback",)}


def main(folder, cpu_minutes="15", seed="32"):
    def row(name):
        flags = ["-t", "torch", "--catalogue", "portable", "--workers", "1", "--no-ray", "--time", "2h", "--seed", seed]
        summary = stored_campaign(Path(folder, name), *flags, *CAMPAIGNS[name], cpu_limit=60 * float(cpu_minutes))
        return [name, f"{summary['graphs']:,}", f"{summary['lines']['torch']:,}", summary["buckets"]]

    with ThreadPoolExecutor(len(CAMPAIGNS)) as pool:
        table(["Campaign", "Graphs", "The compiler's lines", "Buckets"], pool.map(row, CAMPAIGNS))


if __name__ == "__main__":
    main(*sys.argv[1:])
