"""Runs every command of the README, the first run and the guides, and checks what each page says of the results."""

import json
import os
import re
import shlex
import shutil
import sqlite3
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
from manual import NOT_RUN, Reader, answer, commands, missing, steps

from builders import EXAMPLES, ROOT
from relax_producer import KnowledgeBase

PAGES = ["README.md", "examples/README.md", "docs/first-run.md"]
PAGES += sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/guides/*.md"))
HAS_PARSER = (os.environ.get("SPACY_MODEL") or find_spec("en_core_web_sm")) and find_spec("wordfreq")
MARKS = {
    "docs/guides/operating.md": pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server"),
    "docs/guides/opinions.md": pytest.mark.skipif(not HAS_PARSER, reason="needs the opinions extra and its model"),
}


def text(page):
    return (ROOT / page).read_text("utf-8")


def chance(output):
    return answer(output)["nodes"][0]["probabilities"]["yes"]


def figures(table):
    """The first percentage in each row, by the row's name."""
    return {name: float(figure) for name, figure in re.findall(r"^ (\w+(?: \w+)*) {2,}([\d.]+)%", table, re.MULTILINE)}


def readme(reader):
    assert re.findall(r"^ (2000\d) +(\w+)", reader.said("relax score"), re.MULTILINE) == [
        ("20001", "no"),
        ("20002", "yes"),
    ]


def examples(reader):
    assert len(re.findall(r"^ \w+ +\? ", reader.said("--kb empty"), re.MULTILINE)) == 7


def first_run(reader):
    assert chance(reader.said("curl")) > 0.5
    [address] = re.findall(r"<http://127.0.0.1:8000(.*?)>", text("docs/first-run.md"))
    assert "card 28" in httpx.get(reader.url + address, trust_env=False, timeout=300).text


def rows(reader):
    found = figures(reader.said("relax evaluate").partition("Thresholds")[0])
    assert 2 * found["chance"] < found["own columns alone"] < found["auto"] / 1.5
    trained, first = KnowledgeBase("shop").models()
    scores = pl.read_csv("scores.csv")
    assert len(scores) == len(pl.read_csv(EXAMPLES / "shop/today.csv"))
    assert scores["flagged"].to_list() == (scores["p_yes"] >= first.threshold.probability).to_list()
    assert (0 < scores["flagged"].sum() < 15, 16312 in scores.filter("flagged")["node"]) == (True, True)
    assert "times the usual for card 28" in reader.said("--reasons")
    assert (trained.threshold.asked, trained.threshold != first.threshold) == (0.8, True)
    assert not KnowledgeBase("shop").get("16312")[0].seen
    assert "'16312'" in reader.said("read_tasks")


def graph(reader):
    teams = KnowledgeBase("teams")
    assert {node.label for node in teams.get("printer", "tracker", "courier")} == {"shipping"}
    new, first = teams.models()
    assert answer(reader.said("curl"))["model"] == first.name
    assert (new.status, new.nodes, new.known) == ("current", 360 + 3, 72 + 1)
    assert json.loads(new.model_dump_json()).keys() <= set(re.findall(r"`(\w+)`", text("docs/reference/models.md")))


def log(reader):
    found = figures(reader.said("relax evaluate"))
    assert max(found, key=found.get) == "auto"
    queues = pl.read_csv("queues.csv")
    assert (queues["task"].n_unique(), queues["task"].value_counts()["count"].max()) == (60, 20)
    assert KnowledgeBase("fraud").get("1224")[0].pin == "fraud"


def serving(reader):
    first, large, after = (chance(reader.said(time)) for time in ("T12:00Z", "T12:01Z", "T19:00Z"))
    assert first < min(large, after)
    assert [row.known for row in KnowledgeBase("live").get("9", "12") if row.seen] == ["yes", None]


def reviewing(reader):
    assert [(each.by, each.label) for each in KnowledgeBase("owners").log()] == [("ana", "search")]
    assert answer(reader.said("label-again"))["state"] == "done"
    assert "shipping" in Path("report.html").read_text("utf-8")


def operating(reader):
    assert httpx.get(f"{reader.url}/api/kbs", trust_env=False, timeout=300).status_code == 401
    assert 'relax_score_requests_total{kb="shop",status="200"} 1.0' in reader.said("/api/metrics")
    assert "'amount' has shifted" in reader.said("kb quality")
    assert KnowledgeBase("shop", "copy.db").get("9")[0].seen
    assert not Path("relax.db").exists()


def sql(reader):
    [job] = [step for step in steps(text("docs/guides/sql.md")) if "SAVE" in step.code]
    with closing(sqlite3.connect("shop.db", isolation_level=None)) as db:
        saved = db.execute("SELECT * FROM scores ORDER BY id").fetchall()
        assert [row[0] for row in saved] == pl.read_csv(EXAMPLES / "shop/today.csv")["id"].to_list()
        assert 0 < sum(row[2] for row in saved) < 15
        db.execute("DELETE FROM scores")  # As if the job had failed before its commit.
        reader.run(job)
        assert db.execute("SELECT * FROM scores ORDER BY id").fetchall() == saved
        db.execute("INSERT INTO outcomes VALUES (16312, 'yes', '2026-05-31 23:00:00')")  # With no new payment.
        reader.run(job)
        assert KnowledgeBase("sales").get("16312")[0].known == "yes"


def opinions(_):
    assert set(pl.read_csv("opinions.csv").filter(target="thing").select("label", "correction").rows()) == {
        ("nil", "nil")
    }


CHECKS = {"README.md": readme, "examples/README.md": examples, "docs/first-run.md": first_run} | {
    f"docs/guides/{check.__name__}.md": check
    for check in (rows, graph, log, serving, reviewing, operating, sql, opinions)
}


@pytest.mark.parametrize("page", [pytest.param(page, marks=MARKS.get(page, ())) for page in PAGES])
def test_a_reader_can_follow(page):
    with Reader() as reader:
        try:
            reader.follow(text(page))
        except AssertionError as error:
            if "cannot get the sentiment model" in str(error):
                pytest.skip("the sentiment model cannot be downloaded")
            raise
        CHECKS[page](reader)


def test_every_command_that_is_not_run_is_still_in_the_manual():
    assert NOT_RUN.keys() <= {line for page in PAGES for step in steps(text(page)) for line in commands(step)}


@pytest.mark.parametrize(
    "page",
    [
        "```sh\nfalse\ntrue\n```",
        "```sh\nfalse | cat\n```",
        "```python\nraise SystemExit(1)\n```",
        "```bash\ntrue\n```",
        "```\ntrue\n```",
        "```sh\necho id,label\n```\n```text\nid,score\n```",
        "```sh\ncurl http://127.0.0.1:8000\n```",
    ],
)
def test_a_page_that_is_wrong_fails(page):
    with Reader() as reader, pytest.raises(AssertionError):
        reader.follow(page)


def test_shown_output_is_held_to_its_shape_and_not_to_its_digits():
    table = "12 rows, model 3f9a\n node   label\n ─────────\n a      0.5\n"
    assert not missing(("text", table), "7 rows, model b2c4\n node  label\n ───\n b  0.25\n")
    assert missing(("text", table), table.replace("label", "score")) == {"node label"}
    assert missing(("json", '{"nodes": [{"id": 1, "p": 2}]}'), '{"nodes": [{"id": 3}], "p": 2}') == {"/nodes/p"}


def test_the_first_run_quotes_the_refusals_as_they_are(relax, serve):
    payments = pl.read_csv(EXAMPLES / "shop/payments.csv").head(2500)
    flags = "--rows --link card --time-column time --label-column chargeback --delay 7d --kb first"
    said = []

    def label(table=payments, without="", kb="first", status=2):
        table.write_csv("table.csv")
        words = shlex.split(flags.replace(without, "").replace("first", kb))
        said.append(relax("label", "table.csv", *words, status=status).err)

    label(without=flags)
    for flag in ("--link card", "--label-column chargeback", "--delay 7d"):
        label(without=flag)
    label(payments.rename({"id": "order"}))
    label(payments.with_columns(pl.col("chargeback").replace("no", None)))
    label(payments.with_columns(pl.col("chargeback").replace("yes", "NA")))
    label(payments.with_columns(time=pl.lit("01/02/2026")))
    label(payments.head(40), kb="few", status=0)
    label(
        payments.with_columns(chargeback=np.random.default_rng(0).integers(2, size=len(payments))), kb="noise", status=0
    )
    label(status=0)
    label(payments.with_columns(pl.col("amount") + 1))

    http, row = serve(), {"id": 1, "time": "2026-05-31 09:00", "card": 28, "amount": 5}
    said += [http.post(f"/api/kbs/{kb}/score", json={"rows": [row]}).text for kb in ("other", "few", "noise")]
    for body in (row, {"rows": [{"id": 1, "card": 28}]}, {"rows": [row | {"time": "2199-01-01 09:00"}]}):
        said.append(http.post("/api/kbs/first/score", json=body).text)

    section = text("docs/first-run.md").partition("## If something is refused")[2]
    quoted = re.findall(r"`(.*?)`", "".join(re.findall(r"^\| (`.*?`) \|", section, re.MULTILINE)))
    assert len(quoted) > 15
    assert [words for words in quoted if words not in "".join(said)] == []
