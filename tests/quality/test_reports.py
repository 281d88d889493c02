"""The quality of stored knowledge bases: in Python, on a terminal, on the page and as metrics."""

import io
import json
import time
from contextlib import closing

import polars as pl
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console
from sklearn.metrics import average_precision_score

from browser import HOSTILE, fits_a_phone, follow
from builders import learn
from changing_shop import ROLES, between, changing_shop
from graphs import ALIKE, Planted
from relax_core.knowledge.rows import blocks
from relax_core.knowledge.table.records import forget_cached
from relax_core.opening import open_store
from relax_core.quality import assessing, monitor, periods
from relax_core.quality.metrics import FINDINGS, KnowledgeMetrics, take_lock
from relax_core.settings import Settings
from relax_core.stores.base import Swap
from relax_producer import InputError, KnowledgeBase, NotFound, label_tasks, read_tasks
from relax_producer.cli.quality import shown
from servers import until
from shops import day
from streams import Stream

PAYMENTS = changing_shop(0, days=46, payments_a_day=120, change=30, fraud=0.12)
TIME = pl.col("time")


def score(kb, start, end, changed=lambda rows: rows):
    rows, labels = between(PAYMENTS, day(start), day(end))
    return kb.score(changed(rows), nodes=labels)


def broken(rows):
    return rows.rename({"country": HOSTILE}).with_columns(pl.col("amount") * 100)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Exports from when the first model was new and from day 38, and the answers between."""
    folder = tmp_path_factory.mktemp("shop")
    rows, labels = between(PAYMENTS, day(0), day(20))
    label_tasks(read_tasks(rows, nodes=labels, kb="shop", precision=0.8, **ROLES), store=folder / "s.db")
    kb = KnowledgeBase("shop", folder / "s.db")
    kb.export(folder / "new.zip")
    answers = pl.concat(score(kb, start, start + 6) for start in (20, 26, 32))
    kb.export(folder / "shop.zip")
    return folder, answers.join(PAYMENTS, left_on="node", right_on="id")


@pytest.fixture
def shop(made):
    KnowledgeBase.import_(made[0] / "shop.zip")
    return KnowledgeBase("shop")


def test_each_period_has_the_figures_of_its_first_answers_and_the_fall_is_named(store, shop, made):
    found, answers = shop.quality(), made[1]
    assert [each.start.date() for each in found.periods] == [day(k).date() for k in range(20, 38)]  # None of training.
    assert [each.status for each in found.periods[-3:]] == ["waiting"] * 3
    for period in found.periods:
        own = answers.filter(TIME.dt.date() == period.start.date())
        assert (period.scored, period.flagged) == (len(own), own["flagged"].sum())
        if period.status == "complete":
            assert period.figure == pytest.approx(average_precision_score(own["fraud"], own["p_yes"]))
            assert period.recall == pytest.approx(own.filter("fraud")["flagged"].mean())
    ripe = answers.filter(TIME.max() - pl.duration(days=3) >= TIME)
    assert found.overall.judged == len(ripe) == sum(band.rows for band in found.calibration)
    assert (found.fall.since.date(), found.fall.until, found.drift) == (day(30).date(), None, [])
    assert found.fall.before > 0.85 > 0.3 > found.fall.during


def test_a_new_model_is_told_apart_and_ends_the_fall(shop):
    [first], second = shop.models(), shop.train()
    score(shop, 38, 46)
    found = shop.quality()
    assert [(each.name, each.figure > 0.85) for each in found.models] == [(second.name, True), (first.name, False)]
    assert (found.fall.until.date(), found.warnings()) == (day(38).date(), [])


def test_a_renamed_column_and_cents_are_named_on_a_terminal_and_in_json(shop, relax):
    score(shop, 38, 39, broken)
    found = json.loads(relax("kb", "quality", "shop", "--every", "week", "--periods", 2).out)
    assert [(each["column"], each["change"], each["since"][:10]) for each in found["drift"]] == [
        ("amount", "shifted", f"{day(38):%F}"),
        ("country", "missing", f"{day(38):%F}"),
    ]
    assert (len(found["periods"]), "renamed" in found["drift"][1]["sentence"]) == (2, True)
    Console(file=(text := io.StringIO()), width=200).print(shown(shop.quality()))
    assert all(each in text.getvalue() for each in ("waiting", "has fallen", "roughly 100 times more", "'country'"))
    assert "--every" in relax("kb", "quality", "shop", "--every", "soon", status=2).err
    with pytest.raises(InputError):
        shop.quality(periods=0)
    with pytest.raises(NotFound):
        KnowledgeBase("other").quality()


def test_a_label_that_came_before_its_score_does_not_count(shop):
    rows = between(PAYMENTS, day(38), day(39))[0]
    shop.score(rows.clear(), nodes=rows[:10].select("id", label=pl.lit("yes"), known_from=pl.lit(day(37))))
    score(shop, 38, 46)
    found = shop.quality()
    [period] = (each for each in found.periods if each.start.date() == day(38).date())
    assert (period.scored, period.judged) == (len(rows), len(rows) - 10)
    assert found.notes == ["10 of the rows had a label before they were scored, and are not judged."]


def test_a_look_reads_only_what_is_new_and_sees_an_erasure(shop, monkeypatch):
    scored, rows = shop.quality().overall.scored, between(PAYMENTS, day(38), day(39))[0]
    score(shop, 38, 39)
    seen, read = set(), blocks.read
    with monkeypatch.context() as patch:
        patch.setattr(blocks, "read", lambda snapshot, records: seen.update(records) or read(snapshot, records))
        again = shop.quality()
    assert (len(seen), again.overall.scored) == (1, scored + len(rows))
    periods._cached.clear()
    forget_cached()
    assert shop.quality() == again
    shop.erase(rows["id"][0])
    assert shop.quality().overall.scored == again.overall.scored - 1


def test_a_busy_period_is_sampled_and_its_volume_is_estimated(shop, monkeypatch):
    rows = between(PAYMENTS, day(38), day(39))[0]
    for some in rows.iter_slices(len(rows) // 12):
        shop.score(some)
    monkeypatch.setattr(periods, "MOST_RECORDS", 5)
    found = shop.quality()
    assert 0.3 < found.periods[-1].sampled < 0.5 and "on a sample" in found.notes[0]
    assert found.periods[-1].scored == pytest.approx(len(rows), rel=0.03)


def test_a_period_that_becomes_busy_between_two_looks_is_sampled(shop, monkeypatch):
    first, *others = between(PAYMENTS, day(38), day(39))[0].iter_slices(15)
    shop.score(first)
    assert shop.quality().periods[-1].sampled == 1
    for some in others:
        shop.score(some)
    monkeypatch.setattr(periods, "MOST_ROWS", 20)
    assert shop.quality(periods=1).periods[-1].sampled < 1


def scored_graph(store):
    """Nodes that are scored over six days, and labelled two days later. The last of them lack a column."""
    planted = Planted(ALIKE, nodes=900, share=0.2)
    stream, answers = Stream(planted, {"size": planted.numbers(1, 1)[:, 0]}, late=150), {}
    learn(store, stream.large(time=day(0)))
    for k in range(6):
        nodes = stream.late[25 * k : 25 * (k + 1)]
        task = stream.small(*nodes, time=day(k + 1.5), options={"score": True})
        task["nodes"] = [{"id": node} for node in nodes] if k > 3 else task["nodes"]
        answers[k] = [node for node in learn(store, task).nodes if int(node.id) in nodes]
        if k > 1:
            labelled = [{"id": node.id, "label": int(planted.truth[int(node.id)])} for node in answers[k - 2]]
            learn(store, {"id": f"labels{k}", "kb": "k", "nodes": labelled, "time": day(k + 1.5)})
    return [stream.accuracy(each) for each in answers.values()]


def test_scored_nodes_are_held_against_their_later_labels(store):
    accuracies, found = scored_graph(store), KnowledgeBase("k").quality()
    assert (found.measure, found.wait_seconds, found.overall.scored) == ("accuracy", 2 * 86_400, 150)
    assert [each.figure for each in found.periods] == pytest.approx([*accuracies[:4], None, None])
    assert [each.status for each in found.periods] == ["complete"] * 4 + ["waiting"] * 2
    assert [(each.column, each.change, each.since.date()) for each in found.drift] == [
        ("size", "missing", day(5).date())
    ]


@pytest.mark.parametrize("way", ["pinned later", "of the same time", "corrected later"])
def test_a_node_whose_label_was_known_is_not_judged(store, way):
    planted = Planted(ALIKE, nodes=300, share=0.5)
    learn(store, Stream(planted, late=1).large(time=day(0)))
    truth = {int(node): str(planted.truth[node]) for node in planted.known.nonzero()[0][:30]}
    task = {"kb": "k", "time": day(way != "of the same time"), "options": {"score": True}}
    learn(store, task | {"nodes": [{"id": node} for node in truth]})
    if way == "pinned later":
        KnowledgeBase("k").pin(truth)
    elif way == "corrected later":
        learn(store, task | {"time": day(2), "nodes": [{"id": node, "label": 0} for node in truth]})
    found = KnowledgeBase("k").quality()
    assert (found.overall.judged, found.overall.figure) == (0, None)


def test_the_entities_of_rows_with_no_time_are_not_counted_as_scores():
    rows = PAYMENTS[:400].select("id", "amount", user=pl.int_range(400) // 4, label=pl.col("amount") > 30)
    label_tasks(read_tasks(rows[:360], rows=True, link=["user"], kb="k"))
    answers = KnowledgeBase("k").score(rows[360:].drop("label"))
    assert KnowledgeBase("k").quality().overall.scored == len(answers) == 40


def test_nodes_that_a_server_scores_one_by_one_are_judged(serve):
    planted = Planted(ALIKE, nodes=600, share=0.2)
    stream, http, kb = Stream(planted, late=25), serve(), KnowledgeBase("k")
    label_tasks(read_tasks(stream.large()))
    results = [http.post("/api/kbs/k/score", json=stream.small(node)).json()["nodes"] for node in stream.late]
    given = {str(node): str(planted.truth[node]) for node in stream.late}
    right = sum(
        given.get(node["id"]) == node["label"]
        for k, nodes in zip(given, results, strict=True)
        for node in nodes
        if node["id"] == k
    )
    kb.pin(given)
    found = kb.quality(every="364d").overall
    assert (found.scored, found.judged, found.figure) == (25, 25, pytest.approx(right / 25))


def test_the_page_shows_the_fall_and_the_changed_columns(shop, made, serve, page):
    score(shop, 38, 39, broken)
    KnowledgeBase.import_(made[0] / "new.zip", "new")
    http = serve()
    assert http.get("/api/kbs/shop/quality").json() == json.loads((found := shop.quality()).model_dump_json())
    assert [http.get(f"/api/kbs/{path}").status_code for path in ("no/quality", "shop/quality?every=0")] == [404, 422]
    page.goto(f"{http.base_url}/kbs/shop")
    assert shop.models()[0].name in page.inner_text("main") and fits_a_phone(page)
    follow(page.get_by_role("link", name="How their scores turned out"))
    fall, amount, country = page.locator(".notice.warning:visible").all_inner_texts()
    assert (f"since {day(30):%F}" in fall, "'amount'" in amount, "<img src=x>" in country) == (True, True, True)
    shade, dots = page.locator("#figure .fallen").bounding_box(), page.locator("#figure .first .dot").all()
    assert len(dots) == sum(each.figure is not None for each in found.periods)
    boxes = [dot.bounding_box() for dot in dots]
    assert max(box["y"] for box in boxes if box["x"] < shade["x"]) + 100 < min(
        box["y"] for box in boxes if box["x"] > shade["x"]
    )
    page.get_by_text("Period by period").click()
    assert "waiting" in page.inner_text("#periods") and fits_a_phone(page)
    follow(page.get_by_role("link", name="Weeks"))
    assert page.locator("#periods tbody tr").count() == 4
    page.goto(f"{http.base_url}/kbs/new/quality")
    assert "No scores to judge yet" in page.inner_text("main") and fits_a_phone(page)


def scraped(http):
    families = text_string_to_metric_families(http.get("/api/metrics").raise_for_status().text)
    return {
        (each.name, *(v for _, v in sorted(each.labels.items()))): each.value for f in families for each in f.samples
    }


def test_the_metrics_have_drift_the_figure_and_the_age_of_the_model(shop, serve):
    score(shop, 38, 39, broken)
    http, before = serve(), set(psutil.Process().children())
    until(lambda: ("relax_kb_drifting_columns", "shop") in scraped(http))
    found, report = scraped(http), shop.quality()
    assert [key[1:] for key in found if key[0] == "relax_kb_drift"] == [
        ("shifted", "amount", "shop", ""),
        ("missing", "country", "shop", ""),
    ]
    assert found["relax_kb_figure", "shop", "average precision"] == report.latest().figure
    assert (found["relax_kb_figure_fallen", "shop"], found["relax_kb_journal_entries", "shop"]) == (1, 0)
    age = time.time() - shop.models()[0].fitted.timestamp()
    assert 0 < found["relax_kb_model_age_seconds", "shop"] <= age
    assert len(set(psutil.Process().children()) - before) == 1  # However often it is scraped.


def test_a_fault_in_one_knowledge_base_leaves_the_metrics_of_the_others(shop, made, tmp_path, monkeypatch, caplog):
    def quality(snapshot):
        return usual(snapshot) if snapshot.kb == "shop" else 1 / 0

    KnowledgeBase.import_(made[0] / "new.zip", "new")
    usual, findings = assessing.quality, {"new": [("drifting_columns", [], 3)]}
    monkeypatch.setattr(assessing, "quality", quality)
    found = monitor.looked(Settings.load(), findings)
    assert (found["new"], ("figure_fallen", [], 1) in found["shop"]) == (findings["new"], True)
    assert "ZeroDivisionError" in caplog.text

    (tmp_path / FINDINGS).write_text(json.dumps(found))
    with closing(open_store(Settings.load())) as store, closing(take_lock(tmp_path)):  # So no monitor is started.
        store.swap(Swap("new", store.head("new").version, "v", b"damaged", (), None, (), False))
        gauges = {each.name: each.samples for each in KnowledgeMetrics(Settings.load(), tmp_path).collect(store)}
    assert [(each.labels, each.value) for each in gauges["relax_kb_figure_fallen"]] == [({"kb": "shop"}, 1)]
