"""Every relative link and anchor in the Markdown files leads somewhere."""

import re
from collections import Counter
from urllib.parse import unquote

from builders import ROOT

FOLDERS = ("docs", "examples", "benchmarks", "tests", "relax_core", "producer", "worker")
PAGES = [*ROOT.glob("*.md"), *(page for folder in FOLDERS for page in (ROOT / folder).rglob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them: a heading that comes again gets a number."""
    headings = re.findall(r"^#+ (.*)", re.sub(r"\]\(.*?\)", "", prose(page)), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{k}" if k else name for name, count in counts.items() for k in range(count)}


def broken(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_every_link_leads_somewhere():
    assert ROOT / "docs/guides/rows.md" in PAGES
    assert [f"{page.relative_to(ROOT)}: {link}" for page in PAGES for link in broken(page)] == []


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "a.md"
    good = "[a](a.md) [b](#1-a-nodes-label) [c](https://example.org) `[d](code)`"
    page.write_text(f"## 1. A node's `label`\n{good} [e](b.md) [f](a.md#comment)\n```sh\n# comment\n```\n")
    assert list(broken(page)) == ["b.md", "a.md#comment"]
