import csv
import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from browser import fits_a_phone, open_file
from builders import EXAMPLES

MODEL = os.environ.get("SPACY_MODEL") or find_spec("en_core_web_sm")
pytestmark = pytest.mark.skipif(not (MODEL and find_spec("wordfreq")), reason="needs the opinions extra and its model")
KETTLE, TOASTER = EXAMPLES / "reviews/brewly_k2_kettle.csv", EXAMPLES / "reviews/brewly_t4_toaster.txt"


def rows(ran):
    return {row["target"]: row for row in ran.lines}


def labels(ran, *targets):
    return [rows(ran)[target]["label"] for target in targets]


def reviews(name, *lines):
    Path(name).write_text("\n".join(lines))
    return name


def read(name):
    return list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))


def correct(name, **corrections):
    table = [row | {"correction": corrections.get(row["target"], row["correction"])} for row in read(name)]
    with Path(name).open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, table[0], delimiter=",")
        writer.writeheader()
        writer.writerows(table)


def test_the_example(relax):
    ran = relax("opinions", KETTLE)
    assert labels(ran, "kettle", "brewly", "handle", "lid", "price", "sister") == ["entity"] * 2 + ["aspect"] * 3 + [
        "nil"
    ]
    assert list(ran.lines[0]) == "product target label correction confidence mentions positive negative example".split()  # noqa: SIM905
    assert (ran.lines[0]["product"], ran.lines[0]["target"]) == ("brewly_k2_kettle", "kettle")
    assert (mentions := [row["mentions"] for row in ran.lines]) == sorted(mentions, reverse=True)


def test_plurals_case_compounds_and_negation(relax):
    name = reviews(
        "lamp.txt",
        "The Batteries are great.",
        "The battery is not good.",
        "I have no complaints about the battery.",
        "The switch is too small.",
        "It has an excellent power cable.",
    )
    found = {
        target: (r["mentions"], r["positive"], r["negative"]) for target, r in rows(relax("opinions", name)).items()
    }
    assert (found["battery"], found["switch"], found["power cable"]) == ((3, 2, 1), (1, 0, 1), (1, 1, 0))
    Path("words.csv").write_text("word,score\ngreat,-2\n")
    assert rows(relax("opinions", name, "--lexicon", "words.csv"))["battery"]["negative"] == 1


def test_given_targets_keep_their_spellings_and_labels(relax):
    Path("t.csv").write_text(
        "product,target,label\nbrewly_k2_kettle,Handles,\nbrewly_k2_kettle,lid,Nil\nbrewly_k2_kettle,=unseen,\n"
    )
    ran = relax("opinions", KETTLE, "--targets", "t.csv")
    assert (labels(ran, "Handles", "lid"), "handle" in rows(ran)) == (["aspect", "nil"], False)
    assert (rows(ran)["Handles"]["mentions"], rows(ran)["=unseen"]["mentions"]) == (3, 0)
    assert {row["correction"] for row in ran.lines} == {None}


def test_corrections_carry_on_and_replace_and_guesses_do_not(relax):
    def known():
        [kb] = relax("kb", "show", "k", "design", "price").lines
        return kb["tasks"], kb["nodes"]["design"]["known"], kb["nodes"]["price"]["known"]

    again = ("opinions", KETTLE, "--kb", "k", "-o", "out.csv")
    relax(*again)
    for label in ("entity", "nil"):
        correct("out.csv", design=label)
        relax(*again, "--targets", "out.csv")
        assert known() == (1, {label: 1}, {})
    relax(*again)
    assert known() == (1, {"nil": 1}, {})
    assert [row["target"] for row in read("out.csv") if row["correction"]] == ["design"]
    assert labels(relax("opinions", TOASTER, "--kb", "k", "--no-learn"), "design") == ["nil"]
    correct("out.csv", design="")
    relax(*again, "--targets", "out.csv")
    assert known() == (1, {}, {})


def test_a_products_own_kind_outweighs_memory(relax):
    Path("t.csv").write_text("product,target,label\nkitchen,kettle,aspect\n")
    relax("opinions", reviews("kitchen.txt", "This kitchen has a great kettle."), "--targets", "t.csv", "--kb", "k")
    assert labels(relax("opinions", KETTLE, "--kb", "k"), "kettle") == ["entity"]


def test_the_queue_gives_the_same_table(relax, on_redis, workers):
    workers()
    arguments = ("opinions", KETTLE, TOASTER, "--kb", "k")
    assert relax(*arguments, "--submit").out == relax(*arguments, "--store", "local.db").out


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        ("stars,body\n5,Good lid\n", [], "--text-column"),
        ("text\n", [], "no review"),
        ("text\nGood lid\n", ["--model", "missing"], "python -m spacy download en_core_web_sm"),
        ("text\nGood lid\n", ["--targets", "t.csv"], "line 2"),
    ],
)
def test_bad_input_stores_nothing(relax, content, flags, words):
    Path("t.csv").write_text("product,target,label\npot,lid,aspekt\n")
    assert words in relax("opinions", reviews("pot.csv", content), "--kb", "k", *flags, status=2).err
    assert not Path("relax.db").exists()


def test_the_report_starts_with_the_complaints_and_can_show_all(relax, page):
    rows = [f"<i>pan,part {k},aspect,50,{40 - k},{k % 3},It is good <b>today." for k in range(20)]
    rows.append("<i>pan,lid,aspect,9,0,9,The lid is bad.")
    Path("out.csv").write_text("\n".join(["product,target,label,mentions,positive,negative,example", *rows]))
    relax("report", "out.csv")
    assert "<i>pan" in open_file(page)
    shown = page.locator("tbody tr:visible th b")
    assert (shown.first.inner_text(), shown.count(), fits_a_phone(page)) == ("lid", 12, True)
    assert page.locator(".complaints p").all_inner_texts() == ["“The lid is bad.”"]
    page.get_by_role("button", name="Most praise").click()
    page.get_by_role("button", name="Show all").click()
    assert shown.all_inner_texts() == [*(f"part {k}" for k in range(20)), "lid"]
