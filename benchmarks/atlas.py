"""Writes PyTorch's atlas, from which `run --diff` starts: the graphs that first reached each part of its compiler.

Usage: python benchmarks/atlas.py CORPUS

CORPUS has a long campaign on the tested version, such as that of campaigns.py.
"""

import sys
from collections import defaultdict
from functools import cache

import pyarrow as pa
import pyarrow.parquet as pq

from cluster.aim.atlas import SCHEMA, atlas_path
from corpus.store.corpus import Corpus
from fuzzer.targets.patches.changes import source_in
from fuzzer.targets.patches.outline import owners_in
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import install, parse_target
from mutators.search.signal import lines_in


def places_of(seed, owners_of):
    offsets = defaultdict(list)
    for file, line in sorted(lines_in(seed.blocks)):
        if (owner := owners_of(file).get(line)) and owner.function:
            offsets[file, owner.function.name].append(line - owner.function.first)
    return [{"file": file, "function": name, "offsets": its} for (file, name), its in offsets.items()]


def main():
    seeds = [seed for seed in Corpus.for_reading(sys.argv[1]).seeds() if seed.framework == "torch" and seed.blocks]
    with Session(install([parse_target("torch")], {}, "cpu")[0]) as session:
        owners_of = cache(lambda file: owners_in(source_in(session, file)[1]))
        rows = [{"graph": seed.graph, "places": places_of(seed, owners_of)} for seed in seeds]
    pq.write_table(pa.Table.from_pylist(rows, SCHEMA), atlas_path("torch"), compression="zstd")
    functions = {(place["file"], place["function"]) for row in rows for place in row["places"]}
    print(f"{len(rows):,} graphs for {len(functions):,} functions")


if __name__ == "__main__":
    main()
