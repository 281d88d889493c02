"""`auto`: fits the views that a task's evidence allows, and blends them. docs/method.md explains it."""

import numpy as np

from relax_core.graph.propagation import Monitor
from relax_core.graph.states import States
from relax_core.graph.sweep import Progress, unwatched
from relax_core.learn.bias import corrections
from relax_core.learn.bias.diagnosis import Diagnosis, Kind, diagnose
from relax_core.learn.inputs.evidence import Evidence, fix_known, gather_evidence
from relax_core.learn.inputs.examples import prior_features, sampled
from relax_core.learn.inputs.memory import Memory, keeps_examples
from relax_core.learn.inputs.model import FEWEST_FOR_A_MODEL
from relax_core.learn.inputs.solution import Solution
from relax_core.learn.objectives import stacking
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
    keeps_model = learning and not options.verdicts and np.count_nonzero(known != NONE) >= FEWEST_FOR_A_MODEL
    context = Context.of(evidence, memory, monitor, States(evidence.nodes, bool(keeps_model or explaining)))
    diagnosis = diagnose(context)
    if options.rank is not None and (task.is_period or diagnosis.kind != Kind.RANDOM):
        # With a random sample of labels, a ranking is the order of their probabilities.
        solution = stacking.fit(context, Ranking(lambda: _chances(context)))
    elif diagnosis.kind == Kind.ONE_LABEL:
        solution = _from_one_label(context, diagnosis)
    elif diagnosis.kind == Kind.CORRECTIONS:
        solution = stacking.fit(
            Context.of(evidence, memory, monitor, States(evidence.nodes, explaining), corrected=True), Classes()
        )
    else:
        solution = stacking.fit(context, Classes())
    fix_known(solution.probabilities, known)
    solution = solution._replace(label=np.where(known == NONE, solution.label, known))
    if task.kb is not None and solution.examples is None and keeps_examples(task):
        once_known = context.last_known()[: evidence.nodes] != NONE
        features = [*context.transferable, *prior_features(evidence), *corrections.features(evidence, solution.label)]
        solution = solution._replace(examples=sampled(features, once_known, once_known))
    return solution._replace(iterations=monitor.sweeps, converged=monitor.converged)


def trained_priors(evidence: Evidence) -> Array | None:
    """If the known nodes' priors were trained on their labels: the priors, with honest ones in their place."""
    context = Context.of(evidence, Memory(evidence.labels), Monitor(unwatched, Options().max_iterations))
    return honest_prior(stacking.with_views(context, CLASSES, Stage.LABELS), everyone=True)


def is_selected(task: TaskArrays) -> bool:
    """Whether the task's own known labels are plainly no random sample."""
    if len(task.labels) < 2:
        return False
    memory, rank = Memory(task.labels), task.header.options.rank
    options = Options(rank=rank if rank in task.labels else None)
    evidence = gather_evidence(task.changed(options=options), memory)
    context = Context.of(evidence, memory, Monitor(unwatched, options.max_iterations))
    return diagnose(context).kind in (Kind.COVARIATE_SHIFT, Kind.UNVERIFIED)


def _chances(context: Context) -> Array | None:
    """Of the ranked label, where a period has a fair sample of both."""
    label, counts = context.evidence.labels.index(context.task.header.options.rank or ""), context.counts
    if diagnose(context).kind != Kind.RANDOM or min(counts[label], counts.sum() - counts[label]) < blend.FEWEST_TO_FIT:
        return None
    if context.states.recording:  # This fit is no part of the model.
        context = Context.of(context.evidence, context.memory, context.monitor)
    # The known nodes' stay out of fold, since the ranking is calibrated and judged on them.
    return stacking.fit(context, Classes()).probabilities[:, label]


def _from_one_label(context: Context, diagnosis: Diagnosis) -> Solution:
    """Spreading would give every node that label, so only those that once had one get it."""
    evidence, labels = context.evidence, context.folds.labels
    p, given = np.full((evidence.nodes, labels), 1 / labels, np.float32), context.last_known()[: evidence.nodes]
    past.favour(p, given)
    notes = diagnosis.notes(evidence.labels) if (given == NONE).any() else ()
    return Solution(p, given.copy(), np.full(len(p), NONE, np.int16), notes=notes)
