"""The made-up inputs of the samples in tests/stored, and the program that writes a release's samples.

Once for each new format, run `python tests/migration/stored_samples.py FOLDER`, with tests/support and the released
code on the import path.
"""

import gzip
import os
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from builders import EXAMPLES, task
from logs import DAILY, made_log, until
from relax_producer import Client, KnowledgeBase, label_tasks, read_tasks

STORED_DAYS = 12
QUEUED = task("checkout=payments query=search", "checkout-ledger query-ranking", labels=None, id="queued")


def fraud_log(folder):
    """One more day than is stored. Only the amounts tell who is about to be confirmed."""
    return [pl.read_parquet(folder / f"{name}.parquet") for name in ("log", "cases")]


def days(log, cases, **keywords):
    return read_tasks(log, nodes=cases, **DAILY | {"kb": "log", "rank": "fraud"} | keywords)


def graph(number, column=None, known=True):
    """A graph that shares no node with another, and its true labels. Each column tells them; the edges do not."""
    rng, count = np.random.default_rng(number), 80
    ids, is_b = [f"g{number} n{k}" for k in range(count)], rng.random(count) < 0.5
    columns = {
        "age": rng.normal(30 + 30 * is_b, 5).round(),
        "plan": np.where(is_b, "business", "home"),
        "about": [
            " ".join(rng.choice(["invoice", "staff", "office"] if b else ["garden", "family", "pet"], 4)) for b in is_b
        ],
    }
    truth = np.where(is_b, "b", "a")
    nodes = pl.DataFrame({"id": ids, **({column: columns[column]} if column else columns)})
    edges = pl.DataFrame({"source": rng.choice(ids, 2 * count), "target": rng.choice(ids, 2 * count)})
    nodes = nodes.with_columns(label=truth) if known else nodes
    [made] = read_tasks(edges, nodes=nodes, kb="graphs", id=f"graph {number}", labels=["a", "b"])
    return made, dict(zip(ids, truth, strict=True))


def learn(store, log, cases):
    label_tasks(days(until(log, "time", STORED_DAYS), until(cases, "known_from", STORED_DAYS)), store=store)
    KnowledgeBase("log", store).pin({"7": "fraud"})
    label_tasks([graph(number)[0] for number in (1, 2)], store=store)
    KnowledgeBase("graphs", store).pin({"g1 n0": "b"})


def write(folder):
    from relax_core.ingest.attributes import from_json
    from relax_core.jobs.sqlite import SqliteLedger
    from relax_core.opening import open_file
    from relax_core.settings import Settings
    from relax_core.stores.base import FORMAT
    from servers import DURABLE, RedisServer, Worker

    os.environ["RELAX_KEEP_SECONDS"] = str(100 * 365 * 86_400)  # A sample's jobs must not expire.
    scratch, services = Path(tempfile.mkdtemp()), list(read_tasks(EXAMPLES / "services.jsonl"))
    settings = Settings.load(store=(file := str(scratch / "relax.db")))
    (taught := folder / f"taught-{FORMAT}").mkdir(exist_ok=True)
    log, cases = made_log(0, days=STORED_DAYS + 1, nodes=120, rows=120, caught=3)
    log.write_parquet(taught / "log.parquet")
    cases.write_parquet(taught / "cases.parquet")
    label_tasks(services, store=file)
    KnowledgeBase("services", file).pin({"audit": "accounts"})
    learn(file, log, cases)
    with closing(open_file(settings)) as store:
        SqliteLedger(store, settings).submit(from_json(QUEUED))
    KnowledgeBase("services", file).export(folder / f"export-{FORMAT}.zip")
    for name in ("log", "graphs"):
        KnowledgeBase(name, file).export(taught / f"{name}.zip")
    KnowledgeBase.backup(scratch / "copy.db", file)
    (folder / f"sqlite-{FORMAT}.db.gz").write_bytes(gzip.compress((scratch / "copy.db").read_bytes(), mtime=0))

    server = RedisServer(scratch, *DURABLE)
    worker = Worker(scratch / "worker.log", store=server.url)
    try:
        with Client(server.url) as client:
            for each in services:
                client.result(client.submit(each), timeout=300)
            worker.process.terminate()
            worker.process.wait()
            client.submit(QUEUED)
        KnowledgeBase("services", server.url).pin({"audit": "accounts"})
        learn(server.url, log, cases)
        server.client.save()
        shutil.copy(scratch / "dump.rdb", folder / f"redis-{FORMAT}.rdb")
    finally:
        worker.stop()
        server.stop()


if __name__ == "__main__":
    write(Path(sys.argv[1]))
