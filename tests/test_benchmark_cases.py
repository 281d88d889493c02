"""benchmarks/interfaces has a case for every command, public call and route. Nothing is timed here."""

import importlib

import pytest

from builders import ROOT


@pytest.fixture
def missing_without(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks/interfaces")
    cases, covering = map(importlib.import_module, ("cases", "covering"))

    def missing(*words):
        kinds = cases.COMMANDS, cases.CALLS, cases.ROUTES
        return covering.without_a_case(*([c for c in kind if not any(w in c.text for w in words)] for kind in kinds))

    return missing


def test_nothing_lacks_a_case(missing_without):
    assert missing_without() == []


def test_what_lacks_a_case_is_named(missing_without):
    assert set(missing_without("erase", "write_report", "/links/", "GET /api/jobs/first?")) == {
        "relax kb erase",
        "KnowledgeBase.erase",
        "write_report",
        "GET /kbs/{kb}/links/{id:path}",
        "GET /api/kbs/{kb}/links/{id:path}",
        "GET /api/jobs/{id:path}",
    }
