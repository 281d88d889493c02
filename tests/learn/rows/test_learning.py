"""Learning from timed rows, and answering for later ones."""

import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from relax_core.features.histories.events import Events
from relax_core.features.histories.states import MemoryStates
from relax_core.graph import threads
from relax_core.ingest.rows.schema import RowSchema
from relax_core.learn.rows import answering, sampling, walking
from relax_core.learn.rows.answering import answer
from relax_core.learn.rows.learning import learn
from relax_core.task import storable
from relax_core.task.arrays import NONE
from relax_producer import read_tasks

START, DAYS, CUT = datetime(2024, 1, 1), 100, 75
WORDS = ["parcel", "late", "thanks", "order", "when", "again", "please", "number", "hello", "account", "help", "today"]


def on(days):
    return pl.Series([START + timedelta(days=float(day)) for day in days], dtype=pl.Datetime("ms"))


def chance(logits):
    return 1 / (1 + np.exp(-logits))


def table(count=2000, seed=0, shift=-1.5):
    """Rows whose label follows their amount and their shop, and each one's true chance of being bad."""
    rng = np.random.default_rng(seed)
    shop, amount = rng.integers(30, size=count), rng.normal(size=count)
    p = chance(shift + amount + rng.normal(size=30)[shop])
    rows = pl.DataFrame(
        {
            "id": [f"r{k}" for k in rng.permutation(count)],
            "time": on(np.sort(rng.uniform(0, DAYS, count))),
            "shop": [f"s{k}" for k in shop],
            "amount": amount,
            "label": np.where(rng.random(count) < p, "bad", "ok"),
        }
    )
    return rows, p


def task_of(rows, **keywords):
    [task] = read_tasks(rows, **{"rows": True, "link": ["shop"], "time_column": "time", "delay": "1d"} | keywords)
    return task


def learned_from(rows, **keywords):
    task = task_of(rows, **keywords)
    return task, learn(task, task.choices())


class Forward:
    """Learns from the rows before the cut, and answers for all of them from empty states."""

    def __init__(self, rows, **keywords):
        self.rows, self.later = rows, (rows["time"] >= on([CUT])[0]).to_numpy()
        self.task, self.learned = learned_from(rows.filter(~self.later), **keywords)
        self.model, self.tables = self.learned.solution.trained.model, keywords.get("tables", ())

    def answered(self, rows=None, explaining=False):
        [task] = read_tasks(self.rows if rows is None else rows, tables=self.tables, schema=RowSchema.of(self.task))
        histories = self.learned.histories
        events, states = Events.of(task, self.model.labels), MemoryStates(histories.widths)
        return task, answer(task, self.model, histories, events, states.read, explaining=explaining)

    def scores(self, rows=None):
        """In the order of the input."""
        task, found = self.answered(rows)
        return found.solution.probabilities[task.order]

    def area(self):
        return roc_auc_score((self.rows["label"] == "bad").to_numpy()[self.later], self.scores()[self.later, 0])


@pytest.fixture(scope="module")
def usual():
    return Forward(table()[0])


def test_later_rows_are_ranked_nearly_as_well_as_by_their_true_chances(usual):
    rows, p = table()
    assert usual.area() > roc_auc_score((rows["label"] == "bad").to_numpy()[usual.later], p[usual.later]) - 0.04


def test_shuffled_labels_give_chance():
    rows, _ = table(3000)
    forward = Forward(rows.with_columns(pl.col("label").shuffle(seed=0)))
    assert forward.area() == pytest.approx(0.5, abs=0.06)
    assert forward.scores()[forward.later, 0].std() < 0.04


def test_shuffled_rows_and_more_threads_change_nothing(usual, monkeypatch):
    monkeypatch.setattr(threads, "_count", 3)
    _, again = learned_from(usual.rows.filter(~usual.later).sample(fraction=1, shuffle=True, seed=1))
    assert storable.to_bytes(again.solution.trained.model) == storable.to_bytes(usual.model)


def test_a_score_depends_on_neither_the_batch_nor_the_future(usual, monkeypatch):
    whole = usual.scores()
    assert np.abs(usual.scores(usual.rows.head(1700)) - whole[:1700]).max() < 1e-6
    _, at_once = usual.answered()
    monkeypatch.setattr(walking, "CELLS_AT_ONCE", 300 * len(usual.learned.histories.features))
    monkeypatch.setattr(answering, "_ROWS_AT_ONCE", 83)
    task, in_pieces = usual.answered()
    assert np.abs(in_pieces.solution.probabilities[task.order] - whole).max() < 1e-6
    for part, (keys, states) in at_once.changed.items():
        assert np.array_equal(keys, in_pieces.changed[part][0])
        assert np.allclose(states, in_pieces.changed[part][1])


def test_many_rows_of_one_moment_are_scored_in_pieces(usual, monkeypatch):
    rows = usual.rows.with_columns(pl.col("time").clip(upper_bound=on([CUT])[0]))
    whole = usual.scores(rows)
    monkeypatch.setattr(walking, "CELLS_AT_ONCE", 200 * len(usual.learned.histories.features))
    assert np.abs(usual.scores(rows) - whole).max() < 1e-6


def test_many_unlabelled_rows_get_the_same_scores_in_a_second_walk(monkeypatch):
    rows = table(800)[0].with_columns(label=pl.when(pl.int_range(800) % 2 == 0).then("label"))
    _, at_once = learned_from(rows)
    monkeypatch.setattr(walking, "CELLS_AT_ONCE", 150 * len(at_once.histories.features))
    assert np.abs(learned_from(rows)[1].solution.probabilities - at_once.solution.probabilities).max() < 1e-5


def test_a_stored_model_answers_in_another_process(usual, tmp_path):
    task, expected = usual.answered()
    (tmp_path / "task").write_bytes(task.to_bytes())
    (tmp_path / "model").write_bytes(storable.to_bytes((usual.model, usual.learned.histories)))
    code = """
import sys
from relax_core.learn.rows.answering import Events, TaskArrays, answer
from relax_core.features.histories.states import MemoryStates
from relax_core.learn.arrivals import load_classes
from relax_core.task import storable
load_classes()
task = TaskArrays.from_bytes(open("task", "rb").read())
model, histories = storable.from_bytes(open("model", "rb").read())
found = answer(task, model, histories, Events.of(task, model.labels), MemoryStates(histories.widths).read)
print(found.solution.probabilities[-1, 0])
"""
    score = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert float(score) == pytest.approx(expected.solution.probabilities[-1, 0], abs=1e-6)


def test_a_thinned_common_label_leaves_the_probabilities_calibrated(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_EXAMPLES", 1500)
    rows, p = table(12_000, shift=-4)
    forward = Forward(rows)
    scores, p = forward.scores()[forward.later, 0], p[forward.later]
    top = scores > np.quantile(scores, 0.9)
    assert scores.mean() == pytest.approx(p.mean(), rel=0.2)
    assert scores[top].mean() == pytest.approx(p[top].mean(), rel=0.25)
    held_out = forward.learned.solution.trained.held_out
    assert (held_out.truth == 0).mean() == pytest.approx(p.mean(), rel=0.25)


@pytest.mark.parametrize("otherwise", [True, False])
def test_labels_that_come_early_do_not_bias_the_newest_rows(otherwise):
    rows, p = table(3000)
    lag = pl.when(pl.col("label") == "bad").then(timedelta(days=1)).otherwise(timedelta(days=20))
    rows = rows.with_columns(known_from=pl.col("time") + lag)
    stated = (pl.col("known_from") < on([DAYS])[0]) & ((pl.col("label") == "bad") | (not otherwise))
    rows = rows.with_columns(pl.when(stated).then(pl.col("label", "known_from")))
    task, learned = learned_from(rows, **({"otherwise": "ok", "delay": "20d"} if otherwise else {"delay": None}))
    waiting = learned.known[task.order] == NONE
    assert waiting.sum() > 300
    assert learned.solution.probabilities[task.order][waiting, 0].mean() == pytest.approx(p[waiting].mean(), rel=0.3)
    assert any("too recent" in note for note in learned.solution.notes)


def test_a_quiet_spell_before_the_cut_is_named_and_lowers_later_probabilities_little():
    rows, _ = table(3000)
    quiet = pl.col("time").is_between(*on([58, CUT])) & pl.Series(np.random.default_rng(3).random(3000) < 0.8)
    rows = rows.with_columns(label=pl.when(quiet).then(pl.lit("ok")).otherwise("label"))
    forward = Forward(rows.with_columns(shop="id"))
    learned = (rows["label"] == "bad").to_numpy()[~forward.later].mean()
    assert forward.scores()[forward.later, 0].mean() > 0.8 * learned
    [note] = forward.learned.solution.notes
    assert note.startswith("the share of 'bad' has ranged from ")


def test_a_steady_share_is_not_named(usual):
    assert not usual.learned.solution.notes


def test_labels_that_all_came_at_once_are_all_learned_from():
    _, learned = learned_from(table(600)[0].with_columns(known_from=on([DAYS + 1])[0]), delay=None)
    assert learned.solution.calibrated
    assert not learned.solution.notes


def test_rows_of_one_time_give_a_model_that_was_checked_on_a_random_sample():
    solution = learned_from(table(600)[0].with_columns(time=on([0])[0]))[1].solution
    _, truth, p = solution.trained.held_out
    assert roc_auc_score(truth, p[:, 1]) > 0.65
    assert "random sample" in solution.notes[0]


def test_the_blend_is_fitted_on_rows_after_every_early_label():
    time = np.arange(1000)
    sample = sampling.sampled(time, time % 2, time + 100, np.ones(1000, bool), 2)
    assert (sample.node[sample.early].max(), sample.node[sample.held_out].min()) == (649, 750)
    assert sample.example.all()


def test_dates_and_counters_are_not_learned():
    rows, _ = table(1000)
    count = pl.int_range(1000)
    label = pl.when(count < 300).then(pl.lit("bad")).otherwise("label")
    rows = rows.with_columns(label=label, meter=count * 1.37, due=pl.col("time") + timedelta(days=3))
    forward = Forward(rows, use=["meter", "due", "amount"])
    assert {"meter", "due"} <= {column.name for column in forward.task.columns.named}
    moved = rows.with_columns(pl.col("time", "due") - timedelta(weeks=70), pl.col("id") + "x")
    assert np.abs(forward.scores(moved) - forward.scores()).max() < 1e-4
    task, found = forward.answered(explaining=True)
    assert "meter" not in {origin.column for origin in found.solution.attributions.effects(task.order[10])}


def test_attributions_add_up_to_the_score_and_name_what_raised_it(usual, monkeypatch):
    task, found = usual.answered(explaining=True)
    p, (parts, effects, *_) = found.solution.probabilities, found.solution.attributions
    total = sum(parts.values())
    assert np.allclose(total[:, 0] - total[:, 1], np.log(p[:, 0] / p[:, 1]), atol=1e-3)
    largest = task.order[usual.rows["amount"].arg_max()]
    raised = {origin: effect[0] - effect[1] for origin, effect in effects(largest).items()}
    assert max(raised, key=raised.get).column == "amount"
    monkeypatch.setattr(walking, "CELLS_AT_ONCE", 500 * len(usual.learned.histories.features))
    last, made_again = task.order[-1], usual.answered(explaining=True)[1].solution.attributions.effects
    assert np.allclose(list(made_again(last).values()), list(effects(last).values()), atol=1e-5)


@pytest.mark.parametrize("labels", [5, 20])
def test_several_labels_are_learned_from_histories(labels):
    rows, rng = table(1500)[0], np.random.default_rng(1)
    usual_label = rows["shop"].str.slice(1).cast(int).to_numpy() % labels
    label = np.where(rng.random(1500) < 0.8, usual_label, rng.integers(labels, size=1500))
    forward = Forward(rows.with_columns(label=pl.Series([f"team {k:02}" for k in label])))
    p, label = forward.scores()[forward.later], label[forward.later]
    assert (accuracy := np.mean(p.argmax(axis=1) == label)) > 0.75
    assert p.max(axis=1).mean() == pytest.approx(accuracy, abs=0.08)


def test_thirty_labels_are_learned_from_a_rule_on_two_columns():
    rows, x = table(2000)[0], np.random.default_rng(1).random((6, 2000))
    label = (6 * x[0]).astype(int) * 5 + (5 * x[1]).astype(int)
    columns = {f"x{k}": each for k, each in enumerate(x)}
    forward = Forward(rows.with_columns(label=pl.Series([f"team {k:02}" for k in label]), **columns))
    assert np.mean((forward.scores().argmax(axis=1) == label)[forward.later]) > 0.8


def test_words_and_categories_are_learned():
    rows, rng = table(1200)[0].drop("amount"), np.random.default_rng(2)
    angry, channel = rng.random(1200) < 0.2, rng.choice(["mail", "phone", "chat"], 1200)
    texts = [" ".join([*rng.choice(WORDS, 8), *["refund"] * int(is_angry)]) for is_angry in angry]
    label = np.where(chance(4 * angry + 3 * (channel == "chat") - 3) > rng.random(1200), "bad", "ok")
    forward = Forward(rows.with_columns(message=pl.Series(texts), channel=channel, label=label))
    assert forward.area() > 0.86
    task, found = forward.answered(explaining=True)
    effects = found.solution.attributions.effects(task.order[angry.argmax()])
    assert max((origin for origin in effects if origin.word), key=lambda o: effects[o][0]).word == "refund"


def test_a_label_that_depends_only_on_a_history_two_joins_away_is_found():
    """A loan has a client, who owns an account, whose transactions say whether it is in trouble just then."""
    rng, clients = np.random.default_rng(0), 600
    account, trouble = rng.permutation(clients), rng.random((clients, 2)) < 0.3
    of, day = rng.integers(clients, size=18_000), rng.uniform(-20, DAYS, 18_000)
    amount = rng.normal(100, 60, len(of)) - 150 * trouble[of, (day > DAYS / 2).astype(int)]
    lent = rng.uniform(0, DAYS, clients)
    loans = pl.DataFrame(
        {
            "id": np.arange(clients),
            "time": on(lent),
            "client": [f"c{k}" for k in range(clients)],
            "sum": rng.uniform(1, 9, clients),
            "label": np.where(trouble[account, (lent > DAYS / 2).astype(int)], "bad", "ok"),
        }
    )
    tables = {
        "owners": pl.DataFrame({"client": loans["client"], "account": [f"a{k}" for k in account]}),
        "transactions": pl.DataFrame({"account": [f"a{k}" for k in of], "time": on(day), "amount": amount}),
    }
    assert Forward(loans, link=["client", "account"], tables=tables).area() > 0.95
    assert Forward(loans, link=["client"]).area() < 0.65


def test_few_labels_give_labels_with_a_note_and_no_model():
    rows = table(60)[0].with_columns(label=pl.when(pl.col("amount") > 0).then(pl.lit("bad")).otherwise(pl.lit("ok")))
    task, learned = learned_from(rows.with_columns(pl.when(pl.int_range(60) < 40).then("label")))
    solution = learned.solution
    assert (solution.trained, solution.calibrated) == (None, False)
    assert "too few labelled rows" in solution.notes[-1]
    assert np.mean(np.array(task.labels)[solution.label[task.order]][40:] == rows["label"].to_numpy()[40:]) > 0.7


@pytest.mark.parametrize("count", [3, 8])
def test_a_handful_of_rows_is_answered(count):
    rows = table(count)[0].with_columns(label=pl.Series(["bad", "ok", *[None] * (count - 2)]))
    assert np.allclose(learned_from(rows)[1].solution.probabilities.sum(axis=1), 1)


def test_one_label_alone_gives_a_ranking_or_asks_for_the_other():
    rows, p = table()
    rows = rows.with_columns(pl.when(pl.col("label") == "bad").then("label"))
    task, learned = learned_from(rows, rank="bad")
    solution, others = learned.solution, rows["label"].is_null().to_numpy()
    assert (solution.ordered_only, solution.calibrated, solution.trained) == (True, False, None)
    assert np.corrcoef(solution.probabilities[task.order][others, 0], p[others])[0, 1] > 0.7
    _, learned = learned_from(rows, labels=["bad", "ok"])
    assert np.array_equal(learned.solution.label, learned.known)
    assert "--otherwise" in learned.solution.notes[0]
