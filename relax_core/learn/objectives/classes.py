"""Classes: a label for each node, by log loss on hidden labels, with a calibrated confidence."""

from dataclasses import dataclass

import numpy as np

from relax_core.graph import adjacency
from relax_core.graph.adjacency import Adjacency
from relax_core.graph.propagation import extend
from relax_core.learn.bias import training_priors
from relax_core.learn.bias.diagnosis import Diagnosis, Kind, diagnose
from relax_core.learn.inputs.evidence import best_label, fix_known
from relax_core.learn.inputs.model import ANSWER, FLAGS, IS_LABELLED, HeldOut
from relax_core.learn.inputs.probabilities import softmax, with_runner_up
from relax_core.learn.inputs.solution import Solution
from relax_core.learn.objectives.objective import Fitted
from relax_core.learn.ranking import suspects
from relax_core.learn.stack import blend, past
from relax_core.learn.stack.calibration import Calibration
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.view import CLASSES, Stage
from relax_core.task.arrays import NONE, Array
from relax_core.task.storable import storable

# So that no one label that was given wrongly decides between two models.
_LEAST_PROBABILITY = 1e-4


@storable("classes")
@dataclass(frozen=True)
class Decision:
    """Turns the blend's probabilities into the final ones, row by row."""

    diagnosis: Diagnosis
    calibration: Calibration | None

    @classmethod
    def of(cls, diagnosis: Diagnosis, context: Context) -> "Decision":
        # Accuracy on the known nodes is that of the others only if they are a random sample.
        return cls(diagnosis, Calibration.fit(context.blend) if diagnosis.kind == Kind.RANDOM else None)

    def solution(self, context: Context, p: Array, label: Array, own: Array) -> Solution:
        """The arrays are changed in place."""
        evidence = context.evidence
        if self.calibration:
            self.calibration.apply(p)
        if self.diagnosis.factors is not None:
            at = context.asked[context.last_known()[context.asked] == NONE]
            blended = label[at]
            p[at], label[at] = self.diagnosis.apply(p[at], blended, evidence.start()[at], evidence.has_prior[at])
            own[at[(label[at] == NONE) | (label[at] != blended)]] = NONE
        if (rank := context.task.header.options.rank) is not None:
            suspects.withhold_labels(context, evidence.labels.index(rank), p, label)
        return Solution(p, label, own, calibrated=bool(self.calibration), notes=self.diagnosis.notes(evidence.labels))


class Classes:
    id = CLASSES

    def __init__(self) -> None:
        self._notes, self._diagnosis = list[str](), Diagnosis(Kind.RANDOM)
        self._without_memory: tuple[Array, Array] | None = None

    def before(self, stage: Stage, context: Context) -> Context:
        if stage is Stage.NODES and (prior := honest_prior(context)) is not None:
            self._notes.append(training_priors.NOTE)
            return context.changed(prior=prior)
        if stage is Stage.MEMORY:
            self._without_memory = _decide(context)
            if remembered := context.memory.past:
                return context.changed(trust=past.trust(remembered, self._without_memory[1]))
        return context

    def fit(self, context: Context) -> Fitted[Context]:
        assert self._without_memory
        (p, label), known, out_of_fold = self._without_memory, context.evidence.known, context.out_of_fold
        # A known node's own label is what its fold said, so that later tasks' out-of-fold scores stay honest.
        own = np.where((known == NONE) | (context.folds.copy > 0), label, np.int16(NONE))
        if offset := past.once_known(context):
            context = context.after({"once_known.label": offset}, context.blend.plus(1))
        if context.memory.past or context.memory.examples:
            p, label = _decide(context, with_past=True)

        self._diagnosis, held_out = diagnose(context, p), None
        solution = Decision.of(self._diagnosis, context).solution(context, p, label, own)
        if (left_out := context.blend.left_out) and (count := len(out_of_fold.node)) >= blend.FEWEST_TO_CALIBRATE:
            held_out = HeldOut(out_of_fold.node, out_of_fold.truth, softmax(left_out.logits[:count].astype(np.float32)))
        # Later tasks' blends are fitted on these scores too, and would take over their bias.
        kept = out_of_fold if self._diagnosis.kind == Kind.RANDOM else None
        return Fitted(context, solution._replace(notes=(*self._notes, *solution.notes), out_of_fold=kept), held_out)

    def for_model(self, context: Context) -> tuple[Context, Decision]:
        return context, Decision.of(self._diagnosis, context)

    @staticmethod
    def predict(context: Context, decision: Decision) -> Solution:
        p, label = _decide(context)
        solution = decision.solution(context, p, label, label.copy())
        if decision.diagnosis.factors is not None and (flags := context.states.read(FLAGS)) is not None:
            kept = context.states.kept
            label[kept[flags[kept, IS_LABELLED] == 0]] = NONE  # A label that was withheld stays so.
        return solution

    @staticmethod
    def compared(context: Context, solution: Solution) -> tuple[Array, Array]:
        return with_runner_up(solution.probabilities, solution.probabilities.argmax(axis=1))

    @staticmethod
    def losses(held_out: HeldOut) -> Array:
        right = held_out.probabilities[np.arange(len(held_out.truth)), held_out.truth]
        return np.asarray(-np.log(np.maximum(right, _LEAST_PROBABILITY), dtype=np.float64))


def honest_prior(context: Context, everyone: bool = False) -> Array | None:
    """Replaces priors that leak their training labels: those of the hidden nodes, or of `everyone` known.

    None if they do not leak. The views so far must have seen no prior.
    """
    folds, has_prior, prior = context.folds, context.evidence.has_prior, context.prior
    if prior is None or len(folds.hidden) < blend.FEWEST_TO_FIT:
        return None
    hidden, unknown = folds.hidden[has_prior[folds.hidden]], np.flatnonzero(has_prior & (folds.known == NONE))
    from_graph, truth = context.probabilities(), folds.known[hidden]
    if not training_priors.leaks_labels(prior, from_graph, hidden, truth, unknown):
        return None
    prior, nodes = prior.copy(), np.flatnonzero(has_prior & (folds.known != NONE)) if everyone else hidden
    wanted = training_priors.apparent_labels(from_graph, nodes, folds.known, hidden)
    prior[nodes] = training_priors.stand_ins(prior, from_graph, hidden, truth, unknown, wanted)
    return prior


def _decide(context: Context, with_past: bool = False) -> tuple[Array, Array]:
    """The probabilities and labels. A node that no view reached takes after its nearer neighbours."""
    evidence, folds, p, states = context.evidence, context.folds, context.probabilities(), context.states
    informed = (evidence.known != NONE) | evidence.has_prior
    for scores in context.earlier.values():
        informed = informed if scores.reached is None else informed | scores.reached
    if (answers := states.read(ANSWER)) is not None and (flags := states.read(FLAGS)) is not None:
        p[states.kept], informed[states.kept] = answers[states.kept], flags[states.kept, IS_LABELLED] > 0
    for graph in [] if informed.all() else _graphs(context, with_past):
        others = graph.nodes - len(p)
        rows = np.concatenate([p, np.full((others, folds.labels), 1 / folds.labels, np.float32)])
        fix_known(rows[: len(p)], np.where(folds.copy > 0, NONE, evidence.known))
        informed = np.append(informed, np.zeros(others, bool))
        informed = extend(graph.start, graph.neighbour, graph.share, graph.table, evidence.tables, rows, informed)
        p, informed = rows[: len(p)], informed[: len(p)]
    return p, np.where(informed, best_label(p), np.int16(NONE))


def _graphs(context: Context, with_past: bool) -> list[Adjacency]:
    evidence = context.evidence
    graphs = [past.past_graph(context).graph] if with_past and context.memory.past else []
    if len(evidence.tables) > 1:
        return [*graphs, adjacency.build(evidence.nodes, evidence.edges, evidence.table_of)]
    return graphs or [context.graph.graph]
