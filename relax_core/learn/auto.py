"""`auto`: fits the views that a task's evidence allows, and blends them. docs/method.md explains it."""

import numpy as np

from relax_core.graph.propagation import Monitor
from relax_core.graph.states import States
from relax_core.graph.sweep import Progress, unwatched
from relax_core.learn import stacking
from relax_core.learn.bias import corrections, selection
from relax_core.learn.bias.selection import Sample
from relax_core.learn.inputs.evidence import Evidence, fix_known, gather_evidence
from relax_core.learn.inputs.examples import sampled
from relax_core.learn.inputs.memory import Memory, keeps_examples
from relax_core.learn.inputs.solution import Solution
from relax_core.learn.objectives.classes import Classes, honest_prior
from relax_core.learn.objectives.ranking import Ranking
from relax_core.learn.stack import blend, past
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.view import CLASSES, Stage
from relax_core.task.arrays import NONE, Array
from relax_core.task.schema import Options
from relax_core.task.task import TaskArrays

# About how many steps each kind of evidence takes, for the progress bar.
_STEPS = {"graph": 40, "prior": 12, "columns": 120, "memory": 60}


def solve(evidence: Evidence, memory: Memory, progress: Progress, learning: bool, explaining: bool) -> Solution:
    """With `learning`, the solution has a model, if the task's labels are enough for one."""
    task, known, options = evidence.task, evidence.known, evidence.task.header.options
    has = {"graph": True, "prior": evidence.prior is not None, "columns": task.columns, "memory": memory.past}
    monitor = Monitor(progress, options.max_iterations, sum(_STEPS[name] for name in has if has[name]), explaining)
    # Verdicts on a task's own guesses are no sample that another node could be labelled by.
    keeps_model = learning and not options.verdicts and np.count_nonzero(known != NONE) >= blend.FEWEST_TO_CALIBRATE
    context = _context(evidence, memory, monitor, States(evidence.nodes, bool(keeps_model)))
    sample = selection.compare(context)
    if options.rank is not None and _is_a_list_of_cases(context, sample):
        solution = stacking.fit(context, Ranking(_chances(context, sample)))
    elif _has_one_label(context):
        solution = _from_one_label(context)
    else:
        solution = stacking.fit(context, Classes(sample))
    fix_known(solution.probabilities, known)
    solution = solution._replace(label=np.where(known == NONE, solution.label, known))
    if task.kb is not None and solution.examples is None and keeps_examples(task):
        once_known = context.last_known()[: evidence.nodes] != NONE
        examples = sampled(context.transferable, once_known, once_known)
        solution = solution._replace(examples=corrections.with_guesses(examples, evidence, solution.label))
    return solution._replace(iterations=monitor.sweeps, converged=monitor.converged)


def trained_priors(evidence: Evidence) -> Array | None:
    """If the known nodes' priors were trained on their labels: the priors, with honest ones in their place."""
    context = _context(evidence, Memory(evidence.labels), Monitor(unwatched, Options().max_iterations))
    return honest_prior(stacking.with_views(context, CLASSES, Stage.LABELS), everyone=True)


def is_selected(task: TaskArrays) -> bool:
    """Whether the task's own known labels are plainly no random sample."""
    if len(task.labels) < 2:
        return False
    memory, rank = Memory(task.labels), task.header.options.rank
    options = Options(rank=rank if rank in task.labels else None)
    evidence = gather_evidence(task.changed(options=options), memory)
    return selection.compare(_context(evidence, memory, Monitor(unwatched, options.max_iterations))).is_suspect


def _context(evidence: Evidence, memory: Memory, monitor: Monitor, states: States | None = None) -> Context:
    corrected = evidence.task.header.options.rank is None and corrections.are_known(evidence, memory)
    return Context.of(evidence, memory, monitor, states, corrected)


def _is_a_list_of_cases(context: Context, sample: Sample) -> bool:
    """Whether a ranking has its own objective. With a fair sample of labels, it is the order of their chances."""
    task = context.task
    if task.is_period or sample.is_suspect:
        return True
    given = [task.labels[k] for k in np.unique(task.known[task.known != NONE])]
    if given == [task.header.options.rank] and context.prior is None and np.count_nonzero(context.counts) > 1:
        return True  # The other labels are all pins: verdicts on the top of such a list, and no sample.
    present = np.count_nonzero(context.all_counts)
    return present == 1 or (not present and context.prior is None and not len(context.examples_to_learn_from))


def _chances(context: Context, sample: Sample) -> Array | None:
    """Of the ranked label, where a period has a fair sample of both."""
    label, counts = context.evidence.labels.index(context.task.header.options.rank or ""), context.counts
    if sample.is_suspect or min(counts[label], counts.sum() - counts[label]) < blend.FEWEST_TO_FIT:
        return None
    context = Context.of(context.evidence, context.memory, context.monitor)
    p = stacking.fit(context, Classes(sample)).probabilities
    fix_known(p, context.evidence.known)
    return p[:, label]


def _has_one_label(context: Context) -> bool:
    """Whether known labels of one kind are all the evidence. They would only say that everything is of that kind."""
    if np.count_nonzero(context.all_counts) > 1:
        return False
    evidence, remembered = context.evidence, context.memory.past
    guessed = evidence.has_prior[evidence.known == NONE].any() or (remembered is not None and remembered.own.any())
    return not guessed and not len(context.examples_to_learn_from) and len(evidence.tables) == 1


def _from_one_label(context: Context) -> Solution:
    evidence, labels, notes = context.evidence, context.folds.labels, []
    p, given = np.full((evidence.nodes, labels), 1 / labels, np.float32), context.last_known()[: evidence.nodes]
    if context.all_counts.any() and (given == NONE).any():
        name = evidence.labels[context.all_counts.argmax()]
        notes.append(f"only {name!r} is known, so no other node is labelled. To order them, pass --rank {name}.")
    past.favour(p, given)
    return Solution(p, given.copy(), np.full(len(p), NONE, np.int16), notes=tuple(notes))
