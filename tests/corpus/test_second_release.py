"""What the second release stored keeps working, in the cases that its fixture does not hold."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.helpers import CORPORA, json_lines, misfuse

CHANGE = {"file": "x/y.py", "line": 2, "text": "    return 2", "state": "never ran", "reason": ""}


def corpus_with_changes(tmp_path, changes):
    """Format 2 has no `hunk` in the changed lines of a campaign with --diff."""
    corpus = shutil.copytree(CORPORA / "v2", tmp_path / "old")
    for path in corpus.glob("tested/*"):
        table = pq.read_table(path)
        column = table.schema.field("changes")
        values = pa.array([changes] * len(table), column.type)
        pq.write_table(table.set_column(table.schema.get_field_index("changes"), column, values), path)
    return corpus


def test_a_campaign_with_a_patch_is_read_and_merged_whole(tmp_path):
    old = corpus_with_changes(tmp_path, [CHANGE, CHANGE | {"line": 3}])
    assert misfuse("merge", old, "--corpus", tmp_path / "new").returncode == 0
    for corpus in (old, tmp_path / "new"):
        [coverage] = json_lines(misfuse("coverage", "--corpus", corpus, "--json"))
        assert [(row["line"], row["hunk"]) for row in coverage["changes"]] == [(2, ""), (3, "")]


def test_a_null_in_place_of_the_changed_lines_is_still_damage(tmp_path):
    merged = misfuse("merge", corpus_with_changes(tmp_path, None), "--corpus", tmp_path / "new")
    assert merged.returncode == 2
    assert "its changes is missing" in merged.stderr
