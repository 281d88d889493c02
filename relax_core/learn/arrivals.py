"""Labels nodes that come late, with a stored model and their neighbours' states. No learner is fitted."""

import dataclasses
import json
from typing import Any

import numpy as np

from relax_core.errors import Damaged
from relax_core.graph.propagation import Monitor
from relax_core.graph.states import PackedStates, StatesOfAModel
from relax_core.graph.sweep import Progress, unwatched
from relax_core.ingest.values.reading import counted
from relax_core.learn import views
from relax_core.learn.inputs.evidence import Evidence, fix_known, gather_evidence
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.inputs.model import Model, Start, described
from relax_core.learn.inputs.probabilities import scaled
from relax_core.learn.inputs.solution import Attributions, Solution
from relax_core.learn.objectives import stacking
from relax_core.learn.objectives.classes import Classes
from relax_core.learn.objectives.objective import Objective
from relax_core.learn.objectives.ranking import Ranking
from relax_core.learn.objectives.rows import Rows
from relax_core.learn.stack import past
from relax_core.learn.stack.context import Context
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.schema import Header
from relax_core.task.storable import replaced
from relax_core.task.task import Edges, TaskArrays

_OF_GRAPHS: dict[str, type[Objective[Context]]] = {Classes.id: Classes, Ranking.id: Ranking}
OBJECTIVES: dict[str, type[Objective[Any]]] = {**_OF_GRAPHS, Rows.id: Rows}
_UNSEEN = "its edges name {} that the knowledge base has not seen. If an old one was meant, check the id."
_STATELESS = (
    "most nodes that it links to are outside the model's graph, or have left the window, so its labels have no "
    "confidence. To take them in, send them again in one task with enough labels, or run `relax kb train`."
)


def load_classes() -> None:
    """Those that a stored model may hold. A view may bring its own."""
    views.every()


def can_use(model: Model) -> bool:
    """Not if it was fitted with a view that this installation lacks."""
    return model.objective in OBJECTIVES and model.predictors.keys() <= {view.id for view in views.every()}


def check(model: Model) -> None:
    """Has it answer for two nodes, which shows whether its parts fit each other. For one that comes from outside."""
    if not can_use(model) or model.objective not in _OF_GRAPHS:
        return
    ids, pair = arrays.text_column(["new", "old"]), np.arange(2, dtype=np.int32)
    edges, unknown = Edges(pair[:1], pair[1:], np.ones(1), np.zeros(1, np.int16)), np.full(2, NONE, np.int16)
    try:
        header = Header.parse({"options": {"rank": model.rank}, "relations": json.loads(model.relations)})
        task = TaskArrays("", header, "", ids, pair, model.labels, unknown, None, (), edges)
        start = Start("", model, PackedStates(pair[1:], np.zeros((1, len(model.layout.stored)), np.uint16)))
        memory = Memory(task.choices(), start=start)
        with np.errstate(all="ignore"):
            solve(gather_evidence(task, memory), memory, start, unwatched, explaining=False)
    except Exception as error:  # Arrays that do not fit fail in every way.
        raise Damaged.record("a model") from error


def with_relations(task: TaskArrays, start: Start) -> TaskArrays:
    """A relation has the tables that it had in training, unless the task gives its own."""
    if not task.relations:
        return task
    return task.changed(relations=stacking.RELATIONS.validate_json(start.model.relations) | task.header.relations)


def solve(
    evidence: Evidence, memory: Memory, start: Start, progress: Progress, explaining: bool, asked: Array | None = None
) -> Solution:
    """Of the nodes that have a state, the `asked` ones are scored again: by default, those that the task describes."""
    model, last_known = start.model, memory.last_known(evidence.known)
    states = StatesOfAModel(model.layout, start.states, described(evidence.task) if asked is None else asked)
    monitor = Monitor(progress, evidence.task.header.options.max_iterations, 0, explaining)
    at = arrays.positions(model.labels, evidence.labels)
    # A label that was once known counts as known, since a neighbour that is only named could not show otherwise.
    narrowed = _narrowed(replaced(evidence, known=last_known), model.labels, at)
    context = Context.of(narrowed, Memory(model.labels, start=start), monitor, states)
    solution = stacking.predict(context, _OF_GRAPHS[model.objective], model)
    if not np.isfinite(solution.probabilities).all():  # It would spread, through the new states.
        raise Damaged.record("a model or its states")
    solution = _widened(solution, evidence.labels, at) if len(at) < len(evidence.labels) else solution
    if solution.attributions:
        solution = solution._replace(attributions=solution.attributions._replace(fitted=start))
    past.favour(solution.probabilities, last_known)
    fix_known(solution.probabilities, evidence.known)
    label, own = (
        np.where(last_known == NONE, solution.label, last_known),
        np.where(last_known == NONE, solution.own, np.int16(NONE)),
    )
    if start.stateless is not None and start.stateless.sum() > len(states.kept):
        solution = solution._replace(calibrated=False, notes=(*solution.notes, _STATELESS))
    # Where no node has a row, the late node itself is named only by its edges.
    unseen = np.count_nonzero((in_edges := evidence.task.only_in_edges()) & ~start.seen(evidence.nodes))
    if unseen and not in_edges.all():
        solution = solution._replace(notes=(*solution.notes, _UNSEEN.format(counted(int(unseen), "node"))))
    return solution._replace(
        model=start.name, label=label, own=own, iterations=monitor.sweeps, converged=monitor.converged
    )


def _narrowed(evidence: Evidence, labels: tuple[str, ...], at: Array) -> Evidence:
    """To the model's labels, which lie `at` these places among the task's."""
    if len(labels) == len(evidence.labels):
        return evidence
    return dataclasses.replace(
        evidence,
        labels=labels,
        known=arrays.translate(evidence.known, arrays.positions(evidence.labels, labels)),
        prior=None if evidence.prior is None else scaled(evidence.prior.take(at, axis=1) + np.float32(1e-9)),
        tables=scaled(evidence.tables.take(at, axis=1).take(at, axis=2)),
    )


def _widened(solution: Solution, labels: tuple[str, ...], at: Array) -> Solution:
    def wide(values: Array) -> Array:
        found = np.zeros((*values.shape[:-1], len(labels)), values.dtype)
        found[..., at] = values
        return found

    if (narrow := solution.attributions) and (effects := narrow.effects):
        parts = {source: wide(part) for source, part in narrow.parts.items()}
        attributions = Attributions(parts, lambda node: {key: wide(each) for key, each in effects(node).items()})
        solution = solution._replace(attributions=attributions)
    new = ", ".join(map(repr, np.delete(np.array(labels, object), at)))
    return solution._replace(
        probabilities=wide(solution.probabilities),
        label=arrays.translate(solution.label, at),
        own=arrays.translate(solution.own, at),
        notes=(
            *solution.notes,
            f"the model has not learned {new:.200}, and gives that to no node. Run `relax kb train`.",
        ),
    )
