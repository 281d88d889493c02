"""Who may ask the server what."""

import pytest

from builders import task
from relax_producer import KnowledgeBase, label

PIN = {"method": "PUT", "url": "/api/kbs/k/pins/x", "json": {"label": "B"}}


@pytest.fixture(autouse=True)
def _knowledge(_own_folder_and_settings):
    label(task("a=A b=B", "a-x", kb="k"))


def is_pinned():
    return KnowledgeBase("k").seen("x").pin is not None


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example:8000"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_another_site_can_neither_read_nor_change(serve, headers):
    http = serve()
    answers = [http.get(path, headers=headers) for path in ("/", "/api/kbs/k/labels", "/api/events")]
    answers += [http.request(**PIN, headers=headers), http.post("/api/jobs", json=task("a=A b=B"), headers=headers)]
    assert ({answer.status_code for answer in answers}, is_pinned()) == ({403}, False)


def test_its_own_pages_and_links_from_elsewhere_pass(serve):
    http = serve()
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert (
        "frame-ancestors 'none'"
        in http.get("/kbs/k", headers=link).raise_for_status().headers["content-security-policy"]
    )
    assert http.request(**PIN, headers=link).status_code == 403
    assert http.request(**PIN, headers={"Host": "localhost:9", "Origin": "http://localhost:9"}).is_success


def test_a_token_is_needed_for_all_but_health_and_the_second_only_reads(serve):
    http = serve(token="sécret", read_token="look")
    for wrong in ({}, {"Authorization": "Bearer"}, {"Authorization": "Basic !"}, {"Authorization": "Bearer looks"}):
        for path in ("/", "/api/kbs", "/api/openapi.json", "/static/style.css", "/api/health/", "/api/health%2F"):
            assert http.get(path, headers=wrong).status_code == 401
    assert http.get("/api/health").json() == {"ok": True}
    reader = {"Authorization": "Bearer look", "Host": "relax.example"}
    assert "Confirm" not in http.get("/kbs/k/queue", headers=reader).raise_for_status().text
    assert (http.request(**PIN, headers=reader).status_code, is_pinned()) == (403, False)
    assert "Confirm" in http.get("/kbs/k/queue", auth=("anyone", "sécret")).text
    assert http.request(**PIN, auth=("", "sécret"), headers={"Origin": "https://other.example"}).status_code == 403
    assert (http.request(**PIN, auth=("", "sécret")).status_code, is_pinned()) == (200, True)


def test_openapi_says_which_requests_need_a_token(serve):
    schema = serve(token="secret").get("/api/openapi.json", auth=("", "secret")).json()
    schemes = schema["components"]["securitySchemes"]
    assert [schemes[name]["scheme"] for (name,) in schema["security"]] == ["bearer", "basic"]
    exceptions = {
        path: each["security"] for path, all in schema["paths"].items() for each in all.values() if "security" in each
    }
    assert exceptions == {"/api/health": []}
    assert {} in serve().get("/api/openapi.json").json()["security"]


def test_it_will_not_start_open_to_other_machines(relax, serve, monkeypatch):
    for host in ("0.0.0.0", "::", ""):
        assert "RELAX_TOKEN" in relax("serve", "--host", host, "--port", 0, status=2).err
    assert "another --port" in relax("serve", "--port", serve().base_url.port, status=1).err
    monkeypatch.setenv("RELAX_READ_TOKEN", "look")
    assert "Set RELAX_TOKEN too" in relax("serve", "--port", 0, status=2).err


def test_named_tokens_read_review_or_write_and_the_log_has_their_names(serve):
    http = serve(tokens="ana:review:a:1, bo:write:b\ncy:read:c", token="all", read_token="look")
    verdict = {"method": "POST", "url": "/api/kbs/k/verdicts", "json": {"id": "x", "label": "A"}}
    release = {"method": "DELETE", "url": "/api/kbs/k/held-model"}
    asked = [{"method": "GET", "url": "/api/kbs/k/verdicts"}, PIN, verdict, release]
    reads, writes = [200, 403, 403, 403], [200, 200, 200, 204]
    allowed = {"c": reads, "look": reads, "a:1": [200, 200, 200, 403], "b": writes, "all": writes, "ana": [401] * 4}
    assert {s: [http.request(**each, auth=("ana", s)).status_code for each in asked] for s in allowed} == allowed
    assert [each.by for each in KnowledgeBase("k").log()[::2]] == ["ana (shared token)", "bo", "ana"]
    for path in ("/api/jobs", "/api/kbs/k/train", "/api/kbs/k%2Fverdicts/train"):
        assert http.post(path, auth=("", "a:1")).status_code == 403
    assert serve(tokens="cy:read:c").get("/api/kbs").status_code == 401


def test_a_write_that_names_a_stale_verdict_gets_409(serve):
    http, url = serve(), PIN["url"]
    answers = [http.put(url, json={"label": label_, "replaces": 0}) for label_ in "BBA"]
    answers += [http.delete(url, params={"replaces": number}) for number in (0, 1, 1)]
    assert [answer.status_code for answer in answers] == [200, 200, 409, 409, 204, 204]
    assert [each["label"] for each in http.get("/api/kbs/k/verdicts?node=x").json()] == [None, "B"]
    assert [http.post(f"/api/kbs/k/queue/next?reviewer={name}").json()["node"] for name in "pqp"] == ["x", None, "x"]


@pytest.mark.parametrize("tokens", ["hush", "ana:admin:hush", "ana:read:", "a:read:hush,b:write:hush", ","])
def test_tokens_that_cannot_be_read_stop_the_server_and_are_not_shown(relax, monkeypatch, tokens):
    monkeypatch.setenv("RELAX_TOKENS", tokens)
    said = relax("serve", "--port", 0, status=2).err
    assert ("token" in said.lower(), "hush" in said) == (True, False)
