"""What earlier releases stored must still open, and still teach. stored_samples.py says what the samples hold."""

import gzip
import shutil
from pathlib import Path

import polars as pl
import pytest

from builders import EXAMPLES, replayed, write
from logs import day
from relax_core.settings import Settings
from relax_producer import Client, KnowledgeBase, Ticket, label, label_tasks
from relax_producer.api.local_client import LocalClient
from stored_samples import STORED_DAYS, days, fraud_log, graph

STORED = Path(__file__).parent.parent / "stored"


def check(relax):
    [kb] = relax("kb", "show", "services", "ledger", "audit").lines
    assert (kb["tasks"], kb["nodes"]["ledger"]["counts"], kb["nodes"]["audit"]["pin"]) == (
        3,
        {"payments": 3},
        "accounts",
    )
    assert replayed(KnowledgeBase("services"))["audit"] == "accounts"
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


TAUGHT = STORED / "taught-2"


def test_a_job_that_was_queued_in_a_sqlite_store_is_run():
    Path("relax.db").write_bytes(gzip.decompress((STORED / "sqlite-2.db.gz").read_bytes()))
    with LocalClient(Settings.load()) as client:
        assert client.result(Ticket("queued"), timeout=120).labels["ledger"] == "payments"


@pytest.fixture(params=["sqlite", pytest.param("redis", marks=pytest.mark.server), "export"])
def taught(request, own_redis):
    if request.param == "sqlite":
        Path("relax.db").write_bytes(gzip.decompress((STORED / "sqlite-2.db.gz").read_bytes()))
    elif request.param == "redis":
        shutil.copy(STORED / "redis-2.rdb", "dump.rdb")
        own_redis("--dir", Path.cwd())
    else:
        for name in ("log", "graphs"):
            KnowledgeBase.import_(TAUGHT / f"{name}.zip")


def test_stored_graphs_teach_one_that_has_no_known_label(taught):
    assert KnowledgeBase("graphs").get("g1 n0")[0].pin == "b"
    # Each type of column by itself, so that losing one is not hidden by the others.
    for column in ("age", "plan", "about"):
        task, truth = graph(3, column, known=False)
        labels = label(task.changed(learn=False)).labels
        assert sum(labels[node] == truth[node] for node in truth) >= 0.9 * len(truth), column


def test_stored_graphs_answer_from_their_examples_until_a_model_is_trained_on_the_latest(taught):
    kb = KnowledgeBase("graphs")
    late = {"kb": "graphs", "learn": False, "nodes": [{"id": "late", "age": 62, "plan": "business", "about": "office"}]}
    assert (kb.models(), label(late).model, label(late).labels) == ([], None, {"late": "b"})
    model = kb.train()
    assert (model.task, model.status) == ("graph 2", "current")
    assert (label(late).model, label(late).labels) == (model.name, {"late": "b"})
    assert kb.check().ok


def test_a_stored_log_keeps_its_days_and_teaches_the_next(taught):
    log, cases = fraud_log(TAUGHT)
    *stored, _ = days(log, cases)
    assert KnowledgeBase("log").get("7")[0].pin == "fraud"
    before = KnowledgeBase("log").show().latest
    label_tasks(stored)
    assert KnowledgeBase("log").show().latest == before

    # Under new names and with no case to start from, only what past days taught can find them.
    rows = log.filter(pl.col("time") >= day(STORED_DAYS)).with_columns(pl.col("source", "target") + 1000)
    large = set(rows.filter(pl.col("amount") > 150)["source"].cast(str))
    [today] = days(rows, [], labels=["fraud", "not fraud"])
    ranked = label_tasks(today)["node"]
    assert len(large) == 3 and len(ranked) > 90 and large <= set(ranked[:6])


COLUMNS = STORED / "columns-1"
AGAIN = {
    "no id": ("log.csv", [], ["4240798379db9180ea86"]),
    "an id": ("log.csv", ["--id", "named"], ["named"]),
    "days": ("log.parquet", ["--task-column", "day"], [f"2027-05-{day} 00:00:00.000000" for day in (30, 31)]),
}


@pytest.mark.parametrize("case", AGAIN)
@pytest.mark.parametrize("more", [[], ["--replace"]], ids=["again", "replaced"])
def test_a_file_that_format_1_stored_without_its_columns_counts_once(relax, store, case, more):
    name, flags, ids = AGAIN[case]
    relax("kb", "import", COLUMNS / "export.zip")
    for _ in range(2):
        ran = relax("label", COLUMNS / name, "--nodes", COLUMNS / "nodes.csv", "--kb", "k", *flags, *more)
        assert [(line["id"], line["kb"]["tasks"]) for line in ran.lines] == [(each, 3) for each in ids]
        more = []
    assert relax("kb", "list").lines[0]["tasks"] == 4


def test_and_through_the_queue(relax, client, workers):
    relax("kb", "import", COLUMNS / "export.zip")
    workers()
    for name, flags, ids in AGAIN.values():
        ran = relax("submit", COLUMNS / name, "--nodes", COLUMNS / "nodes.csv", "--kb", "k", "--wait", *flags)
        assert [line["id"] for line in ran.lines] == ids
    assert relax("kb", "list").lines[0]["tasks"] == 4


def test_columns_are_content_from_now_on(relax):
    command = ("label", COLUMNS / "log.csv", "--nodes", COLUMNS / "nodes.csv", "--kb", "k")
    bare = [word for name in ("day", "amount", "age", "city") for word in ("--ignore", name)]
    assert relax(*command, *bare).lines[0]["id"] == AGAIN["no id"][2][0]
    assert relax(*command).lines[0]["kb"]["tasks"] == 1
    relax(*command, *bare, "--id", "t")
    assert "--replace" in relax(*command, "--id", "t", status=2).err
