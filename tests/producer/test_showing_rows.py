"""What the terminal, the pages and the errors say of timed rows."""

import re
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from rich.console import Console

from builders import EXAMPLES
from relax_core.errors import InputError
from relax_core.run import run
from relax_producer import KnowledgeBase, read_tasks
from relax_producer.cli import screen, terminal
from relax_producer.common.stores import opened
from relax_producer.web.report import findings

FLAGS = ["--rows", "--link=card", "--link=terminal", "--time-column=Paid At", "--label-column=chargeback", "--delay=7d"]


@pytest.fixture(autouse=True)
def files():
    for name in ("payments.csv", "today.csv"):
        pl.read_csv(EXAMPLES / "shop" / name).rename({"time": "Paid At"}).tail(3000).write_csv(name)


@pytest.fixture
def kb(relax):
    relax("label", "payments.csv", *FLAGS, "--precision=0.5", "--kb=k")
    return KnowledgeBase("k")


def printed(shown):
    with (console := Console(width=200, color_system=None)).capture() as captured:
        console.print(shown)
    return captured.get()


def test_the_terminal_marks_the_flagged_rows(kb, monkeypatch):
    monkeypatch.setattr(terminal, "_ROWS", 100)
    [task] = read_tasks("today.csv", score=True, kb="k", store="relax.db")
    with opened(None) as store:
        text = printed(terminal.result(result := run(task, store)))
    marked = re.findall(r"^ *(\d+) .*\d +yes *$", text, re.MULTILINE)
    assert marked == result.frame().filter("flagged")["node"].to_list() != []
    assert "sweep" not in text


def test_reasons_say_which_label_they_are_about(kb):
    ordered = kb.score("today.csv").sort("p_yes")["node"]
    cleared, flagged = kb.node(ordered[0]), kb.node(ordered[-1])
    assert (cleared.label, cleared.reasons[0].text) == ("no", "What follows is for and against yes.")
    assert (flagged.label, flagged.reasons[0].stance) == ("yes", "for")
    assert [*flagged.columns] == ["Paid At", "card", "terminal", "amount"]


def test_the_report_has_the_order_of_the_queue(kb, relax, monkeypatch):
    monkeypatch.setattr(findings, "EXPLAINED", 3)
    ordered = kb.score("today.csv", learn=False).sort("p_yes", descending=True)["node"]
    relax("report", "today.csv", "--rows", "--kb=k")
    page = Path("report.html").read_text()
    assert re.findall(r'href="#node=(\d+)"', page) == ordered[:3].to_list()
    assert ("The likeliest to be <bdi>yes" in page, "Edges" in page) == (True, False)


def test_it_speaks_of_rows_and_not_of_graphs(kb, relax, serve, monkeypatch):
    http, left = serve(), kb.queue().left
    home, queue = (http.get(f"/kbs/k{page}").text for page in ("", "/queue"))
    assert (f"Review {left} rows" in home, "edges" in home) == (True, False)
    assert f"{left} rows with no known label" in queue
    assert ("Its entities" in queue, "Neighbours" in queue, "no label" in queue) == (True, False, False)
    assert "rows + labels" in printed(terminal.knowledge_base(kb.show()))

    monkeypatch.setattr(screen, "line", lambda _, text: print(text))
    assert "with any rows that link to it" in relax("kb", "erase", "k", "card:28").out
    before = pl.read_csv("payments.csv")["Paid At"][500][:10]
    assert "forgot the earlier rows of 1 of its tasks" in relax("kb", "forget", "k", "--before", before).out


def test_a_missing_flag_is_named(kb, relax):
    assert "--kb" in relax("score", "today.csv", status=2).err
    assert "pass --rows" in relax("label", "today.csv", "--kb=k", status=2).err
    assert "relax explain ID --kb k" in relax("explain", "today.csv", "7", "--rows", "--kb=k", status=2).err
    with pytest.raises(InputError, match="store="):
        list(read_tasks("today.csv", rows=True, score=True, kb="k"))
    for frame in (read(EXAMPLES / "shop/cards.csv") for read in (pl.read_csv, pd.read_csv)):
        with pytest.raises(InputError, match="needs a name"):
            kb.score("today.csv", tables=frame)
