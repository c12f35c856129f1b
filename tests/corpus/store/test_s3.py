"""A corpus in a real S3 server on loopback."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow.dataset
import pyarrow.fs
import pytest

from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex
from fuzzer.errors import InputError
from tests.support.helpers import campaign_without_ray, json_lines, misfuse, wait_for
from tests.support.loopback import free_port


@pytest.fixture
def uri(monkeypatch, tmp_path):
    # With keys, a region and this switch, the AWS library asks no metadata service for anything.
    variables = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "EC2_METADATA_DISABLED": "true"}
    for name, value in {**variables, "DEFAULT_REGION": "us-east-1"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    port, log = free_port(), tmp_path / "server.log"
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            wait_for(lambda: "Running on" in log.read_text())
            query = f"?endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"
            pyarrow.fs.FileSystem.from_uri(f"s3://bucket{query}&allow_bucket_creation=true")[0].create_dir("bucket")
            yield f"s3://bucket/night{query}"
        finally:
            server.kill()


def test_two_campaigns_fill_one_corpus_which_is_compacted_replayed_and_copied(uri, tmp_path):
    def campaign(seed):
        return campaign_without_ray(uri, "canary:error", seed=seed, graphs=20, focus=("concat",))

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(campaign, (1, 2))
    [bucket] = BucketIndex(Corpus(uri)).buckets()
    assert set(bucket.findings) == first.findings | second.findings
    assert bucket.hits == first.verdicts["error"] + second.verdicts["error"]
    [compacted] = json_lines(misfuse("compact", "--corpus", uri, "--json"))
    assert compacted["files_after"] < compacted["files_before"]
    system, path = pyarrow.fs.FileSystem.from_uri(uri)
    assert pyarrow.dataset.dataset(f"{path}/findings", filesystem=system).count_rows() == 2 * len(bucket.findings)
    assert misfuse("replay", bucket.id, "-t", "canary:error", "--corpus", uri).returncode == 1
    assert misfuse("merge", uri, "--corpus", tmp_path / "copy").returncode == 0
    assert BucketIndex(Corpus(tmp_path / "copy")).buckets() == [bucket]
    with pytest.raises(InputError, match="cannot write to the corpus"):
        Corpus.for_writing(uri.replace("bucket", "missing"))
