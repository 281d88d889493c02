import csv
import zipfile
from pathlib import Path

import polars as pl
import pytest

from builders import overlapping, task, write

RISKY = ["=1+1", "@sum", "-2+3", "'=already", "-7", "007", "https://example.org", "{=A1}", "Zoë"]
DATA = task("b=B", labels=None) | {"edges": [{"source": "a", "target": name} for name in RISKY], "id": "=task"}
DATA["nodes"].append({"id": "a", "label": "+A"})


@pytest.mark.parametrize("extension", ["csv", "tsv", "xlsx", "parquet"])
def test_a_table_reads_back_as_it_was(relax, extension):
    name = f"out.{extension}"
    assert relax("label", write(DATA), "-o", name).out == ""
    Path("edges.csv").write_text("source,target\n")
    again = relax("label", "edges.csv", "--nodes", name, "--method", "classic")
    assert again.labels == {"b": "B", "a": "+A", **dict.fromkeys(RISKY, "+A")}
    assert [name for name, node in again.nodes.items() if node["known"]] == ["b", "a"]


def test_a_spreadsheet_finds_no_formula(relax):
    relax("label", write(DATA), "-o", "out.csv")
    header, *rows = csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert header == ["task", "node", "label", "known", "confidence", "p_+A", "p_B"]
    assert [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))] == ["-7"]
    assert rows[2][:3] == ["'=task", "'=1+1", "'+A"]
    relax("label", "tasks.jsonl", "-o", "out.xlsx")
    sheet = zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")
    assert (b"=1+1" in sheet, b"<f" in sheet, b"hyperlink" in sheet) == (True, False, False)


def test_tasks_with_different_labels_share_a_table(relax):
    name = write(task("a=A b=B"), task("c=C a=A", labels="CA"))
    relax("label", name, "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["p_C"].to_list() == [None, None, 1, 0]
    relax("label", name, "-o", "out.jsonl")
    assert Path("out.jsonl").read_text() == relax("label", name).out


@pytest.mark.parametrize("output", ["out.doc", "missing/out.csv", "tasks.jsonl"])
def test_a_bad_output_is_refused_before_anything_is_stored(relax, output):
    assert output in relax("label", write(overlapping(0)), "-o", output, status=2).err
    assert [path.name for path in Path().iterdir()] == ["tasks.jsonl"]


def test_a_run_with_no_result_leaves_the_old_file(relax):
    Path("out.csv").write_text("old")
    relax("label", write("{"), "-o", "out.csv", status=2)
    assert Path("out.csv").read_text() == "old"
