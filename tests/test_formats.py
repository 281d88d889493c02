"""What earlier releases stored must still open. The samples hold the example stream and one pin."""

import gzip
import shutil
from pathlib import Path

import pytest

from builders import EXAMPLES, write
from relax_producer import Client, Ticket

STORED = Path(__file__).parent / "stored"


def check(relax):
    [kb] = relax("kb", "show", "services", "ledger", "audit").lines
    assert (kb["tasks"], kb["nodes"]["ledger"]["counts"], kb["nodes"]["audit"]["pin"]) == (
        3,
        {"payments": 3},
        "accounts",
    )
    # The digests still match, so the same tasks are neither refused nor counted again.
    assert [line["kb"]["tasks"] for line in relax("label", EXAMPLES / "services.jsonl").lines] == [2, 2, 2]
    assert relax("label", write({"kb": "services", "nodes": [{"id": "ranking"}]})).labels == {"ranking": "search"}
    relax("kb", "forget", "services", "monday")
    assert relax("kb", "show", "services", "ledger").lines[0]["nodes"]["ledger"]["counts"] == {"payments": 2}


@pytest.mark.parametrize("sample", sorted(STORED.glob("sqlite-*.db.gz")), ids=lambda path: path.name)
def test_a_sqlite_store(relax, sample):
    Path("relax.db").write_bytes(gzip.decompress(sample.read_bytes()))
    check(relax)


@pytest.mark.parametrize("sample", sorted(STORED.glob("export-*.zip")), ids=lambda path: path.name)
def test_an_export(relax, store, sample):
    relax("kb", "import", sample)
    check(relax)


@pytest.mark.server
@pytest.mark.parametrize("sample", sorted(STORED.glob("redis-*.rdb")), ids=lambda path: path.name)
def test_a_redis_store_with_a_done_and_a_queued_job(relax, own_redis, workers, sample):
    shutil.copy(sample, "dump.rdb")
    own_redis("--dir", Path.cwd())
    check(relax)
    workers()
    with Client() as client:
        assert client.result(Ticket("wednesday", "services")).labels["ledger"] == "payments"
        assert client.result(Ticket("queued"), timeout=120).labels["ledger"] == "payments"
