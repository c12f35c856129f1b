"""A program for the first release's Python API. v1-program.out is what that release printed, so neither may change."""

import sys

from hypothesis import given, settings

import misfuse

corpus = misfuse.Corpus(sys.argv[1])
for bucket in sorted(corpus.buckets(framework="canary", sort="hits"), key=lambda one: one.id):
    print(bucket.id, bucket.framework, bucket.verdict, bucket.ops, bucket.modes, bucket.hits, bucket.findings)
    print(bucket.reproduced, bucket.reruns, bucket.flaky, bucket.status, bucket.url, bucket.duplicate_of)

[bucket] = corpus.buckets(verdict="wrong-value", mode="slice_fusion")
print(corpus.mark(bucket.id, "confirmed", note="has a regression test").status, corpus.undo_mark(bucket.id).status)
print(misfuse.to_text(corpus.graph(bucket.id)))
print("def test_" in corpus.export(bucket.id, "pytest"), bucket.id in corpus.report())
print(misfuse.replay([corpus.graph(bucket.id)], "canary:clean,slice_fusion", device="cpu"))
print(sorted({row.change for row in corpus.replay_all(["canary:slice_fusion"], device="cpu")}))

try:
    misfuse.parse("output(nothing)")
except misfuse.InputError:
    print("refused")


@settings(deadline=None, max_examples=5, derandomize=True, database=None)
@given(misfuse.graphs(focus=["cumulative_sum"], dtypes=["float32"]))
def round_trip(graph):
    assert misfuse.to_text(misfuse.parse(misfuse.to_text(graph))) == misfuse.to_text(graph)


round_trip()
