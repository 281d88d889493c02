"""Nodes that are explained together have the reasons that each has alone."""

import pytest

from builders import EXAMPLES
from relax_core.explain.explainer import Explainer
from relax_core.explain.weighing import Batch
from relax_core.learn import arrivals
from relax_core.stores.sqlite import SqliteStore
from relax_producer import read_tasks
from relax_producer.common.tasks import all_as_arrays

FRAUD = EXAMPLES / "fraud"


@pytest.mark.parametrize(
    ("edges", "nodes", "options", "label"),
    [
        (
            EXAMPLES / "week.csv",
            [EXAMPLES / "week_owners.csv", EXAMPLES / "week_services.csv"],
            {"task_column": "day"},
            "search",
        ),
        (
            FRAUD / "log.csv",
            [FRAUD / "accounts.csv", FRAUD / "cases.csv"],
            {"time_column": "time", "every": "week", "rank": "fraud"},
            "fraud",
        ),
    ],
)
def test_a_batch_takes_fewer_solves_and_changes_no_effect(monkeypatch, edges, nodes, options, label):
    explainer = Explainer.of(list(all_as_arrays(read_tasks(edges, nodes=nodes, **options)))[-2], SqliteStore(None))
    reasons, weigher, solves, solve = explainer._reasons, explainer.weigher, [], arrivals.solve
    alone = [reasons.of(node, label, weigher) for node in range(30)]
    monkeypatch.setattr(arrivals, "solve", lambda *given: solves.append(1) or solve(*given))
    batch = Batch()
    together = [reasons.later(batch, node, label, weigher, (), list) for node in range(30)]

    def effects(why):
        return {each.id: each.effect for each in why.neighbours} | {str(each): each.effect for each in why.columns}

    for one, other in zip(alone, together, strict=True):
        assert effects(other()) == pytest.approx(effects(one), abs=1e-3)
    assert 0 < len(solves) < 10
    assert any(why.reasons for why in alone)
