import codecs
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from helpers import FAULTS, campaign_without_ray, findings_of, json_lines, misfuse, result_in, with_x

from cluster.breeder import Breeder
from cluster.feedback import Feedback
from cluster.given import MAX_FILES, read_given
from cluster.messages import Block, Judged, Lane, Reach
from cluster.settings import Settings
from cluster.stock import Stock
from cluster.waste import Waste
from corpus.kept import GIVEN, kept_of
from corpus.store import Corpus
from fuzzer.errors import InputError
from fuzzer.graph.parser import parse
from fuzzer.graph.printer import to_text
from fuzzer.targets.target import find_mode
from mutators.features import features
from mutators.mutate import MUTATORS, change_dtype, rewire

BLOCK = Block(range(0, 128, 4), (Lane(0, ("clean",)),))
TIMED = Settings(seed=0, targets=["canary"])
PLAIN = to_text(with_x("output(hypot(erf(x), x))"))


def reach(graph, features=(), activity=(), mutators=(), framework="canary"):
    return Reach(framework, graph, set(features), set(activity), mutators)


def test_features_tell_dtypes_attribute_classes_and_pairs_apart_but_not_sizes():
    def of(text, leaf='(3, 4), "float32"'):
        return features(parse(f"x = input({leaf}, seed=1)\noutput({text})"))

    assert of("exp(x[1:])") == of("exp(x[2:])", '(5, 2), "float32"')
    others = ("exp(x[::-1])", "exp(x[-2:])", "exp(x)[1:]", "exp(x[:0])")
    assert all(of(text) - of("exp(x[1:])") for text in others)
    assert of("exp(x[1:])", '(3, 4), "float16"') - of("exp(x[1:])")


def test_a_graph_is_kept_only_for_what_is_new_to_its_framework():
    stock = Stock("canary", "c", Random(0), [kept_of("canary", "old", "b", ["f"], ["a"])])
    reached = [
        reach("1", "f", "a"),
        reach("2", "fg"),
        reach("3", "g"),
        reach("4", "h", framework="jax"),
        reach("5", "", "b"),
    ]
    kept = stock.learn(Judged(reached=reached))
    assert [(one.graph, one.features, one.activity) for one in kept] == [("2", ["g"], []), ("5", [], ["b"])]
    parents = Counter(stock.parent() for _ in range(300))
    assert parents.keys() == {"old", "2", "5"}
    assert min(parents["old"], parents["5"]) > parents["2"]


def test_mutators_are_weighted_by_their_yield():
    stock = Stock("canary", "c", Random(0))
    assert stock.weights() == {mutator.__name__: weight for mutator, weight in MUTATORS.items()}
    tries = Counter({("canary", mutator.__name__): 100 for mutator in MUTATORS})
    gains = [reach(str(at), activity=[str(at)], mutators=("rewire",)) for at in range(20)]
    stock.learn(Judged(mutations=tries, reached=gains, fruitful_mutations=Counter({("canary", "splice"): 1})))
    weights = stock.weights()
    assert weights["rewire"] == 4 * MUTATORS[rewire]
    assert weights["splice"] > 1
    assert weights["change_dtype"] == MUTATORS[change_dtype] / 4


def test_the_next_campaign_starts_from_the_graphs_that_one_kept(tmp_path):
    first = campaign_without_ray(tmp_path, "canary:clean", seed=1, graphs=100)
    kept = Corpus(tmp_path).kept()
    assert len(kept) == first.kept > 10
    assert all(set(one.features) <= features(parse(one.graph)) for one in kept if "grad" not in str(one.features))
    parents = Feedback(TIMED, "next", kept).filled(BLOCK).parents
    assert len(parents) == 11
    assert set(parents.values()) <= {one.graph for one in kept}
    assert not Feedback(TIMED.model_copy(update={"feedback": False}), "next", kept).filled(BLOCK).parents


def test_a_count_of_graphs_does_not_depend_on_what_the_corpus_holds(tmp_path):
    first, second = (campaign_without_ray(tmp_path, "canary:error", seed=1, graphs=60) for _ in range(2))
    assert (first.by_mode, first.ops) == (second.by_mode, second.ops)


def test_without_feedback_nothing_is_kept(tmp_path):
    assert campaign_without_ray(tmp_path, "canary:clean", seed=1, graphs=40, feedback=False).kept == 0
    assert not Corpus(tmp_path).kept()


def test_a_timed_campaign_runs_on_a_corpus_from_before_graphs_were_kept(tmp_path):
    corpus = shutil.copytree(Path(__file__).parent / "corpora" / "v1", tmp_path / "corpus")
    assert Corpus(corpus).kept() == []
    progress = campaign_without_ray(corpus, "canary:clean", seed=1, seconds=4)
    assert len(Corpus(corpus).kept()) == progress.kept
    assert not progress.troubles


def test_mutants_resemble_their_parent_and_text_that_is_no_graph_is_passed_over():
    def with_hypot(parent):
        block = replace(BLOCK, parents=dict.fromkeys(BLOCK.indices, parent))
        graphs = Breeder(TIMED).guided(block, "mode", 0, lambda _: 0)
        assert len({graph.digest for graph in graphs}) == len(BLOCK.indices)
        return sum(any(node.op == "hypot" for node in graph.ops) for graph in graphs)

    assert with_hypot(PLAIN) > 20
    assert with_hypot("__import__('os').abort()") < 3


def test_a_dear_mode_gets_graphs_with_more_that_is_new_in_each_op():
    def reached(seconds_each):
        graphs = Breeder(TIMED).guided(replace(BLOCK, indices=range(0, 1200, 4)), "mode", seconds_each, lambda _: 0)
        return len(set().union(*map(features, graphs))) / sum(len(graph.ops) + 3 for graph in graphs)

    assert reached(1) > 1.1 * reached(0)


def test_graphs_that_are_only_refused_or_fail_for_a_known_cause_are_avoided(canary):
    failing, innocent = with_x(FAULTS["error"][1]), with_x("output(sin(x + 1))")
    refused = parse('x = input((2,), "bfloat16", seed=1)\noutput(x + 1)')
    known, waste = [findings_of(canary, failing, "error")[-1].known()], Waste("canary", "error")
    assert waste.chance(failing) == waste.chance(refused) == 0
    waste.note([result_in(canary, graph, "error") for graph in (failing, refused, innocent)] * 3, known)
    assert 0.9 < waste.chance(failing) < 1
    assert 0.9 < waste.chance(refused) < 1
    assert waste.chance(innocent) == 0
    graphs = Breeder(TIMED).guided(replace(BLOCK, indices=range(400)), "mode", 0, waste.chance)
    assert sum(waste.chance(graph) > 0 for graph in graphs) < 15


def test_a_pattern_that_seldom_fails_is_not_avoided(canary):
    known, waste = [findings_of(canary, with_x(FAULTS["error"][1]), "error")[-1].known()], Waste("canary", "error")
    failing, passing = with_x(FAULTS["error"][1]), with_x("output(concat([x, -x]))")
    waste.note([result_in(canary, graph, "error") for graph in [failing, *[passing] * 9]], known)
    assert waste.chance(failing) == 0


def test_a_probe_that_breaks_changes_no_result(canary):
    probe = "import numpy\nnote('early')\nspy(numpy, 'tanh', before=lambda *_: 1 / 0)\nspy(numpy, 'gone')"
    mode = replace(find_mode(canary.framework, "clean"), probe=probe)
    [result] = canary.packed([canary.subject(with_x("output(tanh(x))"))], mode, probe=True)
    assert (result.judgement.verdict, [note for note, _ in result.outcome.activity]) == ("ok", ["early"])


def test_each_lane_gets_every_given_graph_once():
    given = [kept_of(GIVEN, str(number), "this", [], []) for number in range(40)]
    feedback = Feedback(TIMED, "this", [*given, kept_of(GIVEN, "an earlier campaign's", "that", [], [])])
    for block in (BLOCK, replace(BLOCK, lanes=(Lane(0, ("error",)),))):
        assert [text for _ in range(3) for text in feedback.filled(block).shared] == [one.graph for one in given]


def test_run_starts_from_a_folder_of_graphs_as_people_save_them(tmp_path):
    (tmp_path / "mine" / "deeper").mkdir(parents=True)
    text = to_text(with_x(FAULTS["imprecise"][1])).replace("\n", "\r\n")
    (tmp_path / "mine" / "deeper" / "A.GRAPH").write_bytes(codecs.BOM_UTF8 + text.encode())
    (tmp_path / "mine" / "._a.graph").write_bytes(b"\0\5")
    (tmp_path / "mine" / "notes.txt").write_text("no graph")
    flags = ["-t", "canary:imprecise", "--graphs", 2, "--seed", 1, "--workers", 1, "--json"]
    done = misfuse("run", *flags, "--from", "mine", cwd=tmp_path)
    assert json_lines(done)[-1]["buckets"] == 1
    assert "1 given graph" in done.stderr
    assert [one.framework for one in Corpus(tmp_path / "misfuse-corpus").kept()].count(GIVEN) == 1


def test_every_bad_file_is_named_before_anything_is_written(tmp_path):
    for name, text in {"a.graph": "output(y)", "b.graph": PLAIN, "c.graph": ""}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "settings.toml").write_text('from = "."')
    done = misfuse("run", "-t", "canary", "--config", "settings.toml", cwd=tmp_path)
    assert done.returncode == 2
    assert [name in done.stderr for name in ("a.graph", "b.graph", "c.graph")] == [True, False, True]
    assert not (tmp_path / "misfuse-corpus").exists()


def test_a_folder_that_is_missing_empty_or_too_full_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        read_given([tmp_path / "missing"])
    with pytest.raises(InputError, match=r"no \.graph file"):
        read_given([tmp_path])
    for number in range(MAX_FILES + 1):
        (tmp_path / f"{number}.graph").touch()
    with pytest.raises(InputError, match="at most 2,000 files"):
        read_given([tmp_path])
