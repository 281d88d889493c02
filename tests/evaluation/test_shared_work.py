"""What the solves of an evaluation share changes no figure, and carries no hidden label."""

import dataclasses
import weakref
from contextlib import closing

import numpy as np
import pytest

from builders import EXAMPLES
from graphs import ALIKE, Planted
from relax_core.evaluation import holdout, scratch
from relax_core.evaluation.scratch import Scratch
from relax_core.features import reuse
from relax_core.features.reuse import reused, reusing
from relax_core.ingest.schema import settled
from relax_core.learn.stack import cross_fitting
from relax_core.run import run
from relax_core.task.arrays import NONE
from relax_producer import read_tasks
from relax_producer.common.tasks import all_as_arrays


@pytest.fixture
def days():
    nodes = [EXAMPLES / "week_owners.csv", EXAMPLES / "week_services.csv"]
    return list(map(settled, all_as_arrays(read_tasks(EXAMPLES / "week.csv", nodes=nodes, task_column="day", kb="k"))))[
        :2
    ]


def answers(monkeypatch, evaluate, tasks):
    """In the order in which they were scored: the hidden ids, and all nodes' probabilities."""
    found, outcomes = [], holdout._outcomes

    def noted(task, hidden, answer, selected):
        found.append((task.ids.filter(hidden).to_list(), answer.probabilities.copy()))
        return outcomes(task, hidden, answer, selected)

    with monkeypatch.context() as patch:
        patch.setattr(holdout, "_outcomes", noted)
        evaluate(tasks)
    return found


def test_sharing_saves_fits_and_changes_no_answer(days, monkeypatch):
    fits, fitted_all = [], cross_fitting.fitted_all
    monkeypatch.setattr(cross_fitting, "fitted_all", lambda *given: fits.append(1) or fitted_all(*given))
    shared, count = answers(monkeypatch, holdout.evaluate, days), len(fits)
    monkeypatch.setattr(scratch, "run", lambda task, store, **_: run(task, store))
    plain = answers(monkeypatch, holdout.evaluate.__wrapped__, days)
    assert count < 0.8 * (len(fits) - count)
    assert all(np.array_equal(one[1], other[1]) for one, other in zip(shared, plain, strict=True))


def test_the_labels_that_the_last_round_hides_do_not_reach_it_from_earlier_rounds(days, monkeypatch):
    before = answers(monkeypatch, holdout.evaluate, days)
    each = len(before) // 5
    hidden = [id for ids, _ in before[-each:] for id in ids]

    def relabelled(task):
        changed = task.ids.is_in(hidden).to_numpy()
        return dataclasses.replace(task, known=np.where(changed, (task.known + 1) % len(task.labels), task.known))

    after = answers(monkeypatch, holdout.evaluate, list(map(relabelled, days)))
    same = [np.array_equal(one[1], other[1]) for one, other in zip(before, after, strict=True)]
    # Only the commonest label, once for each day, is counted with the hidden ones.
    assert (same[:each].count(True), same[-each:].count(False)) == (0, len(days))


def test_a_model_is_kept_only_if_a_later_task_may_be_answered_by_it(days):
    first, second = days
    few = np.zeros(len(second.ids), bool)
    few[[*second.edges.source[:5], *second.edges.target[:5]]] = True
    late = second.keeping(few)
    late = dataclasses.replace(late, known=np.full_like(late.known, NONE))
    for later, has_model in ((second, False), (late, True)):
        with closing(Scratch([first, later])) as stream:
            fitted, answered = stream.run(0, first).summary, stream.run(1, later).summary
        assert (bool(fitted.model), answered.model, answered.kb.tasks) == (has_model, fitted.model, 1)


def test_only_the_latest_results_are_kept_and_only_while_reusing():
    def made(value, share=0.5):
        return reused("kind", share, object, np.array([value]))

    with reusing():
        first, second = made(1), made(2)
        assert (made(1), made(3) is first, made(1.0, 2) is made(1.0, 2)) == (first, False, False)
        assert (made(1) is first, made(2) is second) == (True, False)
    assert made(1) is not made(1)


def test_an_array_is_not_kept_for_its_key_but_any_other_object_is():
    inputs = [np.ones(3), set()]
    references = list(map(weakref.ref, inputs))
    with reusing():
        reused("kind", 1, object, *inputs)
        inputs.clear()
        assert [each() is None for each in references] == [True, False]


def test_fits_are_not_kept_for_a_setting_that_lost_or_for_a_later_round():
    planted, at_the_start, settings = Planted(ALIKE, nodes=200, share=0.5), [], []

    def progress(done, total):
        at_the_start.append(len(reuse._kept.get()[cross_fitting.FITS]))

    def noted(*given):
        kept = reuse._kept.get()[cross_fitting.FITS].values()
        settings.extend(len({learner for learner, _ in each.value.fits}) for each in kept)
        return outcomes(*given)

    outcomes = holdout._outcomes
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(holdout, "_outcomes", noted)
        holdout.evaluate(list(all_as_arrays(planted.graph(planted.numbers(1, 3)))), progress)
    assert (at_the_start, set(settings)) == ([0] * 5, {1})
