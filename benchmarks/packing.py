"""Graphs per second on Inductor with packing and with `--pack 1`, measured in one run.

Usage: python benchmarks/packing.py [GRAPHS]
"""

import json
import subprocess
import sys
import tempfile


def rate(graphs: int, *arguments: str) -> float:
    """A real campaign on the same graphs, so the baseline, the reference and the confirmation of findings all count."""
    with tempfile.TemporaryDirectory() as corpus:
        command = [sys.executable, "-m", "misfuse", "run", "-t", "torch:inductor", "--device", "cpu", "--workers", "1"]
        command += ["--graphs", str(graphs), "--seed", "0", "--no-minimize", "--corpus", corpus, "--json", *arguments]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    summary = json.loads(output.splitlines()[-1])
    return summary["graphs"] / summary["seconds"]


def main() -> None:
    graphs = int(sys.argv[1]) if sys.argv[1:] else 200
    alone, packed = rate(graphs, "--pack", "1"), rate(graphs)
    print(f"--pack 1: {alone:.2f} graphs/s\npacked:   {packed:.2f} graphs/s\nratio:    {packed / alone:.1f}")


if __name__ == "__main__":
    main()
