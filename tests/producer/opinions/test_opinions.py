import csv
import gzip
import itertools
import json
import os
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import httpx
import numpy as np
import pytest

from browser import fits_a_phone, open_file
from builders import EXAMPLES
from relax_producer import InputError, label_opinions
from relax_producer.opinions.sentences import SENTENCES

MODEL = os.environ.get("SPACY_MODEL") or find_spec("en_core_web_sm")
pytestmark = pytest.mark.skipif(not (MODEL and find_spec("wordfreq")), reason="needs the opinions extra and its model")
KETTLE, TOASTER = EXAMPLES / "reviews/brewly_k2_kettle.csv", EXAMPLES / "reviews/brewly_t4_toaster.txt"


@pytest.fixture(autouse=True)
def _own_scores(tmp_path, monkeypatch):
    import huggingface_hub as hub

    monkeypatch.setattr(hub, "cached_assets_path", partial(hub.cached_assets_path, assets_dir=tmp_path / "assets"))


@pytest.fixture(autouse=True, scope="module")
def _loaded_once():
    """The parser takes a second to load, and the sentiment model has to be fetched."""
    import spacy

    from relax_producer.opinions.sides import polarity

    try:
        polarity.SentimentModel(polarity.DEFAULT_MODEL, {}, print)
    except InputError as error:
        pytest.skip(str(error))
    with pytest.MonkeyPatch.context() as patch:
        load = cache(lambda name, exclude, load=spacy.load: load(name, exclude=exclude))
        patch.setattr(spacy, "load", lambda name, exclude: load(name, tuple(exclude)))
        yield


def counts(ran):
    return {target: (row["mentions"], row["positive"], row["negative"]) for target, row in rows(ran).items()}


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
    columns = "product target label correction confidence mentions positive negative example"
    assert " ".join(ran.lines[0]) == f"{columns} positive_example negative_example {' '.join(SENTENCES)}"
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
    found = counts(relax("opinions", name, "--lexicon", "vader"))
    assert (found["battery"], found["switch"], found["power cable"]) == ((3, 2, 1), (1, 0, 1), (1, 1, 0))
    Path("words.csv").write_text("word,score\ngreat,-2\n")
    assert rows(relax("opinions", name, "--lexicon", "words.csv"))["battery"]["negative"] == 1


@pytest.mark.parametrize("flags", [[], ["--lexicon", "vader"]])
def test_only_uses_as_a_target_are_mentions_and_negation_is_no_praise(relax, flags):
    name = reviews(
        "lamp.txt",
        "The light is great. It is very light. They light the hall.",
        "Nobody likes the logo",
        "The fabric is neither soft nor comfortable",
        "The hinge could be better",
        "The shade is lovely, but the plug is terrible.",
        "It is easy to clean. I love it, and I would buy it again. It is the best.",
        *["The battery life is excellent."] * 4,
    )
    found = counts(relax("opinions", name, *flags))
    assert [found[target] for target in ("logo", "hinge", "plug")] == [(1, 0, 1)] * 3
    assert [found[target] for target in ("light", "shade", "clean")] == [(1, 1, 0)] * 3
    assert (found["fabric"][:2], found["battery life"]) == ((1, 0), (4, 4, 0))
    assert not {"love", "buy", "best", "life", "battery"} & set(found)


@pytest.mark.parametrize(
    ("said", "praised", "criticised"),
    [
        ("Excellent food, awful service", ["food"], ["service"]),
        ("Good location and rude waiter.", ["location"], ["waiter"]),
        ("The view was great despite the dirty windows.", ["view"], ["windows"]),
        ("I loved the soup and hated the wine.", ["soup"], ["wine"]),
        ("We had the lamb and it was delicious. I ordered the pizza. It was awful.", ["lamb"], ["pizza"]),
        ("The beer was overpriced. The wifi did not work. The queue is a mess.", [], ["beer", "queue", "wifi"]),
        ("I upgraded the memory. " * 4 + "I needed a driver. " * 4, [], []),
        ("Great tacos🌮Terrible salsa 🤮", ["tacos"], ["salsa"]),
        ("<ul><li>comfortable bed</li><li>noisy elevator</li></ul>", ["bed"], ["elevator"]),
        ("The check-in was awful. The A/C was great.", ["a/c"], ["check-in"]),
        ("The coffee machine was awful.", [], ["coffee machine"]),
    ],
)
def test_each_opinion_goes_to_its_own_target(relax, said, praised, criticised):
    found = rows(relax("opinions", reviews("inn.txt", said)))
    sides = [sorted(target for target, row in found.items() if row[side]) for side in ("positive", "negative")]
    assert (sides, bool(found)) == ([praised, criticised], True)


def test_an_adjective_that_judges_makes_no_target_of_its_own(relax):
    said = ["We met friendly staff.", "They give slow service.", "The room has a hot tub."] * 5
    found = counts(relax("opinions", reviews("inn.txt", *said, "The service was slow."), "--lexicon", "vader"))
    assert ([found[target][0] for target in ("staff", "service", "hot tub")], "tub" in found) == ([5, 6, 5], False)


def test_an_example_shows_its_target_and_what_judged_it(relax):
    long = "After " + "a long day and " * 30 + "a walk we found that the bed was awful."
    found = rows(relax("opinions", reviews("inn.txt", long, carried := "I ordered the pizza. It was awful.")))
    assert (found["pizza"]["negative_example"], len(example := found["bed"]["example"]) < 310) == (carried, True)
    assert example.startswith("…") and example.endswith("the bed was awful.")


@pytest.mark.parametrize("lexicon", [None, "vader"])
def test_a_sentence_counts_once_and_each_count_has_its_sentences(lexicon):
    said = [
        "The lid is superb.",
        "The lid is awful, the lid is ugly, and I hate the lid.",
        "The old lid was great, but the new lid is terrible.",
        "I washed the lid.",
    ]
    [table] = label_opinions(reviews("pot.txt", *said, said[0]), lexicon=lexicon)
    lid = table.filter(target="lid").row(0, named=True)
    assert (lid["mentions"], lid["positive"], lid["negative"]) == (5, 2, 1)
    assert [lid[column].split("\n") for column in SENTENCES] == [[said[0]] * 2, [said[1]], said[2:]]


@pytest.mark.parametrize(
    ("said", "target"),
    [
        ("The box has a cable in it.", "cable"),
        ("I have had this heater for about three months now.", "heater"),
        ("The manual is in the drawer.", "manual"),
        ("If the filter is dirty, rinse it.", "filter"),
        ("Is the handle too hot?", "handle"),
        ("It is much worse than my toaster.", "toaster"),
        ("The awful thing leaked on the table.", "table"),
    ],
)
def test_a_plain_statement_or_a_passing_mention_is_on_neither_side(relax, said, target):
    assert counts(relax("opinions", reviews("pot.txt", *[said] * 4)))[target] == (4, 0, 0)


def test_ways_of_speaking_that_take_a_side_and_their_lookalikes():
    cases = [
        ("They had to replace the pump.", "pump", -1),
        ("Two months later the motor went out.", "motor", -1),
        ("The fan stopped working.", "fan", -1),
        ("The app never crashes.", "app", 1),
        ("The valve may leak.", "valve", 0),
        ("The grill gives you perfect toast right out of the box.", "grill", 1),
        ("The drawer does not close.", "drawer", -1),
        ("It has a low price.", "price", 1),
        ("The resolution is low.", "resolution", -1),
        ("It is well worth the money.", "money", 1),
        ("The tray is too shallow.", "tray", -1),
        ("The bell is not loud enough.", "bell", -1),
        ("The only drawback is the spout.", "spout", -1),
        ("The best thing is the dial.", "dial", 1),
        ("I have had no problems with the hinge.", "hinge", 1),
        ("I have had problems with the latch.", "latch", -1),
        ("I wish it had a timer.", "timer", -1),
        ("It needs a longer cord.", "cord", -1),
        ("It lacks a thermostat.", "thermostat", -1),
        ("Comfort: poor.", "comfort", -1),
        ("Do not buy this blender.", "blender", -1),
        ("I never read the manual.", "manual", 0),
        ("I was worried that the glass would crack.", "glass", 0),
        ("It died after a week of use.", "use", 0),
        ("The sound is great. It sounds wonderful.", "sound", 2),
        ("Brewly 2 is wonderful.", "brewly 2", 1),
    ]
    [table] = label_opinions(reviews("pot.txt", *[said for said, *_ in cases] * 4))
    found = {row["target"]: (row["positive"] - row["negative"]) / 4 for row in table.to_dicts()}
    assert {target: found.get(target) for _, target, _ in cases} == {target: side for _, target, side in cases}


def test_the_example_is_the_clearest_sentence(relax):
    said = ["The lid is no good for such a nice and pretty pot.", "The lid fell off.", "The lid is terrible."]
    lid = rows(relax("opinions", reviews("pot.txt", *said)))["lid"]
    assert (lid["negative_example"], lid["negative_sentences"].split("\n")) == (said[2], said[::-1])


@pytest.mark.parametrize(("name", "kept"), [("out.csv", 128), ("out.xlsx", 128), ("out.parquet", 140)])
def test_each_count_in_the_report_opens_its_sentences(relax, page, name, kept):
    long = f"The lid is bad at {'x' * 230}."  # 128 of these fill a spreadsheet's cell.
    said = [*[long] * 140, "The lid is great & 1<2.", "I washed the lid."]
    relax("opinions", reviews("pot.txt", *said), "--lexicon", "vader", "-o", name)
    relax("report", name)
    open_file(page)
    shown = page.locator("tbody li:visible")
    assert shown.count() == 0
    for place, count, sentences in (
        (".praise", "1", said[-2:-1]),
        (".neither", "1 on neither side", said[-1:]),
        (".complaints", "140", [long] * kept),
    ):
        summary = page.locator(f"[data-aspect=lid] {place} summary")
        summary.click()
        assert (summary.inner_text().strip(), shown.all_inner_texts(), fits_a_phone(page)) == (count, sentences, True)
        note = page.locator("[data-aspect=lid]").get_by_text("only the clearest 128 of 140")
        assert note.is_visible() == (len(sentences) == 128)
        summary.click()


def test_correcting_only_mistakes_leaves_the_other_labels_alone(relax):
    before = {target: row["label"] for target, row in rows(relax("opinions", KETTLE)).items()}
    given = dict.fromkeys([target for target, label in before.items() if label == "aspect"][-3:], "nil")
    given["sister"] = "aspect"
    relax("opinions", KETTLE, "-o", "out.csv")
    correct("out.csv", **given)
    after = rows(relax("opinions", KETTLE, "--targets", "out.csv"))
    assert {target: row["label"] for target, row in after.items()} == before | given


def test_the_model_reads_what_no_word_list_can_and_each_side_has_its_example(relax):
    said = ["The lid fell off within a week.", "The lid is superb.", "The lid is superb but the spout is awful."]
    found = rows(relax("opinions", reviews("pot.txt", *said, "Took forever to play discs")))
    examples = [found["lid"][column] for column in ("negative_example", "positive_example", "example")]
    assert (found["lid"]["positive"], found["lid"]["negative"], examples) == (2, 1, [*said[:2], said[1]])
    assert (found["spout"]["positive_example"], found["discs"]["positive"]) == (None, 0)


def test_the_classifier_gives_the_figures_of_the_transformers_library():
    from relax_producer.opinions.sides import bert, polarity

    texts = ["I bought the kettle on Monday.", "Took forever to play discs", "The CAFÉ's lid is so-so"]
    model = bert.Classifier(polarity._fetched(polarity.DEFAULT_MODEL, print))
    together = model.classify(list(map(model.tokens, texts)))[:, 1]
    assert together == pytest.approx([0.2104, 0.1042, 0.0056], abs=0.005)
    assert together == pytest.approx([model.classify([model.tokens(text)])[0, 1] for text in texts], abs=1e-5)


def test_gelu_is_the_exact_one_at_any_size():
    from scipy.special import ndtr

    from relax_producer.opinions.sides.layers import gelu

    values = np.append(np.linspace(-12, 12, 999), [-1e9, -300, 300, 1e9]).astype(np.float32)
    gelu(found := np.zeros((1, len(values)), np.float32), values)
    assert found[0] == pytest.approx(values * ndtr(values), abs=1e-5)


def save_model(folder, words_in, numbers):
    """A tiny DistilBERT with random weights, which every type of number holds exactly."""
    from tokenizers import Padding, Tokenizer, Truncation, models, normalizers, pre_tokenizers, processors

    folder.mkdir()
    config = {"model_type": "distilbert", "activation": "gelu", "n_heads": 2, "n_layers": 1}
    (folder / "config.json").write_text(json.dumps(config | {"id2label": {0: "negative", 1: "positive"}}))
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\nthe\nlid\n##s\nis\nbad\n")
    (folder / "tokenizer_config.json").write_text("{}")
    if words_in == "tokenizer.json":
        tokenizer = Tokenizer(models.WordPiece(folder / "vocab.txt"))
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        tokenizer.post_processor = processors.TemplateProcessing([{"ids": [2]}, {"seq": "A"}, {"ids": [3]}])
        tokenizer.padding, tokenizer.truncation = Padding(), Truncation(max_length=4)
        tokenizer.save(folder / words_in)
        (folder / "vocab.txt").unlink()
    layer = "attention.q_lin attention.k_lin attention.v_lin attention.out_lin ffn.lin1 ffn.lin2"
    shapes = {f"distilbert.transformer.layer.0.{name}": (4, 4) for name in layer.split()}
    shapes |= {f"distilbert.transformer.layer.0.{name}_layer_norm": (4,) for name in ("sa", "output")}
    shapes |= {f"distilbert.embeddings.{name}_embeddings": (9, 4) for name in ("word", "position")}
    shapes |= {"distilbert.embeddings.LayerNorm": (4,), "pre_classifier": (4, 4), "classifier": (2, 4)}
    rng, header, data = np.random.default_rng(0), {}, b""
    for name, shape in shapes.items():
        ends = ("gamma", "beta") if name.endswith("Norm") and words_in == "tokenizer.json" else ("weight", "bias")
        for end, size in zip(ends, (shape, shape[:1]), strict=True):
            values = (rng.integers(-64, 64, size) / 64).astype("<f4")
            stored = {"F32": values, "F16": values.astype("<f2"), "BF16": values.view("<u2")[..., 1::2]}[numbers]
            span = [len(data), len(data := data + stored.tobytes())]
            header[f"{name}.{end}"] = {"dtype": numbers, "shape": size, "data_offsets": span}
    start = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(start).to_bytes(8, "little") + start + data)
    return folder


@pytest.mark.parametrize("form", [("tokenizer.json", "F32"), ("vocab.txt", "F16"), ("vocab.txt", "BF16")])
def test_a_model_gives_the_same_figures_however_it_was_saved(form):
    from relax_producer.opinions.sides import bert

    def figures(folder):
        model = bert.Classifier(folder)
        return model.classify(list(map(model.tokens, ["The lids is BAD", "the lid", "bad thing"])))[:, 1].tolist()

    expected = figures(save_model(Path("plain"), "vocab.txt", "F32"))
    assert len(set(expected)) == 3
    assert figures(save_model(Path("other"), *form)) == expected


@pytest.mark.parametrize(
    ("file", "change"), [("tokenizer_config.json", {"do_lower_case": False}), ("config.json", {"n_heads": 4})]
)
def test_scores_are_shared_with_a_copy_of_a_model_but_not_with_one_that_reads_differently(file, change):
    from relax_producer.opinions.sides import bert

    first, copy, other = (save_model(Path(name), "vocab.txt", "F32") for name in ("first", "copy", "other"))
    (other / file).write_text(json.dumps(json.loads((other / file).read_text()) | change))
    assert bert.Classifier(first).digest == bert.Classifier(copy).digest != bert.Classifier(other).digest


@pytest.mark.parametrize("kept", [0, 5, 100, -4])
def test_weights_that_are_cut_short_are_refused(relax, kept):
    file = save_model(Path("saved"), "vocab.txt", "F32") / "model.safetensors"
    file.write_bytes(file.read_bytes()[:kept])
    ran = relax("opinions", reviews("pot.txt", "The lid is bad."), "--sentiment-model", "saved", status=2)
    assert "cannot run the sentiment model" in ran.err


def test_clauses_are_sent_to_the_model_before_the_last_review_is_parsed():
    from relax_producer.opinions.language import English
    from relax_producer.opinions.targets import find_targets

    english, expected = English(MODEL, {"bad": -1}), []

    def parsed():
        yield from english.parse(["The lid is bad.", "The lid switch sticks.", "My sister shut the lid."])
        assert [word.sent.text for word in expected][-1:] == ["My sister shut the lid."]

    targets, _ = find_targets(parsed(), english, [], expected.append)
    assert set(expected) <= {mention.root for target in targets.values() for mention in target.mentions}


def test_a_model_of_the_hub_needs_no_vocab_txt(monkeypatch):
    import huggingface_hub as hub

    from relax_producer.opinions.sides import polarity

    def download(name, file):
        if not (folder / file).exists():
            raise hub.errors.RemoteEntryNotFoundError(
                file, response=httpx.Response(404, request=httpx.Request("GET", file))
            )
        return str(folder / file)

    folder = save_model(Path("saved"), "tokenizer.json", "BF16")
    monkeypatch.setattr(hub, "hf_hub_download", download)
    assert polarity._fetched("someone/model", print) == folder


def test_no_clause_is_scored_twice_and_none_is_kept_as_text(relax, monkeypatch):
    from relax_producer.opinions.sides import bert

    scored, tokens = [], bert.Classifier.tokens
    monkeypatch.setattr(bert.Classifier, "tokens", lambda self, text: scored.append(text) or tokens(self, text))
    one, two = (
        reviews(f"{name}.txt", *["The lid and the spout are bad."] * 2, f"The {name} is good.")
        for name in ("pot", "pan")
    )
    assert relax("opinions", one, two).out == relax("opinions", one, two).out
    assert sorted(text for text in scored if " " in text) == [
        "The lid and the spout are bad.",
        "The pan is good.",
        "The pot is good.",
    ]
    assert not any(b"spout" in path.read_bytes() for path in Path("assets").rglob("*.db"))


def test_the_model_comes_from_a_folder_or_the_refusal_names_the_other_ways(relax, monkeypatch, tmp_path):
    import huggingface_hub as hub

    from relax_producer.opinions.sides import polarity

    name, folder = reviews("pot.txt", "The lid is bad."), polarity._fetched(polarity.DEFAULT_MODEL, print)
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    refusal = relax("opinions", name, "--kb", "k", status=2).err
    for words in ("downloading the sentiment model", "Hugging Face", "folder", "--sentiment-model", "--lexicon vader"):
        assert words in refusal
    assert "cannot run the sentiment model" in relax("opinions", name, "--sentiment-model", ".", status=2).err
    assert not Path("relax.db").exists()
    for flags in (["--sentiment-model", folder], ["--lexicon", "vader"]):
        assert counts(relax("opinions", name, *flags)) == {"lid": (1, 0, 1)}


def test_html_changes_no_count_and_reaches_no_example(relax):
    clean = ['The "lid" is bad. The handle is great & the spout is fine.', "The handle is awful at 1<2 cups."]
    marked = [
        "The &#34;lid&#34; is <b>bad</b>.<br /><br />The handle is great &amp; the spout is fine.",
        "<p>The handle is awful&lt;br&gt;at 1&lt;2 cups.</p>",
    ]
    Path("html").mkdir()
    assert relax("opinions", reviews("html/pot.txt", *marked)).out == relax("opinions", reviews("pot.txt", *clean)).out


def test_one_file_of_json_lines_holds_many_products(relax):
    said = {"007": ["The lid is very bad.", "The spout is great \\ud83d"], "1.10": ["The handle is really awful."]}
    lines = [
        f'{{"asin": "{name}", "by": "A B", "review": {{"words": "{text}"}}}}' for name in said for text in said[name]
    ]
    lines += [json.dumps({"asin": "007", "review": {"words": None}})]
    Path("all.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).replace('"1.10"', "1.10").encode()))
    ran = relax("opinions", "all.jsonl.gz", "--product-column", "asin")
    found = [(row["product"], row["target"], row["negative"]) for row in ran.lines]
    assert (found, "'review.words'" in ran.err) == (
        [("007", "lid", 1), ("007", "spout", 0), ("1.10", "handle", 1)],
        True,
    )
    assert relax("opinions", "all.jsonl.gz", "--product-column", "asin", "--text-column", "review.words").out == ran.out
    assert "asin" in relax("opinions", "all.jsonl.gz", "--product-column", "sku", status=2).err
    for bad, words in (
        ('{"review": {"words": "The lid is very bad."}}', "line 5"),
        ("[1]", "must be an object"),
        ("{", "line 5"),
    ):
        assert words in relax("opinions", reviews("bad.jsonl", *lines, bad), "--product-column", "asin", status=2).err


def test_writing_over_the_targets_loses_no_other_products_rows(relax):
    Path("out.csv").write_text(before := "product,target,correction\npot,lid,nil\npan,rim,nil\n")
    flags = "--targets", "out.csv", "-o", "out.csv"
    assert "rows of pan" in relax("opinions", reviews("pot.txt", "The lid is bad."), *flags, status=2).err
    assert Path("out.csv").read_text() == before


def test_corrections_that_were_typed_and_never_read_are_not_written_over(relax):
    again = ("opinions", reviews("pot.txt", "The lid is bad."), "--kb", "k", "-o", "out.csv")
    relax(*again)
    correct("out.csv", lid="nil")
    before = Path("out.csv").read_bytes()
    assert ("--targets" in relax(*again, status=2).err, Path("out.csv").read_bytes()) == (True, before)


def test_corrections_teach_the_clues_to_a_product_that_shares_no_word(relax):
    """These users call whatever is described nil, against the hand-set weights, and whatever is bought an aspect."""

    def product(name, described, bought):
        said = [f"The {noun} is good." for noun in described] + [f"I bought a good {noun}." for noun in bought]
        return reviews(f"{name}.txt", *said * 2)

    names = ["".join(letters) + "et" for letters in itertools.product("bdfgkmpt", "aou", "lnrz", "bdgkp")]
    described, bought = (names[:200], ["strap", "zip", "pocket"]), (names[200:400], ["coat", "hat", "scarf"])
    given = [f"one,{noun},{label}" for nouns, label in ((described, "nil"), (bought, "aspect")) for noun in nouns[0]]
    Path("t.csv").write_text("\n".join(["product,target,label", *given]))
    second = product("two", described[1], bought[1]), "--lexicon", "vader"
    assert labels(relax("opinions", *second), *described[1]) == ["aspect"] * 3
    relax("opinions", product("one", described[0], bought[0]), "--lexicon", "vader", "--targets", "t.csv", "--kb", "k")
    assert labels(relax("opinions", *second, "--kb", "k"), *described[1], *bought[1]) == ["nil"] * 3 + ["aspect"] * 3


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
        ("pros,cons\nThe lid is good,The lid is very good\n", [], "--text-column"),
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
    rows = [f"<i>pan,part {k},aspect,50,{40 - k},{k % 3},It is good <b>today.," for k in range(20)]
    rows.append("<i>pan,lid,aspect,9,1,8,The lid is bad.,It shuts well.")
    rows.append("<i>pan,crêpe-pan,entity,99,0,99,,")
    Path("out.csv").write_text(
        "\n".join(["product,target,label,mentions,positive,negative,example,positive_example", *rows])
    )
    relax("report", "out.csv")
    assert "<i>pan" in open_file(page)
    shown = page.locator("tbody tr:visible th b")
    assert (shown.first.inner_text(), shown.count(), fits_a_phone(page)) == ("lid", 12, True)
    assert page.locator(".complaints p").all_inner_texts() == ["“The lid is bad.”"]
    assert page.locator(".praise p").first.inner_text() == "“It shuts well.”"
    page.get_by_role("searchbox").fill("Part 18")
    assert shown.all_inner_texts() == ["part 18"]
    page.get_by_role("searchbox").fill("crepepans")
    assert shown.all_inner_texts() == ["crêpe-pan"]
    page.get_by_role("searchbox").fill("kettle")
    assert (shown.count(), page.get_by_role("status").inner_text()) == (0, "No product or aspect has that in its name.")
    page.get_by_role("searchbox").fill("")
    assert shown.count() == 12
    page.get_by_role("button", name="Most praise").click()
    page.get_by_role("button", name="Show all").click()
    assert shown.all_inner_texts() == [*(f"part {k}" for k in range(20)), "lid", "crêpe-pan"]
