"""Runs every command of docs/guides/rows.md."""

import re
import shlex
import shutil
from string import Template

import polars as pl
import pytest

from builders import EXAMPLES, ROOT
from relax_core.evaluation import row_backtest

GUIDE = (ROOT / "docs/guides/rows.md").read_text()


@pytest.fixture(autouse=True)
def in_the_shop(monkeypatch):
    monkeypatch.setattr(row_backtest, "_CUTS", (2 / 3,))
    shutil.copytree(EXAMPLES / "shop", ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("relax.db*"))


def test_the_commands(relax):
    folder, assigned, *commands = "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)).splitlines()
    assert folder == "cd examples/shop"
    variables = dict([shlex.split(assigned)[0].split("=", 1)])
    words = [shlex.split(Template(command).substitute(variables)) for command in commands]
    assert {first for first, *_ in words} == {"relax"}
    plain, with_cards, _, listed, _, explained, pinned, trained, exported, erased = (
        relax(*rest).lines for _, *rest in words
    )

    chance, alone, auto = (score["average_precision"] for score in plain)
    assert 2 * chance < alone < auto / 1.5
    assert with_cards[-1]["threshold"]["precision"] >= 0.8
    threshold, scores = listed[0]["threshold"], pl.read_csv("scores.csv")
    assert len(scores) == len(pl.read_csv("today.csv"))
    assert scores["flagged"].to_list() == (scores["p_yes"] >= threshold["probability"]).to_list()
    assert 0 < scores["flagged"].sum() < 15
    assert int(explained[0]["id"]) in scores.filter("flagged")["node"]
    assert explained[1]["id"].replace(":", " ") in explained[0]["reasons"][0]["text"].lower()
    assert (pinned[0]["pinned"], exported[0]["pins"], erased[0]["tasks"]) == (1, 1, 2)
    assert (trained[0]["threshold"]["asked"], trained[0]["threshold"] != threshold) == (0.8, True)


def test_the_python():
    exec(re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1], found := {})
    assert found["backtest"].method == "auto"
    assert found["scores"].filter("flagged")["p_yes"].min() >= found["threshold"].probability
