"""Runs the gate on a patched copy of PyTorch."""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import THIS_CHECKOUT, campaign

from corpus.store.corpus import Corpus

sys.path.append(str(THIS_CHECKOUT))
from tests.support import planting

__all__ = ["gate", "planting"]


class Result(NamedTuple):
    title: str  # of the first finding, if there was one
    cpu: float  # seconds, with the start
    changes: list


def gate(copy, patch, modes, cpu_seconds, *, is_aimed=True):
    """From an empty corpus. Shrinking does not decide whether it fails, so it is left out."""
    with tempfile.TemporaryDirectory() as folder:
        corpus, path = Path(folder, "corpus"), Path(folder, "slip.patch")
        path.write_text(patch)
        flags = ["-t", f"torch@mine{modes and ':'}{modes}", "--build", f"mine={copy.python}", "--fail-on-any"]
        flags += ["--against", f"torch{modes and ':'}{modes}", "--stop-at-first", "--no-minimize", "--no-ray"]
        flags += ["--workers", "1", "--seed", "1", *(["--diff", str(path)] if is_aimed else [])]
        summary = campaign(corpus, *flags, cpu_limit=cpu_seconds)
        titles = [finding.title for finding in Corpus(corpus).findings() if finding.verdict != "drift"]
    return Result(next(iter(titles), ""), summary["whole_cpu"], summary["changes"].get("torch@mine", []))
