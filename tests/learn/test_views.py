"""Each view finds hidden labels where its evidence holds them, and never sees the label that it is scored on."""

import dataclasses
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from builders import learn
from graphs import ALIKE, UNLIKE, UNRELATED, Planted
from relax_core.ingest.attributes import from_json
from relax_core.learn import views
from relax_core.learn.objectives.classes import Classes
from relax_core.learn.solving import solve
from relax_core.run import remember, run
from relax_core.stores.sqlite import SqliteStore
from relax_producer import KnowledgeBase, label


def made(task, store=None):
    """The scores of every view of a task, by its id."""
    found, fit = {}, Classes.fit
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Classes, "fit", lambda self, context: found.update(context.earlier) or fit(self, context))
        solve(*remember(task, store or SqliteStore(None)))
    return found


def accuracies(planted, task, store=None, of_known=False):
    task = from_json(task) if isinstance(task, dict) else task
    truth, rows = planted.truth[task.ids.cast(pl.Int64).to_numpy()], (task.known >= 0) == of_known
    return {name: np.mean(view.values.argmax(axis=1)[rows] == truth[rows]) for name, view in made(task, store).items()}


def alike():
    planted = Planted(ALIKE)
    return accuracies(planted, planted.task())


def unlike():
    planted = Planted(UNLIKE)
    return accuracies(planted, planted.task())


def hubs():
    planted = Planted([[1, 0.3], [0.3, 0.09]])
    return accuracies(planted, planted.task(degree=12))


def priors():
    planted = Planted(ALIKE)
    planted.known[:] = False
    return accuracies(planted, planted.task(priors=planted.priors(2)))


def given_tables():
    planted, table = Planted(UNLIKE), {"0": {"1": 0.9}, "1": {"0": 0.9}}
    relations = {"rival": {"source_given_target": table, "target_given_source": table}}
    return accuracies(planted, planted.task(edges=planted.edges(6, relation="rival"), relations=relations))


def other_graph():
    teacher, pupil, store = Planted(ALIKE, share=0.5), Planted(ALIKE), SqliteStore(None)
    task = teacher.graph(teacher.numbers(2, 3), kb="k").task
    run(dataclasses.replace(task, ids="old " + task.ids), store)
    pupil.known[:] = False
    return accuracies(pupil, pupil.graph(pupil.numbers(2, 3), kb="k").task, store)


def columns():
    planted = Planted(ALIKE, share=0.3)
    return accuracies(planted, planted.graph(planted.numbers(0.8, 40), degree=8).task)


def thresholds():
    planted = Planted(np.ones((2, 2)), share=0.5)
    values = planted.rng.normal(size=(900, 3))
    values[:, 0] = np.abs(values[:, 0]) * np.sign(values[:, 1]) * (2 * planted.truth - 1)
    return accuracies(planted, planted.graph(values).task)


def words():
    planted = Planted(UNRELATED, share=0.2)
    about = [" ".join(f"w{k}" for k in planted.rng.integers(40 * y, 40 * y + 60, 6)) for y in planted.truth]
    return accuracies(planted, planted.graph(pl.DataFrame({"about": about})).task)


def shared_friends():
    planted = Planted(np.ones((2, 2)), nodes=600, share=0.3)
    return accuracies(planted, planted.graph(None, edges=planted.tastes()).task)


def stream(known=True, degree=1.5, strength=0):
    planted, store = Planted(ALIKE), SqliteStore(None)
    planted.known &= known
    *earlier, last = (planted.task(degree, planted.priors(strength) if strength else None, kb="k") for _ in range(7))
    for task in earlier:
        learn(store, task)
    return accuracies(planted, last, store)


def guessed_stream():
    return stream(False, 3, 1.5)


# The least accuracy of each view alone. Chance is a half or a third.
FINDS = {
    alike: {"graph.spread": 0.85, "graph.spread_further": 0.85, "graph.even": 0.9},
    unlike: {"learned_tables.spread": 0.9},
    hubs: {"no_graph.degree": 0.9},
    priors: {"prior.own": 0.8, "neighbours_priors.spread": 0.85},
    given_tables: {"given_tables.anchored": 0.9},
    other_graph: {"past_graphs.regression": 0.85, "past_graphs.forest": 0.85},
    columns: {
        "columns.own": 0.85,
        "neighbours_columns.guesses": 0.9,
        "neighbours_columns.hops": 0.9,
        "neighbours_columns.smoothed": 0.9,
    },
    thresholds: {
        "trees.forest": 0.7,
        "trees.boosting": 0.75,
        "trees.own_columns": 0.85,
        "neighbours_columns.kernel": 0.7,
    },
    words: {"columns.words": 0.9},
    shared_friends: {"links.rows": 0.9},
    stream: {f"{source}_edges.{name}": 0.75 for source in ("past", "recent") for name in ("spread_further", "even")},
    guessed_stream: {"counts.all": 0.85, "counts.recent": 0.85, "counts_of_neighbours.spread": 0.85},
}


@pytest.mark.parametrize("scene", FINDS, ids=lambda scene: scene.__name__)
def test_each_view_finds_the_labels_by_itself(scene):
    found = scene()
    assert {name: found.get(name, 0) for name, least in FINDS[scene].items() if found.get(name, 0) < least} == {}


def test_every_view_of_classes_is_tested_here():
    assert {view.id for view in views.every() if view.objective == Classes.id} == {
        name for least in FINDS.values() for name in least
    }


@cache
def noise():
    """All kinds of evidence, and labels that have nothing to do with any."""
    planted, store = Planted(UNRELATED, nodes=600, share=0.6), SqliteStore(None)
    first, second = (planted.graph(planted.numbers(0, 40), degree=24, kb="k").task for _ in range(2))
    run(first, store)
    return planted, second, store


def test_no_view_knows_the_label_of_a_node_that_it_is_scored_on():
    found = accuracies(*noise(), of_known=True)
    assert len(found) > 15
    assert {name: share for name, share in found.items() if share > 0.42} == {}


def test_the_order_of_the_views_changes_nothing(monkeypatch):
    _, task, store = noise()
    expected, every = made(task, store), views.every()
    monkeypatch.setattr(views, "every", lambda: every[::-1])
    for name, view in made(task, store).items():
        np.testing.assert_allclose(view.values, expected[name].values, atol=1e-3, err_msg=name)


def test_a_new_file_is_a_new_view_that_earns_its_weight_and_is_in_models_and_reasons(monkeypatch):
    """The file is the example in docs/internals.md."""
    page = (Path(__file__).parents[2] / "docs/internals.md").read_text()
    Path("id_length.py").write_text(page.split("```python\n")[1].split("```")[0])
    monkeypatch.setattr(views, "__path__", [*views.__path__, str(Path.cwd())])
    monkeypatch.setattr(views, "every", cache(views.every.__wrapped__))
    planted = Planted(np.ones((2, 2)), share=0.3)
    planted.truth = (np.arange(900) < 100).astype(int)
    assert planted.accuracy(label(planted.task(kb="k"))) > 0.97
    kb = KnowledgeBase("k")
    assert next(iter(kb.models()[0].views)) == "ids.length"
    late = label({"kb": "k", "edges": [{"source": "zz", "target": 500}, {"source": "zzz", "target": 500}]}).labels
    assert (late["zz"], late["zzz"]) == ("1", "0")
    assert "Its label rests on the length of its id." in [reason.text for reason in kb.node("zz").reasons]
