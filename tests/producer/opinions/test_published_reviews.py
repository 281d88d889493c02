"""Reviews as they are published. None of this needs a language model."""

import json
import random
from pathlib import Path

import pytest

from relax_core.ingest.frames.layout import Layout
from relax_core.task import limits
from relax_producer import InputError
from relax_producer.opinions.reading import reviews
from relax_producer.opinions.reading.markup import plain_text

ONE, TWO = "The lid is very bad.", "The spout pours very well."
REPLY = "Thank you for writing to us, and we hope that you will come back soon."


def read(name, content, **columns):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return dict(reviews.read_products([name], reviews.ReviewColumns(**columns), Layout(), print))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pot.csv", f"review\n{ONE}\n{TWO}\n"),
        ("pot.csv", f'id,Comment,owner_response\n1,{ONE},"{REPLY}"\n2,{TWO},\n'),
        ("pot.csv", f"review,words\ngood,{ONE}\nbad,{TWO}\n"),
        ("pot.csv", f"Stars,Your thoughts\n1,{ONE}\n5,{TWO}\n"),
        ("pot.csv", f"Reviews\n\nid,text\n1,{ONE}\n2,{TWO}\n"),
        ("pot.json", [ONE, TWO]),
        ("pot.json", {"name": "A pot", "reviews": [{"stars": 1, "body": ONE}, {"body": TWO}]}),
        ("pot.json", {"data": {"reviews": [ONE, TWO]}}),
        ("pot.json", [{"review": text, "owner_response": REPLY, "reply": {"text": REPLY}} for text in (ONE, TWO)]),
        ("pot.txt", f'{{"text": "{ONE}"}}\n{{"text": "{TWO}"}}\n'),
    ],
)
def test_the_reviews_are_found(name, content):
    assert read(name, content) == {"pot": [ONE, TWO]}


def test_a_table_with_no_header_is_refused_and_loses_no_first_review():
    with pytest.raises(InputError, match="no column 'text'"):
        read("pot.csv", f"1,{ONE}\n5,{TWO}\n")


def test_a_table_of_reviews_has_the_limit_on_rows(monkeypatch):
    monkeypatch.setattr(limits, "EDGES", 2)
    with pytest.raises(InputError, match="over the limit of 2 rows"):
        read("pot.csv", f"text\n{ONE}\n{TWO}\n{ONE}\n")


def test_products_are_found_around_their_reviews_and_beside_any_header():
    nested = [{"sku": "a", "said": [{"words": ONE}]}, {"sku": "b", "said": [{"words": TWO}]}, {"sku": "c", "said": []}]
    assert read("all.json", nested, text=["said.words"], product="sku") == {"a": [ONE], "b": [TWO]}
    assert read("all.csv", f"sku,What did you think of it?\na,{ONE}\nb,{TWO}\n", product="sku") == {
        "a": [ONE],
        "b": [TWO],
    }


def test_several_columns_are_read_and_rows_with_no_review_are_reported(capsys):
    assert read("pot.csv", f"id,cons,pros\n1,{ONE},\n2,,\n3,,{TWO}\n", text=["cons", "pros"]) == {"pot": [ONE, TWO]}
    assert "pot.csv, line 3: it has no review" in capsys.readouterr().out


@pytest.mark.parametrize("end", ["", ",5"])
def test_a_review_is_never_a_comment(end):
    assert read("pot.csv", f"text{end}\n# 1 pot in town{end}\n{TWO}{end}\n") == {"pot": ["# 1 pot in town", TWO]}


@pytest.mark.parametrize("piped", [f"{ONE}\n", f"id,review\n1,{ONE}\n", f'{{"words": "{ONE}"}}\n'])
def test_standard_input_may_have_any_form(monkeypatch, piped):
    Path("piped").write_text(piped)
    with Path("piped").open() as stream:
        monkeypatch.setattr("sys.stdin", stream)
        assert [
            product.reviews for product in reviews.read_products(["-"], reviews.ReviewColumns(), Layout(), print)
        ] == [[ONE]]


@pytest.mark.parametrize(
    ("published", "plain"),
    [
        ("Good lid<br>Bad spout\nFine handle", "Good lid. Bad spout. Fine handle"),
        ("I like the<br />Brewly and<br/>I use it\nevery day", "I like the Brewly and I use it every day"),
        ("Pros:\n- good lid\n- low price", "Pros: good lid. low price"),
        ('<style>p {color: red}</style><script async>if (a<b) go("x")</script>Good<hr noshade>Bad', "Good. Bad"),
        ("a<b and c>d", "a<b and c>d"),
    ],
)
def test_only_what_a_reader_saw_is_left(published, plain):
    assert plain_text(published) == plain


def test_a_break_between_sentences_changes_nothing():
    rng = random.Random(0)
    for _ in range(200):
        sentences = rng.choices([ONE, 'It says "hot!"', "(So I left.)", "why?", "I love it!", "5 stars..."], k=4)
        gaps = rng.choices([" ", "<br />", "<br><br>", "\r\n", "</p><p>", "&lt;br /&gt;"], k=4)
        published = "".join(sentence.replace('"', "&#34;") + gap for sentence, gap in zip(sentences, gaps, strict=True))
        assert plain_text(published) == " ".join(sentences)
