"""Pins, forgetting, erasing and moving knowledge bases."""

import subprocess
import zipfile
import zlib
from pathlib import Path

import pytest

from builders import overlapping, task, write
from relax_core.knowledge.reading.inspect import describe
from relax_core.settings import Settings
from servers import BIN


@pytest.mark.parametrize("method", ["auto", "classic"])
def test_export_and_import_give_identical_results_in_the_other_store(relax, on_redis, method):
    local = ("--store", "local.db")
    relax("label", write(*(overlapping(k, pool=200, size=90, method="auto") for k in range(14))), *local)
    relax("kb", "pin", "k", "n7", "C", *local)
    relax("kb", "erase", "k", "n8", *local)
    relax("kb", "export", "k", "one.zip", *local)
    assert relax("kb", "import", "one.zip").lines == [{"name": "k", "tasks": 14, "pins": 1}]
    relax("kb", "export", "k", "two.zip")
    relax("kb", "import", "two.zip", "--store", "back.db")
    later = write(*(overlapping(k, pool=200, size=90, method=method) for k in (20, 21)))
    assert (
        relax("label", later, *local).out
        == relax("label", later).out
        == relax("label", later, "--store", "back.db").out
    )


def test_an_import_never_mixes_and_can_be_repeated(relax, store):
    relax("label", write(*map(overlapping, range(3))))
    relax("kb", "export", "k", "k.zip")
    relax("kb", "import", "k.zip")
    assert describe(store, "k").tasks == 3
    relax("kb", "forget", "k", "t0")
    assert "--as" in relax("kb", "import", "k.zip", status=2).err
    whole = Path("k.zip").read_bytes()
    Path("bad.zip").write_bytes(whole[:-400] + bytes(20) + whole[-380:])
    assert "not a whole export" in relax("kb", "import", "bad.zip", "--as", "copy", status=2).err
    assert store.names() == ["k"]
    relax("kb", "import", "k.zip", "--as", "copy")
    assert describe(store, "copy").tasks == 3


@pytest.mark.parametrize("method", ["auto", "classic"])
def test_a_pin_is_a_known_label_until_it_is_undone(relax, store, method):
    flags = ("--kb", "k", "--method", method, "--no-learn")
    relax("label", write(task("a=A b=B", "a-x", kb="k")))
    relax("kb", "pin", "k", "x", "B")
    ran = relax("label", write(task("", "x-y")), *flags)
    assert (ran.labels, ran.nodes["x"]["known"]) == ({"x": "B", "y": "B"}, True)
    assert relax("label", write(task("x=A")), *flags).labels == {"x": "A"}
    relax("kb", "pin", "k", "x", "--undo")
    assert relax("label", write(task("x")), *flags).labels == {"x": "A"}


def test_a_pin_on_a_borrowed_neighbour_counts(relax, store):
    relax("label", write(task("", "p-x q-y", kb="k")))
    Path("pins.csv").write_text("id,label\np,A\nq,B\n")
    relax("kb", "pin", "k", "--file", "pins.csv")
    assert relax("label", write(task("x y", kb="k"))).labels == {"x": "A", "y": "B"}
    assert "--new-label" in relax("kb", "pin", "k", "p", "a", status=2).err
    relax("kb", "pin", "k", "--file", "pins.csv", "--undo")
    assert describe(store, "k", ["p"]).nodes["p"].pin is None


def test_forget_checks_before_it_changes(relax, store):
    relax("label", write(*map(overlapping, range(3))))
    relax("kb", "forget", "k", "t1", "missing", status=2)
    relax("kb", "forget", "k", "--before", "last week", status=2)
    assert relax("kb", "forget", "k", "--before", "2001-01-01").lines[0]["forgotten"] == 0
    assert describe(store, "k").tasks == 3


def test_forget_and_drop_take_the_job_records_too(relax, on_redis, workers):
    workers()
    relax("submit", write(*map(overlapping, range(3))), "--wait")
    relax("kb", "forget", "k", "t0")
    relax("status", "t0", status=2)
    relax("kb", "drop", "k")
    prefix = Settings.load().prefix
    assert [key for kind in ("base", "job", "blob") for key in on_redis.client.keys(f"{prefix}:{kind}:*")] == []


def swollen(level, name, size):
    """An export with one part of that many bytes, which is made without holding or packing them all."""
    packer = zlib.compressobj(level, wbits=-15)
    block = packer.compress(b" " * 10**6) + packer.flush(zlib.Z_FULL_FLUSH)
    with zipfile.ZipFile("big.zip", "w") as archive:
        archive.writestr(name, block * (size // 10**6) + packer.flush())
        archive.filelist[0].compress_type, archive.filelist[0].file_size = zipfile.ZIP_DEFLATED, size


@pytest.mark.parametrize(("level", "words"), [(9, "limit of 250 times"), (1, "limit of 4.1 GB")])
def test_an_export_that_swells_is_refused_by_a_process_that_could_not_hold_it(level, words):
    swollen(level, "manifest.json", 2_500_000_000)
    capped = ["sh", "-c", 'ulimit -d 4000000 && exec "$@"', "sh", BIN / "relax", "kb", "import", "big.zip"]
    ran = subprocess.run(capped, capture_output=True, text=True, timeout=200)
    assert (ran.returncode, words in ran.stderr, "Traceback" in ran.stderr) == (2, True, False), ran.stderr
