"""Parquet files, and folders of their parts."""

import io
from pathlib import Path

import polars as pl
import pytest

from relax_core.errors import InputError
from relax_core.task import limits
from relax_producer import KnowledgeBase, read_tasks

EDGES = pl.DataFrame({"source": ["a", "c", "b"], "target": ["b", "d", "a"], "shop": ["007", "x/y", None]})
NODES = pl.DataFrame({"id": ["a", "d"], "label": ["x", "y"]})


def folder(name, files):
    for path, content in files.items():
        (file := Path(name, path)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content) if isinstance(content, bytes) else content.write_parquet(file)
    return name


def digest(edges, nodes):
    [task] = read_tasks(edges, nodes=nodes)
    return task.digest


def test_a_folder_of_parts_is_one_table(relax):
    extras = {"_SUCCESS": b"", ".part-2.parquet.crc": b"crc", "_committed_1": b"{}", "_metadata": b"PAR1"}
    parts = {"part-10.snappy.parquet": EDGES[2:], "part-2.parquet": EDGES[:2].select(EDGES.columns[::-1]), **extras}
    nodes = folder("nodes", {"000000_0": NODES[:1], "000001_0": NODES[1:], "000002_0": NODES[:0]})
    assert digest(folder("edges.parquet", parts), nodes) == digest(EDGES, NODES)
    assert relax("label", "edges.parquet", "--nodes", "nodes/", "--kb", "k").labels["c"] == "y"
    relax("kb", "pin", "k", "--file", "nodes")
    assert [node.pin for node in KnowledgeBase("k").get("a", "d")] == ["x", "y"]


def test_partitions_are_columns():
    values = ["007", "x%2Fy", "__HIVE_DEFAULT_PARTITION__"]
    parts = {f"shop={value}/part-0.parquet": EDGES[k].drop("shop") for k, value in enumerate(values)}
    assert digest(folder("edges", parts), NODES) == digest(EDGES, NODES)
    EDGES.with_columns(day=pl.Series([10, 9, 10])).write_parquet("log", partition_by="day")
    assert [task.id for task in read_tasks("log", nodes=NODES, task_column="day")] == ["9", "10"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"_SUCCESS": b""}, "no Parquet parts"),
        ({"a.parquet": EDGES, "b.csv": b"source,target\n"}, "b.csv in it is not Parquet"),
        ({"a.parquet": EDGES, "b.parquet": b"PAR1 cut"}, "b.parquet: it cannot be read as Parquet"),
        ({"edges.parquet": EDGES, "nodes.parquet": NODES}, "not one table"),
        ({"a.parquet": EDGES, "_delta_log/0.json": b"{}"}, "Delta table"),
        ({"a.parquet": EDGES, "_temporary/0/b.parquet": EDGES}, "still being written"),
    ],
)
def test_a_folder_that_is_not_one_whole_table_is_refused(relax, files, words):
    assert words in relax("label", folder("log", files), status=2).err


def test_the_limits_hold_for_all_parts_together(monkeypatch):
    monkeypatch.setattr(limits, "EDGES", 5)
    with pytest.raises(InputError, match="6 rows are more than the limit of 5"):
        digest(folder("log", {"a": EDGES, "b": EDGES}), NODES)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.List(pl.Categorical)])
def test_repeated_text_is_counted_where_the_footer_does_not_say(monkeypatch, dtype):
    from relax_producer.files.tables import parquet, parquet_footer

    notes = pl.Series([["n" * 1000] if dtype == pl.List else "n" * 1000] * 100, dtype=dtype)
    pl.DataFrame({"note": notes}).with_columns(source=pl.lit("a"), target=pl.lit("b")).write_parquet("e.parquet")
    monkeypatch.setattr(parquet, "size_of", lambda data: parquet_footer.size_of(data)._replace(text=0))
    monkeypatch.setattr(limits, "BYTES", 50_000)
    with pytest.raises(InputError, match="100,200 bytes of text"):
        digest("e.parquet", NODES)


def test_a_damaged_footer_is_refused_or_measured():
    from relax_producer.files.tables.parquet_footer import size_of

    EDGES.write_parquet(stream := io.BytesIO(), row_group_size=2)
    data, refused = stream.getvalue(), 0
    assert size_of(data)[:2] == (3, 9)
    for at in range(len(data)):
        try:
            assert all(isinstance(size, int) for size in size_of(data[:at] + bytes([data[at] ^ 0x81]) + data[at + 1 :]))
        except InputError:
            refused += 1
    assert refused
