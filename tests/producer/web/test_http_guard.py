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
