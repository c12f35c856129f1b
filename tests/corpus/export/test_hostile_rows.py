"""A stranger's corpus runs no code, whichever text column it is in. The columns are found from the schemas."""

import ast
import re
import shutil
import tomllib
from contextlib import suppress
from functools import cache
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import misfuse as api
from corpus.export import snippet
from corpus.export.formats import FORMATS
from corpus.store.corpus import Corpus
from corpus.store.tables import Table
from fuzzer.errors import InputError
from fuzzer.targets.frameworks import find_framework
from fuzzer.targets.idiom import Idiom
from tests.support.helpers import CORPORA, misfuse

WORD = "PLANTED_CODE"
# Each leaves one kind of quoting, so text that is not quoted for its place is a syntax error there, or a name.
ESCAPES = ["\n", "\r", "'", '"', "'''", '"""', "\\", "\n```\n", "</pre><script>", "-->", "/../", "{0}{{7*7}}"]
EVERYTHING = ("values", "notes", "variables")
MODES = ("kept_axis", "slice_fusion", "error")


def tables_of(corpus):
    return {table._name: table for table in vars(corpus).values() if isinstance(table, Table)}


def text_paths(type_, path=()):
    if pa.types.is_string(type_):
        yield path
    elif pa.types.is_map(type_):
        yield from [(*path, "key"), (*path, "value")]
    elif pa.types.is_list(type_):
        yield from text_paths(type_.value_type, path)
    elif pa.types.is_struct(type_):
        for field in type_:
            yield from text_paths(field.type, (*path, field.name))


COLUMNS = [
    (name, path) for name, table in tables_of(Corpus("none")).items() for path in text_paths(pa.struct(table._schema))
]


def with_text(value, type_, path, text):
    """An empty list or map gets an entry, so that the text has a place."""
    if pa.types.is_string(type_):
        return text
    if pa.types.is_map(type_):
        key, item = (value or [("plain", "ok")])[0]
        return [(text, item) if path == ("key",) else (key, text), *value[1:]]
    if pa.types.is_list(type_):
        return [with_text(item, type_.value_type, path, text) for item in value or [blank(type_.value_type)]]
    return {**value, path[0]: with_text(value[path[0]], type_.field(path[0]).type, path[1:], text)}


def blank(type_):
    if pa.types.is_struct(type_):
        return {field.name: blank(field.type) for field in type_}
    if pa.types.is_nested(type_):
        return []
    return "" if pa.types.is_string(type_) else b"" if pa.types.is_binary(type_) else pa.scalar(1).cast(type_).as_py()


@pytest.fixture(scope="module")
def sound_tables():
    tables = {name: table.read() for name, table in tables_of(Corpus(CORPORA / "v3")).items()}
    rows = [row for row in tables["findings"].to_pylist() if row["stage"] == "shrunk"]
    rows = [next(row for row in rows if row["mode"] == mode) for mode in MODES]
    marks = [{**tables["marks"].to_pylist()[0], "bucket": rows[0]["bucket"]}]
    regroupings = [{**tables["regroupings"].to_pylist()[0], "id": rows[1]["id"], "bucket": rows[1]["bucket"]}]
    for name, its_rows in (("findings", rows), ("marks", marks), ("regroupings", regroupings)):
        tables[name] = pa.Table.from_pylist(its_rows, tables[name].schema)
    return {name: table.slice(0, 3) for name, table in tables.items()}


def write_corpus(folder, tables, hostile="", path=(), text=""):
    for name, table in tables.items():
        if name == hostile:
            rows = [with_text(row, pa.struct(table.schema), path, text) for row in table.to_pylist()]
            table = pa.Table.from_pylist(rows, table.schema)
        (folder / name).mkdir(parents=True)
        pq.write_table(table, folder / name / "rows.parquet")
    return folder


@pytest.fixture(scope="module")
def trials():
    """Gives the canary snippets, and collects the text of each that an export runs. A text is run only once."""
    idiom = Idiom(
        tensor='np.array({values}, "{dtype}")',
        filled='np.full({shape}, {value}, "{dtype}")',
        tolerances={},
        assertion=lambda actual, expected, dtype, _: f"np.testing.assert_allclose({actual}, {expected})  # {dtype}",
        gradients=lambda *_: None,
    )
    texts, outputs, run = [], {}, snippet._output_if_it_fails

    def noting(text, *others):
        texts.append(text)
        if text not in outputs:
            outputs[text] = run(text, *others)
        return outputs[text]

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(find_framework("canary")), "idiom", idiom)
        patch.setattr(snippet, "_output_if_it_fails", noting)
        yield texts


@cache
def check_is_only_text(source):
    names = [getattr(node, "id", getattr(node, "attr", "")) for node in ast.walk(ast.parse(source))]
    assert not [name for name in names if WORD in name]


def check_export(form, text):
    if form == "known":
        assert len(tomllib.loads(text)["issue"]) == 1
    elif form == "markdown":
        for _, code in re.findall(r"^(`{3,})python\n(.*?)\n\1$", text, re.DOTALL | re.MULTILINE):
            check_is_only_text(code)
    else:
        check_is_only_text(text)


def test_the_sound_corpus_exports_and_its_snippets_are_run(sound_tables, trials, tmp_path):
    corpus = api.Corpus(write_corpus(tmp_path, sound_tables))
    texts = [corpus.export(bucket.id, "snippet") for bucket in corpus.buckets()]
    assert len(texts) == len(MODES)
    assert any("assert compiled.shape == eager.shape" in text for text in trials)


@pytest.mark.parametrize(("table", "path"), COLUMNS, ids=[".".join([name, *path]) for name, path in COLUMNS])
def test_hostile_text_is_refused_or_stays_text(table, path, sound_tables, trials, tmp_path, monkeypatch):
    rng, marker = Random(str((table, path))), tmp_path / "marker"
    code = f"{WORD} if open({str(marker)!r}, 'w') else 0"
    text = code + "".join(escape + code for escape in rng.sample(ESCAPES, len(ESCAPES)))
    # One finding is enough for a column that is no part of a finding.
    tables = sound_tables if table == "findings" else {**sound_tables, "findings": sound_tables["findings"][:1]}
    corpus = api.Corpus(write_corpus(tmp_path / "corpus", tables, table, path, text))
    trials.clear()
    bucket_index = corpus._bucket_index()
    # Reading it again for each export would only cost time.
    monkeypatch.setattr(corpus, "_bucket_index", lambda: bucket_index)
    monkeypatch.setattr(bucket_index, "find", cache(bucket_index.find))
    for bucket in corpus.buckets():
        for form in FORMATS:
            with suppress(InputError):
                check_export(form, corpus.export(bucket.id, form, include=EVERYTHING))
    assert corpus.report(include=EVERYTHING).count("<script>") == 1
    for source in trials:
        check_is_only_text(source)
    assert not marker.exists()


@pytest.mark.parametrize("column", ["verdict", "device"])
@pytest.mark.parametrize("form", FORMATS)
def test_a_finding_with_a_bad_row_is_named_and_not_exported(column, form, planted, trials, tmp_path):
    path, marker = next(planted.glob("findings/f*-shrunk.parquet")), tmp_path / "marker"
    table = pq.read_table(path)
    [row] = table.to_pylist()
    row[column] = f"shape == open({str(marker)!r}, 'w') or eager.shape"
    pq.write_table(pa.Table.from_pylist([row], table.schema), path)
    done = misfuse("export", row["id"], "--format", form, "--corpus", planted, "-o", tmp_path / "out")
    assert (done.returncode, f"its {column} is not valid" in done.stderr, marker.exists()) == (2, True, False)


@pytest.mark.parametrize("table", tables_of(Corpus("none")))
def test_a_link_leads_no_write_and_no_delete_out_of_a_corpus(table, tmp_path):
    corpus = shutil.copytree(CORPORA / "v2", tmp_path / "corpus")
    if not (corpus / table).exists():  # a table that format 2 lacks
        shutil.copytree(corpus / "campaigns", corpus / table)
    victim = (corpus / table).rename(tmp_path / "victim")
    (corpus / table).symlink_to(victim)
    shutil.copy(next(victim.iterdir()), victim / "copy.parquet")
    (victim / f".{'0' * 32}.tmp").write_text("somebody's")
    before = {path.name: path.read_bytes() for path in victim.iterdir()}
    merged = misfuse("merge", CORPORA / "v1", "--corpus", corpus)
    assert (merged.returncode, "is a link" in merged.stderr) == (2, True)
    for command in (["mark", "--all", "--note", "a note"], ["compact"], ["regroup"]):
        misfuse(*command, "--corpus", corpus)
    assert {path.name: path.read_bytes() for path in victim.iterdir()} == before
