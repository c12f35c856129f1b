"""Runs every bucket's exported script in its framework's own environment, as it is and with --baseline.

Usage: python benchmarks/scripts.py CORPUS
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from corpus.export.script import script
from corpus.replay.plan import recorded_target
from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex
from fuzzer.targets.target import install


def run(finding, *flags):
    [target] = install([recorded_target(finding, {})], {}, finding.device)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "repro.py").write_text(script(finding))
        # -s and the empty PYTHONPATH keep out whatever is not in that environment.
        command, environment = [target.python, "-s", "repro.py", *flags], {**os.environ, "PYTHONPATH": ""}
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")


def has_a_right_mode(finding):
    return "ok" in finding.verdicts.values()


def problems(finding):
    found, done = [], run(finding)
    if done.returncode != 1 or "REPRODUCED" not in done.stdout:
        found.append(f"exits {done.returncode}")
    if has_a_right_mode(finding) and (status := run(finding, "--baseline").returncode):
        found.append(f"exits {status} with --baseline")
    for problem in found:
        print(f"{finding.id} {finding.framework} {finding.title[:80]}: {problem}", flush=True)
    return found


def main():
    bucket_index = BucketIndex(Corpus.for_reading(sys.argv[1]))
    findings = [finding for _, finding in bucket_index.examples(bucket_index.buckets())]
    steady = [finding for finding in findings if not finding.is_flaky]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failed = sum(map(bool, pool.map(problems, steady)))
    print(f"{len(findings)} buckets, of which {len(findings) - len(steady)} are flaky")
    print(f"{len(steady)} scripts run, {sum(map(has_a_right_mode, steady))} also with --baseline: {failed} wrong")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
