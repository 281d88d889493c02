"""The HTTP API, on both stores."""

import gzip
import io
import json
import subprocess
import threading
from pathlib import Path
from urllib.parse import quote

import networkx as nx
import polars as pl
import pytest

from builders import EXAMPLES, overlapping, task
from relax_producer.common.keywords import FileKeywords
from relax_producer.files.output.writing import write_table
from relax_producer.web.api import submitting
from relax_producer.web.api.options import JobOptions
from servers import until

SMALL = task("a=A b=B", "a-x b-y x-z")
ODD_NAMES = ["a/result", "..", ".", "-", "%2F", "a b?c#d&e+f", "é/\\", "x" * 999]


def lines(*tasks):
    return "".join((each if isinstance(each, str) else json.dumps(each)) + "\n" for each in tasks)


def solved(http, data, **query):
    answer = http.post("/api/jobs", json=data, params={"wait": 100, **query})
    assert answer.status_code == 200, answer.text
    return {node["id"]: node["label"] for node in answer.json()["accepted"][0]["result"]["nodes"]}


def events(http, headers=None, **query):
    text = http.get("/api/events", params={"timeout": 0, **query}, headers=headers).text
    return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: ")]


def test_a_stream_gives_the_results_of_the_command_and_names_its_bad_lines(store, serve, relax):
    http, good = serve(), (EXAMPLES / "services.jsonl").read_text().splitlines()
    body = lines(good[0], "oops", good[1], {"edges": [{"source": "a"}]}, good[2])
    receipt = http.post("/api/jobs?ordered=true&wait=100", content=body).json()
    expected = relax("label", EXAMPLES / "services.jsonl", "--store", "other.db").lines
    assert [job["result"] for job in receipt["accepted"]] == expected
    assert [refused["line"] for refused in receipt["refused"]] == [2, 4]
    assert http.post("/api/jobs", content=body).status_code == 202
    assert (len(events(http, after=0)), http.get("/api/kbs/services").json()["tasks"]) == (3, 3)


def test_each_line_is_taken_as_it_arrives(store, serve):
    http = serve()

    def slowly():
        yield lines(overlapping(0)).encode()
        until(lambda: http.get("/api/jobs/t0/result").is_success)
        yield lines(overlapping(1)).encode()

    assert len(http.post("/api/jobs", content=slowly()).json()["accepted"]) == 2


def test_a_full_backlog_holds_a_stream_back_and_turns_one_task_away(on_redis, serve):
    http, receipts = serve(working=False, backlog=2), []
    body = lines(*map(overlapping, range(3)))
    sender = threading.Thread(target=lambda: receipts.append(http.post("/api/jobs", content=body).json()))
    sender.start()
    until(lambda: http.get("/api/jobs/t1").is_success)
    refused = http.post("/api/jobs", json=overlapping(9))
    assert (refused.status_code, refused.headers["retry-after"], refused.json()["accepted"]) == (429, "1", [])
    assert (http.get("/api/jobs/t2").status_code, receipts) == (404, [])
    assert http.post("/api/jobs/t0/cancel").json()["state"] == "cancelled"
    sender.join()
    assert [job["id"] for job in receipts[0]["accepted"]] == ["t0", "t1", "t2"]


def test_tables_are_read_as_the_command_reads_them(store, serve, relax):
    http, edges = serve(), gzip.compress((EXAMPLES / "calls.csv").read_bytes())
    files = {"edges": ("../../calls.CSV.gz", edges), "nodes": ("o.csv", (EXAMPLES / "owners.csv").read_bytes())}
    receipt = http.post("/api/jobs?wait=100", files=files, data={"method": "classic"}).json()
    flags = "--nodes", EXAMPLES / "owners.csv", "--method", "classic"
    assert [receipt["accepted"][0]["result"]] == relax("label", EXAMPLES / "calls.csv", *flags).lines
    assert "../../calls.CSV.gz: read 12 nodes" in receipt["notes"][0]
    refused = http.post("/api/jobs", files={"edges": ("mine.csv", 'source,target,weight\na,b,"1,500"\n')})
    assert (refused.status_code, refused.json()["detail"][:8]) == (422, "mine.csv")
    assert "decimal=" in refused.json()["detail"]


@pytest.mark.parametrize("name", ["e.csv", "e.parquet", "e.xlsx", "e.graphml", "e.json", "e.json.gz", "e"])
def test_an_upload_of_any_format_is_read(serve, name):
    edges, file = pl.DataFrame({"source": ["a", "b"], "target": ["x", "y"]}), io.BytesIO()
    if name == "e.graphml":
        nx.write_graphml(nx.Graph(edges.rows()), file)
    elif name in ("e.csv", "e.parquet", "e.xlsx"):
        write_table(edges, name[1:], file)
    else:
        file.write((gzip.compress if name.endswith(".gz") else bytes)(json.dumps({"edges": edges.to_dicts()}).encode()))
    files = {"edges": (name, file.getvalue()), "nodes": ("n.csv", "id,label\na,A\nb,B\n")}
    [job] = serve().post("/api/jobs?wait=100", files=files).raise_for_status().json()["accepted"]
    assert {node["id"]: node["label"] for node in job["result"]["nodes"]} == {"a": "A", "b": "B", "x": "A", "y": "B"}


def test_every_keyword_for_files_is_a_parameter():
    assert set(FileKeywords.__annotations__) - set(JobOptions.model_fields) == {
        "meta",
        "options",
        "relations",
        "schema",
    }


def test_a_result_is_the_same_in_every_format_and_text_stays_text(store, serve):
    http = serve()
    expected = solved(http, task("a=A b=B", "a-x", id="t", kb="k") | {"edges": [{"source": "a", "target": "=1+1"}]})
    for path in ("/api/jobs/t/result", "/api/kbs/k/latest", "/api/kbs/k/labels"):
        table = pl.read_parquet(io.BytesIO(http.get(path, params={"format": "parquet"}).content))
        assert dict(table.select("node", "label").rows()) == expected == {"a": "A", "b": "B", "=1+1": "A"}
        assert "'=1+1,A," in http.get(path, headers={"Accept": "text/csv"}).text
    assert {row["node"]: row["label"] for row in http.get("/api/kbs/k/labels").json()} == expected


def test_accept_is_weighed_by_its_qualities(serve):
    http = serve()
    solved(http, SMALL | {"id": "t"})
    expected = {
        "application/json;q=0.1, text/csv": "text/csv",
        "text/csv;q=0": "application/json",
        "application/json; q=0, */*": "text/csv",
        "Text/*, text/csv;charset=utf-8;q=0.5": "text/tab-separated-values",
        "*/*, application/vnd.apache.parquet": "application/vnd.apache.parquet",
        "text/html,application/xml;q=0.9,*/*;q=0.8": "application/json",
        "text/plain": "application/json",
    }
    answers = {accept: http.get("/api/jobs/t/result", headers={"Accept": accept}) for accept in expected}
    assert {accept: answer.headers["content-type"].partition(";")[0] for accept, answer in answers.items()} == expected
    assert http.get("/api/jobs/t/result", headers={"Accept": "*/*;q=0"}).status_code == 406


@pytest.mark.parametrize(("kb", "file"), [('Café "a/b"', "Cafe-a-b-labels.csv"), ("店", "labels.csv")])
def test_curl_saves_a_download_under_its_name(serve, kb, file):
    http = serve()
    solved(http, SMALL | {"kb": kb})
    url = f"{http.base_url}/api/kbs/{quote(kb, safe='')}/labels?format=csv"
    subprocess.run(["curl", "-sSfOJ", "--noproxy", "*", url], check=True)
    assert len(pl.read_csv(file)) == 5
    assert f"filename*=UTF-8''{quote(kb[:4])}" in http.get(url).headers["content-disposition"]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_ids_and_names_may_hold_any_character(store, serve, name):
    http = serve()
    solved(http, SMALL | {"id": name, "kb": name, "edges": [{"source": "a", "target": name}]})
    ways = [("-", {"kb": name, "id": name})] + [(quote(name, safe=""), {})] * (name not in (".", ".."))
    for part, query in ways:
        assert http.get(f"/api/jobs/{part}", params=query).json()["id"] == name
        assert http.get(f"/api/jobs/{part}/result", params=query).json()["id"] == name
        assert http.put(f"/api/kbs/{part}/pins/{part}", params=query, json={"label": "B"}).json()["id"] == name
        assert http.get(f"/api/kbs/{part}/nodes/{part}", params=query).json()["pin"] == "B"
        assert http.delete(f"/api/kbs/{part}/pins/{part}", params=query).status_code == 204


def test_events_resume_after_the_last_that_was_seen(store, serve):
    http = serve()
    start = http.get("/api/events?timeout=0").text.split()[1]
    for number in range(3):
        solved(http, overlapping(number, kb="k" if number else "other", meta={"n": number}))
    first, *rest = events(http, after=start)
    assert (first["id"], first["meta"], first["state"], events(http)) == ("t0", {"n": 0}, "done", [])
    assert events(http, {"Last-Event-ID": first["event"]}, after=0) == rest == events(http, after=0, kb="k")
    with http.stream("GET", "/api/events") as live:
        solved(http, overlapping(3))
        assert '"id":"t3"' in next(line for line in live.iter_lines() if line.startswith("data"))


def test_a_failed_job_says_why_and_can_be_retried_or_dismissed(store, serve):
    http, lonely = serve(), task("a=A", "a-x", labels=None, kb="k")
    for name in ("one", "two"):
        answer = http.post("/api/jobs?wait=100", json=lonely | {"id": name})
        assert (answer.status_code, answer.json()["accepted"][0]["state"]) == (422, "failed")
    assert "rank=A" in http.get("/api/jobs").json()["latest_failures"][0]["error"]
    assert http.post("/api/jobs/two/cancel").json()["state"] == "cancelled"
    solved(http, SMALL | {"kb": "k"})
    assert [job["id"] for job in http.post("/api/retry-failed").json()] == ["one"]
    assert http.get("/api/jobs/one?wait=100").json()["state"] == "done"
    assert http.get("/api/jobs/two/result").status_code == 409
    assert http.post("/api/jobs/two/retry").is_success
    assert http.get("/api/jobs/two/result?wait=100").is_success
    assert [http.post(f"/api/jobs/two/{action}").status_code for action in ("retry", "cancel")] == [409, 409]
    assert http.get("/api/jobs").json()["failed"] == 0


def test_a_verdict_leaves_the_queue_and_labelling_again_spreads_it(store, serve):
    http = serve()
    assert solved(http, SMALL | {"kb": "k"})["z"] == "A"
    assert http.put("/api/kbs/k/pins/x", json={"label": "B"}).json()["pin_time"]
    queue = http.get("/api/kbs/k/queue").json()
    assert ({node["id"] for node in queue["nodes"]}, queue["new_verdicts"]) == ({"y", "z"}, 1)
    assert http.post("/api/kbs/k/label-again?wait=100").json()["state"] == "done"
    assert http.get("/api/kbs/k/nodes/z?reasons=false").json()["label"] == "B"
    assert (http.get("/api/kbs/k/queue").json()["stale"], http.get("/api/kbs/k").json()["tasks"]) == (False, 1)


@pytest.mark.parametrize(
    ("method", "path", "sent", "status", "words"),
    [
        ("POST", "/jobs", {"content": ""}, 422, "no task"),
        ("POST", "/jobs", {"json": []}, 422, "no task"),
        ("POST", "/jobs", {"json": SMALL | {"time": "0001-01-01T00:00+12:00"}}, 422, "years 1 to 9999"),
        ("PUT", "/kbs/nothing/pins/x", {"data": {"label": "A"}}, 422, "application/json"),
        ("POST", "/jobs", {"content": b'{"id": "\xff"}'}, 422, "not UTF-8"),
        ("POST", "/jobs", {"content": '{"id": "\\ud800", "\\ud800": 1}'}, 422, "line 1"),
        ("POST", "/jobs", {"content": "a,b", "headers": {"Content-Type": "text/csv"}}, 415, "-F edges"),
        ("POST", "/jobs", {"json": str(EXAMPLES / "services.jsonl")}, 422, "must be an object"),
        ("POST", "/jobs", {"files": {"edges": (None, str(EXAMPLES / "calls.csv"))}}, 422, "must be a file"),
        ("POST", "/jobs?nodes=/etc/passwd", {"json": SMALL}, 422, "unknown option 'nodes'"),
        ("POST", "/jobs?encoding=zlib", {"json": SMALL}, 422, "not a known encoding"),
        ("POST", "/jobs?top=many", {"json": SMALL}, 422, "top:"),
        ("POST", "/jobs?kb=a&kb=b", {"json": SMALL}, 422, "twice"),
        ("GET", "/jobs/nobody", {}, 404, "no job"),
        ("GET", "/jobs/%FF", {}, 400, "UTF-8"),
        ("GET", "/events?after=soon", {}, 422, "not an event id"),
        ("GET", "/kbs/nothing/queue", {}, 404, "no knowledge base"),
        ("POST", "/kbs/nothing/label-again", {}, 404, "no knowledge base"),
        ("PUT", "/kbs/nothing/pins/x", {"json": {"label": "A"}}, 404, "no knowledge base"),
        ("PUT", "/kbs/nothing/pins/x", {"json": {"lable": "A"}}, 422, "label"),
    ],
)
def test_bad_input_gets_its_cause_and_stores_nothing(serve, method, path, sent, status, words):
    answer = serve().request(method, f"/api{path}", **sent)
    assert (answer.status_code, words in answer.json()["detail"]) == (status, True), answer.text
    assert not Path("relax.db").exists()


def test_what_is_past_a_limit_gets_413_and_the_receipt_has_what_came_before(serve, monkeypatch):
    http, long = serve(max_body=5000), SMALL | {"meta": {"text": "é" * 2500}}
    ends = lines(SMALL | {"id": "before"}, json.dumps(long, ensure_ascii=False), SMALL | {"id": "after"})
    answer = http.post("/api/jobs", content=ends)
    assert (answer.status_code, answer.json()["accepted"]) == (413, [{"id": "before", "kb": None}])
    assert "line 2: over the limit of 5,000 bytes" in answer.json()["detail"]
    # With no length given, so that it has to count.
    form = b'--b\r\nContent-Disposition: form-data; name="edges"; filename="e.csv"\r\n\r\n' + b"a,b\n" * 2000
    for kind, body in (
        ("application/json", json.dumps(long, indent=1).encode()),
        ("multipart/form-data; boundary=b", form),
    ):
        for content in (body, iter([body])):
            assert http.post("/api/jobs", content=content, headers={"Content-Type": kind}).status_code == 413
    assert http.put("/api/kbs/k/pins/x", json={"label": "A" * 70_000}).status_code == 413
    assert http.post("/api/jobs", content=lines(*[SMALL] * 100)).status_code == 202
    monkeypatch.setattr(submitting, "MOST_TASKS", 2)
    answer = http.post("/api/jobs", content=lines(*[SMALL] * 3))
    assert (answer.status_code, len(answer.json()["accepted"])) == (413, 2)
