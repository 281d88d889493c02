"""`auto`: makes the views that a task's evidence allows, blends them, and decides. docs/method.md explains it."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from relax_core.model.arrays import NONE, Array
from relax_core.model.schema import Options
from relax_core.solver import blend, calibration, ranking, remembered, training_priors, views
from relax_core.solver.context import Context
from relax_core.solver.evidence import Evidence, best_label, fix_known
from relax_core.solver.kernels import adjacency
from relax_core.solver.kernels.adjacency import Adjacency
from relax_core.solver.kernels.propagation import Monitor, extend
from relax_core.solver.kernels.sweep import Progress, unwatched
from relax_core.solver.memory import Memory
from relax_core.solver.rows import softmax
from relax_core.solver.solution import Solution, Workings
from relax_core.solver.view import Origin, Stage, View

# About how many steps each kind of evidence takes, for the progress bar.
_STEPS = {"graph": 40, "prior": 12, "columns": 120, "memory": 60}


def solve(evidence: Evidence, memory: Memory, options: Options, progress: Progress, explaining: bool) -> Solution:
    has = {"graph": True, "prior": evidence.prior is not None, "columns": evidence.task.columns, "memory": memory.past}
    monitor = Monitor(progress, options.max_iterations, sum(_STEPS[name] for name in has if has[name]), explaining)
    context = Context.of(evidence, memory, monitor)
    if _has_one_label(context):
        return _from_one_label(context)

    context, notes = _with_views(context, Stage.LABELS), []
    if (prior := honest_prior(context)) is not None:
        context = dataclasses.replace(context, prior=prior)
        notes.append(training_priors.NOTE)
    context = _with_views(context, Stage.NODES, Stage.NEIGHBOURS, Stage.LINKS, Stage.STACKED)
    p, own = _decide(context, context.logits())
    label, once_known = own, None
    if past := memory.past:
        context = _with_views(dataclasses.replace(context, trust=remembered.trust(past, own)), Stage.MEMORY)
        logits = context.logits()
        if once_known := remembered.with_once_known(context, past, logits):
            logits += once_known.scores
        p, label = _decide(context, logits, with_past=True)

    # A known node's own label is what its fold said, so that later tasks' out-of-fold scores stay honest.
    known = evidence.known
    own = np.where((known == NONE) | (context.folds.copy > 0), own, np.int16(NONE))
    calibration.calibrate(p, context.blend)
    fix_known(p, known)
    return _solution(context, p, np.where(known == NONE, label, known), own, notes)._replace(
        calibrated=context.blend.left_out is not None,
        out_of_fold=context.out_of_fold,
        workings=_workings(context, once_known) if explaining else None,
    )


def trained_priors(evidence: Evidence) -> Array | None:
    """If the known nodes' priors were trained on their labels: the priors, with honest ones in their place."""
    monitor = Monitor(unwatched, Options().max_iterations, 0, False)
    return honest_prior(
        _with_views(Context.of(evidence, Memory(evidence.labels), monitor), Stage.LABELS), everyone=True
    )


def honest_prior(context: Context, everyone: bool = False) -> Array | None:
    """The same for the hidden nodes, or for `everyone` known. The views so far must have seen no prior."""
    folds, has_prior, prior = context.folds, context.evidence.has_prior, context.prior
    if prior is None or len(folds.hidden) < blend.FEWEST_TO_FIT:
        return None
    hidden, unknown = folds.hidden[has_prior[folds.hidden]], np.flatnonzero(has_prior & (folds.known == NONE))
    from_graph, truth = context.probabilities(), folds.known[hidden]
    if not training_priors.looks_trained(prior, from_graph, hidden, truth, unknown):
        return None
    prior, nodes = prior.copy(), np.flatnonzero(has_prior & (folds.known != NONE)) if everyone else hidden
    wanted = training_priors.apparent_labels(from_graph, nodes, folds.known, hidden)
    prior[nodes] = training_priors.stand_ins(prior, from_graph, hidden, truth, unknown, wanted)
    return prior


def _with_views(context: Context, *stages: Stage) -> Context:
    for stage in stages:
        context = context.after([view for family in views.families(stage) for view in family(context) if view])
    return context


def _decide(context: Context, logits: Array, with_past: bool = False) -> tuple[Array, Array]:
    """The probabilities and labels. A node that no view reached takes after its nearer neighbours."""
    evidence, folds, p = context.evidence, context.folds, softmax(logits)
    informed = (evidence.known != NONE) | evidence.has_prior
    for view in context.earlier.values():
        informed = informed if view.reached is None else informed | view.reached
    graphs = [] if informed.all() else _graphs(context, with_past)
    for graph in graphs:
        others = graph.nodes - len(p)
        rows = np.concatenate([p, np.full((others, folds.labels), 1 / folds.labels, np.float32)])
        fix_known(rows[: len(p)], np.where(folds.copy > 0, NONE, evidence.known))
        informed = np.append(informed, np.zeros(others, bool))
        informed = extend(graph.start, graph.neighbour, graph.share, graph.table, evidence.tables, rows, informed)
        p, informed = rows[: len(p)], informed[: len(p)]
    return p, np.where(informed, best_label(p), np.int16(NONE))


def _graphs(context: Context, with_past: bool) -> list[Adjacency]:
    evidence, past = context.evidence, context.memory.past
    graphs = [remembered.joined(context, past, past.links)] if with_past and past else []
    if len(evidence.tables) > 1:
        return [*graphs, adjacency.build(evidence.nodes, evidence.edges, evidence.table_of)]
    return graphs or [context.graph]


def _has_one_label(context: Context) -> bool:
    """Whether known labels of one kind are all the evidence. They would only say that everything is of that kind."""
    evidence, past = context.evidence, context.memory.past
    guessed = evidence.has_prior[evidence.known == NONE].any() or (past is not None and past.own.any())
    return bool(np.count_nonzero(context.all_counts) < 2 and not guessed and len(evidence.tables) == 1)


def _from_one_label(context: Context) -> Solution:
    evidence, labels, notes = context.evidence, context.folds.labels, []
    p, rank = np.full((evidence.nodes, labels), 1 / labels, np.float32), evidence.task.header.options.rank
    past = context.memory.past
    once = evidence.known if past is None else past.latest_known[: evidence.nodes]
    given = np.where(evidence.known == NONE, once, evidence.known)
    if (label := ranking.ranked_label(context)) is not None:
        chance = ranking.chances(context, label)
        p[:] = ((1 - chance) / (labels - 1))[:, None]
        p[:, label] = chance
        notes.append(f"only {rank!r} is known, so the probabilities give an order, and are not chances.")
    elif rank is not None:
        notes.append(f"no node here or nearby in memory is known as {rank!r}, so the order means nothing.")
    elif context.all_counts.any() and (given == NONE).any():
        name = evidence.labels[context.all_counts.argmax()]
        notes.append(f"only {name!r} is known, so no other node is labelled. To order them, pass --rank {name}.")
    remembered.favour(p, once)
    fix_known(p, evidence.known)
    return _solution(context, p, given, np.full(len(p), NONE, np.int16), notes)


def _solution(context: Context, p: Array, label: Array, own: Array, notes: Sequence[str]) -> Solution:
    sweeps, most = context.monitor.longest, context.evidence.task.header.options.max_iterations
    return Solution(p, label, own, min(sweeps, most), sweeps <= most, notes=tuple(notes))


def _workings(context: Context, once_known: View | None) -> Workings:
    weighted = [
        *zip(context.earlier.values(), context.blend.weights, strict=True),
        *([(once_known, 1)] if once_known else []),
    ]
    parts = {view.name: weight * view.scores for view, weight in weighted}
    parts[f"{blend.NO_EVIDENCE}: bias"] = np.broadcast_to(
        context.blend.bias, (context.evidence.nodes, context.folds.labels)
    )

    def effects(node: int) -> Mapping[Origin, Array]:
        total: dict[Origin, Array] = defaultdict(lambda: np.zeros(context.folds.labels))
        for view, weight in weighted:
            for origin, effect in view.effects(node).items() if view.effects and weight else ():
                total[origin] += weight * effect
        return total

    return Workings(parts, context.monitor.moves or {}, effects)
