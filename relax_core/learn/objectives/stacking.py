"""The one stack: it makes the views stage by stage, for any objective, either to fit them or from a stored model."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from relax_core.features.feature import Origin
from relax_core.graph.states import StateLayout
from relax_core.learn import views
from relax_core.learn.inputs.model import ANSWER, FLAGS, Model, Start, Trained
from relax_core.learn.inputs.probabilities import scaled
from relax_core.learn.inputs.solution import Attributions, Solution
from relax_core.learn.objectives.objective import Fitted, Objective
from relax_core.learn.stack.base_context import BaseContext
from relax_core.learn.stack.blend import Blend
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.past import ONCE_KNOWN
from relax_core.learn.stack.scores import NO_GRAPH, Scores, Source
from relax_core.learn.stack.view import C, Stage, ViewOf
from relax_core.task.arrays import NONE, Array
from relax_core.task.schema import Relation
from relax_core.task.task import TaskArrays

RELATIONS = TypeAdapter(dict[str, Relation])
_KEPT = Source("earlier answer", is_memory=True)  # of a node that a small task only links to
_LARGEST_MARGIN = 1000  # so that it fits in a float16


def sources() -> dict[str, Source]:
    """By name."""
    return {source.name: source for source in (ONCE_KNOWN, _KEPT, *(view.source for view in views.every()))}


def with_views(context: C, objective: str, stage: Stage) -> C:
    found = ((view, view.fit(context)) for view in _by_stage(views.every(), objective)[stage])
    return context.after({view.id: _named(scores, view) for view, scores in found if scores})


def blended(context: C, objective: Objective[C]) -> Fitted[C]:
    """Fits the objective's views, and then their blend."""
    for view in views.every():
        if view.objective == objective.id:
            view.begin(context)
    for stage in Stage:
        context = with_views(objective.before(stage, context), objective.id, stage)
    return objective.fit(context)


def fit(context: Context, objective: Objective[Context]) -> Solution:
    """The known nodes' labels and probabilities are not yet fixed."""
    fitted = blended(context, objective)
    solution = _explained(fitted.context, objective, fitted.solution)
    is_named = fitted.held_out is not None and context.task.kb is not None
    solution = solution._replace(model=name_of(context.task, fitted.context)) if is_named else solution
    if not (context.states.recording and (is_named or solution.attributions)):
        return solution
    start = _as_model(fitted, objective)
    if solution.attributions:
        return solution._replace(attributions=solution.attributions._replace(fitted=start))
    if not (start and fitted.held_out):
        return solution
    return solution._replace(trained=Trained(start.model, start.states, fitted.held_out, int(context.counts.sum())))


def name_of(task: TaskArrays, context: BaseContext) -> str:
    """The same fit has the same name, on any machine and in any store."""
    return blake2b(task.digest.encode() + context.blend.weights.round(3).tobytes(), digest_size=4).hexdigest()


def model_of(
    task: TaskArrays, labels: tuple[str, ...], context: BaseContext, objective: str, decision: Any, layout: StateLayout
) -> Model:
    return Model(
        labels=labels,
        rank=task.header.options.rank,
        objective=objective,
        relations=RELATIONS.dump_json(task.header.relations).decode(),
        encoders=context.encoders.fitted,
        predictors={id: scores.predictor for id, scores in context.earlier.items()},
        weights=context.blend.weights,
        bias=context.blend.bias,
        decision=decision,
        layout=layout,
    )


def is_used(view: ViewOf[Any], model: Model) -> bool:
    return view.id in model.predictors or not view.needs_fit


def with_stored_views(context: C, model: Model) -> C:
    """A view that the model lacks, and that needs no fit, has its default weight."""
    weights = dict(zip(model.predictors, model.weights.tolist(), strict=True))
    for of_stage in _by_stage(views.every(), model.objective).values():
        found = {}
        for view in of_stage:
            if is_used(view, model) and (scores := view.predict(context, model.predictors.get(view.id))):
                found[view.id] = _named(scores, view)
        context = context.after(found)
    in_order = np.array([weights.get(id, scores.default.weight) for id, scores in context.earlier.items()])
    return context.after({}, Blend(in_order, model.bias))


def predict(context: Context, objective: type[Objective[Context]], model: Model) -> Solution:
    """With a view that the model lacks, confidence is unknown."""
    context, states = with_stored_views(context, model), context.states
    solution = objective.predict(context, model.decision)
    solution = solution._replace(calibrated=solution.calibrated and context.earlier.keys() <= model.predictors.keys())
    if len(kept := states.kept) and (answers := states.read(ANSWER)) is not None:
        solution.probabilities[kept], solution.own[kept] = scaled(answers[kept]), NONE
    _write_answers(context, solution, context.evidence.known == NONE)
    return _explained(context, objective, solution)._replace(states=states.pack(model.layout))


@lru_cache(16)
def _by_stage(every: tuple[ViewOf[Any], ...], objective: str) -> dict[Stage, list[ViewOf[Any]]]:
    return {stage: [view for view in every if view.objective == objective and view.stage is stage] for stage in Stage}


def _named(scores: Scores, view: ViewOf[Any]) -> Scores:
    return Scores(*scores[:5], view.source, view.default)


def _as_model(fitted: Fitted[Context], objective: Objective[Context]) -> Start | None:
    context, solution, held_out = fitted
    stored = {view.id for view in views.every() if view.in_models}
    if not (ids := [id for id in context.earlier if id in stored]):
        return None
    context, decision = objective.for_model(context if len(ids) == len(context.earlier) else context.only(ids))
    # A held-out node keeps what it got without its label, so that a later model can be judged against this one.
    answers, is_held_out = solution.probabilities.copy(), context.last_known()[: context.evidence.nodes] == NONE
    if held_out:
        answers[held_out.node], is_held_out[held_out.node] = held_out.probabilities, True
    _write_answers(context, solution._replace(probabilities=answers), is_held_out)
    layout = context.states.layout()
    model = model_of(context.task, context.evidence.labels, context, objective.id, decision, layout)
    return Start("", model, context.states.pack(layout))


def _write_answers(context: Context, solution: Solution, is_held_out: Array) -> None:
    context.states.write(ANSWER, solution.probabilities)
    context.states.write(FLAGS, np.array([solution.label != NONE, is_held_out]).T)


def _explained(
    context: Context, objective: Objective[Context] | type[Objective[Context]], solution: Solution
) -> Solution:
    if context.task.kb is None and not context.monitor.explaining:
        return solution
    return explained(context, solution, objective.compared(context, solution), context.states.kept)


def explained(context: BaseContext, solution: Solution, compared: tuple[Array, Array], kept: Array) -> Solution:
    """With each source's margins, which a knowledge base keeps; and with all attributions, if they were asked for.

    The `kept` nodes have an earlier answer.
    """
    nodes, labels = solution.probabilities.shape
    starts = np.arange(0, nodes * labels, labels)
    names, margins = context.blend.margins(context.earlier.values(), nodes, starts + compared[0], starts + compared[1])
    margins[:, kept] = 0
    np.minimum(np.maximum(margins, -_LARGEST_MARGIN, out=margins), _LARGEST_MARGIN, out=margins)
    solution = solution._replace(margins=dict(zip(names, margins.astype(np.float16), strict=True)))
    if not context.monitor.explaining:
        return solution

    weighted = list(zip(context.earlier.values(), context.blend.weights.astype(np.float32), strict=True))
    parts: dict[str, Array] = defaultdict(lambda: np.zeros((nodes, labels), np.float32))
    for scores, weight in weighted:
        parts[scores.source.name] += weight * scores.values
    if not solution.ordered_only:
        parts[NO_GRAPH.name] += context.blend.bias
    for part in parts.values():
        part[kept] = 0
    if len(kept):
        parts[_KEPT.name][kept] = np.log(solution.probabilities[kept] + 1e-30)

    def effects(node: int) -> Mapping[Origin, Array]:
        total: dict[Origin, Array] = defaultdict(lambda: np.zeros(labels))
        for scores, weight in weighted if node not in kept else ():
            for origin, effect in scores.effects(node).items() if scores.effects and weight else ():
                total[origin] += weight * effect
        return total

    return solution._replace(attributions=Attributions(dict(parts), effects))
