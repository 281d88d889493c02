"""`auto`: makes the views that a task's evidence allows, blends them, and decides. docs/method.md explains it."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from relax_core.features import transferable
from relax_core.graph import adjacency
from relax_core.graph.adjacency import Adjacency
from relax_core.graph.propagation import Monitor, extend
from relax_core.graph.sweep import Progress, unwatched
from relax_core.learn import views
from relax_core.learn.bias import corrections, selection, training_priors
from relax_core.learn.bias.selection import Sample
from relax_core.learn.inputs.evidence import Evidence, best_label, fix_known, gather_evidence
from relax_core.learn.inputs.memory import Memory, keeps_examples
from relax_core.learn.inputs.probabilities import softmax
from relax_core.learn.inputs.solution import Attributions, Solution
from relax_core.learn.ranking import method as ranking
from relax_core.learn.ranking.order import Order
from relax_core.learn.stack import blend, calibration, margins, remembered
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.view import Origin, Stage, View
from relax_core.learn.views import taught
from relax_core.task.arrays import NONE, Array
from relax_core.task.schema import Options
from relax_core.task.task import TaskArrays

# About how many steps each kind of evidence takes, for the progress bar.
_STEPS = {"graph": 40, "prior": 12, "columns": 120, "memory": 60}


def solve(evidence: Evidence, memory: Memory, options: Options, progress: Progress, explaining: bool) -> Solution:
    has = {"graph": True, "prior": evidence.prior is not None, "columns": evidence.task.columns, "memory": memory.past}
    monitor = Monitor(progress, options.max_iterations, sum(_STEPS[name] for name in has if has[name]), explaining)
    context = Context.of(evidence, memory, monitor)
    sample = selection.compare(context)
    if options.rank is not None and _is_a_list_of_cases(context, sample):
        solution = ranking.solve(context, evidence.labels.index(options.rank), list(_for_ranking(context, sample)))
    elif _has_one_label(context):
        solution = _from_one_label(context)
    else:
        solution = _blended(context, sample)
    if evidence.task.kb is not None and solution.examples is None and keeps_examples(evidence.task):
        known = context.last_known()[: evidence.nodes] != NONE
        examples = corrections.with_guesses(transferable.sampled(context.looks, known, known), evidence, solution.label)
        solution = solution._replace(examples=examples)
    sweeps, most = monitor.longest, options.max_iterations
    return solution._replace(iterations=min(sweeps, most), converged=sweeps <= most)


def _is_a_list_of_cases(context: Context, sample: Sample) -> bool:
    """Whether a ranking is made by its own method. With a fair sample of labels, it is the order of their chances."""
    if context.evidence.task.is_period or sample.is_suspect:
        return True
    task = context.evidence.task
    given = [task.labels[k] for k in np.unique(task.known[task.known != NONE])]
    if given == [task.header.options.rank] and context.prior is None and np.count_nonzero(context.counts) > 1:
        return True  # The other labels are all pins: verdicts on the top of such a list, and no sample.
    present = np.count_nonzero(context.all_counts)
    return present == 1 or (not present and context.prior is None and not len(context.examples_to_learn_from))


def _for_ranking(context: Context, sample: Sample) -> Iterator[Order]:
    label, counts = context.evidence.labels.index(context.evidence.task.header.options.rank or ""), context.counts
    if not sample.is_suspect and min(counts[label], counts.sum() - counts[label]) >= blend.FEWEST_TO_FIT:
        yield Order("labels: auto", _blended(context, sample).probabilities[:, label])
    elif not context.evidence.task.is_period:
        yield from (
            Order(view.name, view.scores[:, label] - view.scores.mean(axis=1)) for view in taught.views(context)
        )


def _blended(context: Context, sample: Sample) -> Solution:
    evidence, memory = context.evidence, context.memory
    context, notes = _with_views(context, Stage.LABELS), [corrections.NOTE] * context.corrected
    if (prior := honest_prior(context)) is not None:
        context = dataclasses.replace(context, prior=prior)
        notes.append(training_priors.NOTE)
    context = _with_views(context, Stage.NODES, Stage.NEIGHBOURS, Stage.LINKS, Stage.STACKED)
    p, own = _decide(context, context.logits())
    label, once_known = own, None
    if (past := memory.past) or memory.lessons:
        context = _with_views(
            dataclasses.replace(context, trust=remembered.trust(past, own) if past else 0), Stage.MEMORY
        )
        logits = context.logits()
        if past and (once_known := remembered.with_once_known(context, past, logits)):
            logits += once_known.scores
        p, label = _decide(context, logits, with_past=True)

    # A known node's own label is what its fold said, so that later tasks' out-of-fold scores stay honest.
    known = evidence.known
    own = np.where((known == NONE) | (context.folds.copy > 0), own, np.int16(NONE))
    label = np.where(known == NONE, label, known)
    if bias := selection.diagnose(sample, context, p):
        blended = label.copy()
        selection.correct(bias, sample, context, p, label)
        own[(label == NONE) | (label != blended)] = NONE
        notes.append(bias.note)
    else:
        calibration.calibrate(p, context.blend)
    fix_known(p, known)
    weighted = [*zip(context.earlier.values(), context.blend.weights, strict=True)]
    weighted += [(once_known, 1)] if once_known else []
    return Solution(
        *(p, label, own, 0, True),
        calibrated=context.blend.left_out is not None and not bias,
        notes=tuple(notes),
        out_of_fold=None if bias else context.out_of_fold,
        attributions=_workings(context, weighted) if context.monitor.explaining else None,
        leads=margins.of_views(weighted, p) if margins.are_wanted(context) else {},
    )


def trained_priors(evidence: Evidence) -> Array | None:
    """If the known nodes' priors were trained on their labels: the priors, with honest ones in their place."""
    monitor = Monitor(unwatched, Options().max_iterations, 0, False)
    return honest_prior(
        _with_views(Context.of(evidence, Memory(evidence.labels), monitor), Stage.LABELS), everyone=True
    )


def is_selected(task: TaskArrays) -> bool:
    """Whether the task's own known labels are plainly no random sample."""
    if len(task.labels) < 2:
        return False
    memory, options = (
        Memory(task.labels),
        Options(rank=task.header.options.rank if task.header.options.rank in task.labels else None),
    )
    monitor = Monitor(unwatched, options.max_iterations, 0, False)
    context = Context.of(gather_evidence(task.changed(options=options), memory), memory, monitor)
    return selection.compare(context).is_suspect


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
    guessed = guessed or len(context.examples_to_learn_from)
    return bool(np.count_nonzero(context.all_counts) < 2 and not guessed and len(evidence.tables) == 1)


def _from_one_label(context: Context) -> Solution:
    evidence, labels, notes = context.evidence, context.folds.labels, []
    p, given = np.full((evidence.nodes, labels), 1 / labels, np.float32), context.last_known()[: evidence.nodes]
    if context.all_counts.any() and (given == NONE).any():
        name = evidence.labels[context.all_counts.argmax()]
        notes.append(f"only {name!r} is known, so no other node is labelled. To order them, pass --rank {name}.")
    remembered.favour(p, given)
    fix_known(p, evidence.known)
    return Solution(p, given.copy(), np.full(len(p), NONE, np.int16), 0, True, notes=tuple(notes))


def _workings(context: Context, weighted: Sequence[tuple[View, float]]) -> Attributions:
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

    return Attributions(parts, effects)
