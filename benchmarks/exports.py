"""Holds five ONNX exports to their PyTorch models, as they are and with an error of 5% planted in one layer of each.

Usage: python benchmarks/exports.py PYTHON [FOLDER]

PYTHON is an interpreter with PyTorch, transformers and onnxscript. The exports are written to FOLDER, unless it has
them already.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import table
from own_models import MISFUSE, measured

MODELS = Path(__file__).parent / "models"


def replayed(python, name, export):
    """The result in each mode of ONNX Runtime, and the CPU seconds of the whole command."""
    reference = ["--reference", f"{MODELS / 'architectures.py'}:{name}", "--reference-target", "torch@hf"]
    run = measured([*MISFUSE, "replay", export, *reference, "--build", f"hf={python}", "--device", "cpu", "--json"])
    return [json.loads(line) for line in run.output.splitlines()], run.cpu


def verdicts(results):
    return ", ".join(dict.fromkeys(f"`{result['verdict']}`" for result in results)) or "refused"


def row(python, folder, name, layer):
    sound, cpu = replayed(python, name, folder / f"{name}.onnx")
    planted, _ = replayed(python, name, folder / f"{name}_planted.onnx")
    resolution = max((result["resolution"] or 0 for result in sound), default=0)
    named = ", ".join(dict.fromkeys(result.get("module", "none") for result in planted))
    right = "the planted one" if named == layer else f"{named}, and not {layer}"
    return [name, verdicts(sound), f"{resolution:.3%}", f"{cpu:.0f}", verdicts(planted), right]


def main(python, folder):
    if not (folder / "planted.json").exists():
        subprocess.run([python, MODELS / "write_exports.py", folder], check=True)
    layers = json.loads((folder / "planted.json").read_text())
    rows = [row(python, folder, name, layer) for name, layer in layers.items()]
    table(["Model", "Verdict", "Checked to", "CPU seconds", "With the error", "Layer named"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], Path(sys.argv[2] if len(sys.argv) > 2 else temporary))
