import html
from pathlib import Path

import pytest

from browser import needs_browser, rendered
from builders import EXAMPLES, task, write
from graphs import ALIKE, Planted

pytestmark = needs_browser
HOSTILE = "</script><img src=x><a href=y>z</a>"


def test_a_stream_is_drawn_offline_and_nothing_is_committed(relax):
    planted = Planted(ALIKE, nodes=700)
    relax("report", write(*(planted.task(degree=3, kb="k", id=f"day {k}") for k in range(3))))
    body, console = rendered("report.html")
    assert console == []  # The page's policy would log any try to load from outside.
    assert body.count('class="main-svg"') == 5 * 3
    assert body.count('class="point"') >= 450
    for words in ("This is a sample", "2 other tasks", "auto without memory", "Check these first", "borrowed"):
        assert words in body
    assert not Path("relax.db").exists()


@pytest.mark.parametrize("method", ["auto", "classic"])
def test_users_text_stays_text(relax, method):
    data = task("b=B", "b-y", labels=None, id=HOSTILE, kb=HOSTILE)
    data["nodes"].append({"id": "a", "label": HOSTILE})
    data["edges"].append({"source": "a", "target": HOSTILE})
    relax("report", write(data | {"id": "<b>first"}, data), "--method", method, "-o", "page.html")
    body, console = rendered("page.html")
    assert console == []
    assert f">{html.escape(HOSTILE)}</text>" in body
    assert f"<td>{html.escape(HOSTILE)}</td>" in body
    assert ('<img src="x"' in body, "<a " in body) == (False, False)


def test_a_stored_knowledge_base_is_used_and_left_as_it_was(relax):
    relax("label", EXAMPLES / "services.jsonl")
    before = Path("relax.db").read_bytes()
    relax("report", write(task("", "ledger-audit", labels=None, kb="services")))
    assert "as the store has them today" in rendered("report.html")[0]
    assert Path("relax.db").read_bytes() == before
