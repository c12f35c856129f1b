"""Bugs over time with feedback on and off, for three seeds. Each pair of campaigns runs side by side.

Usage: python benchmarks/feedback.py FOLDER [MINUTES [TARGET...]]

FOLDER gets a corpus for each campaign. One that is there already is only counted again.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from statistics import mean

from harness import campaign, table
from labels import bugs, labelled, print_unread

from corpus.store.corpus import Corpus
from corpus.triage.catalog import Catalog

# These compile fast, so that minutes on them go as far as hours on Inductor.
TARGETS = ("onnxruntime:all", "tensorflow:onednn")
SEEDS = ("11", "12", "13")
MANNERS = {"on": [], "off": ["--no-feedback"]}
SHARES = (0.25, 0.5, 0.75, 1)


def summary_of(corpus, flags):
    if not (path := corpus.with_suffix(".json")).exists():
        path.write_text(json.dumps(campaign(corpus, "--workers", "1", *flags)))
    return json.loads(path.read_text())


def bugs_over_time(corpus, minutes):
    store, pairs = Corpus(corpus), labelled(corpus)
    print_unread(pairs)
    last = store.checkpoints()[-1]
    start = last.at - timedelta(seconds=last.seconds)
    first_seen = {bucket.id: min(finding.time for finding in bucket.findings) for bucket in Catalog(store).buckets()}
    ends = [start + timedelta(minutes=minutes * share) if share < 1 else last.at for share in SHARES]
    return [len(bugs(pair for pair in pairs if first_seen[pair[0].bucket] <= end)) for end in ends]


def main():
    folder, minutes = Path(sys.argv[1]), float((sys.argv[2:] or [3])[0])
    common = ["--time", f"{minutes}m", *(f"--target={target}" for target in sys.argv[3:] or TARGETS)]
    folder.mkdir(parents=True, exist_ok=True)
    runs = {folder / f"{name}-{seed}": [*common, "--seed", seed, *MANNERS[name]] for seed in SEEDS for name in MANNERS}
    with ThreadPoolExecutor(2) as pool:
        summaries = dict(zip(runs, pool.map(summary_of, runs, runs.values()), strict=True))
    rows = []
    for name in MANNERS:
        ours = [folder / f"{name}-{seed}" for seed in SEEDS]
        counts = zip(*(bugs_over_time(corpus, minutes) for corpus in ours), strict=True)
        cells = [f"{mean(each):.1f} ({', '.join(map(str, each))})" for each in counts]
        rows.append([name, f"{mean(summaries[corpus]['graphs'] for corpus in ours):,.0f}", *cells])
    table(["Feedback", "Graphs", *(f"Bugs at {minutes * share * 60:g} s" for share in SHARES)], rows)


if __name__ == "__main__":
    main()
