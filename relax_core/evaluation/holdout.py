"""Measures the methods on a user's own tasks, by hiding known labels.

A node is hidden in every task at once, and each run has an empty scratch knowledge base. Otherwise
memory would hand back the hidden labels, and look perfect.
"""

import dataclasses
import operator
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from relax_core.errors import InputError
from relax_core.evaluation.scratch import Scratch
from relax_core.features.reuse import forget, reusing
from relax_core.graph.sweep import Progress, unwatched
from relax_core.learn import auto
from relax_core.learn.inputs.evidence import gather_evidence
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.stack.blend import FEWEST_TO_CALIBRATE
from relax_core.learn.stack.cross_fitting import FITS
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.columns import Columns
from relax_core.task.result import ResultArrays
from relax_core.task.schema import Options
from relax_core.task.task import TaskArrays

PRIOR, CLASSIC, AUTO, ALONE = "prior alone", "classic", "auto", "auto without memory"
NO_COLUMNS, NO_GRAPH = "auto without columns", "auto without the graph"
_TRAINED = (
    "the known nodes' priors look as if a classifier was trained on them, so each was scored with the prior of a "
    "like unknown node. The figures are estimates; out-of-fold priors would make them measurements."
)
_PERFECT = (
    "the priors give nearly every known label. If a classifier was trained on those nodes, these figures are far too "
    "high, and nothing here can show by how much. Give out-of-fold priors, or the columns themselves."
)
_SELECTED = (
    "the known labels are plainly no random sample. Accuracy on them says little of the other nodes, and in the "
    "average precision every unknown node counts as a miss."
)
_UNDATED = (
    "the labels have no dates, so this cannot walk forward. Each task is shown labels that may have come later, "
    "and the figures may be too high. Say in a column known_from when each arrived."
)
_RANKED = "a ranking gives an order and no labels, so only its average precision counts."
_FOLDS = 5
_ENOUGH_HIDDEN = 2000


class TooFewKnown(InputError):
    pass


class Score(BaseModel):
    method: str
    nodes: int  # hidden labels that were scored
    distinct_nodes: int  # the same, with a node counted once however many tasks have it
    labelled: float  # the share of them that got a label; one without counts as wrong
    accuracy: float
    macro_f1: float
    calibration_error: float | None  # over ten bins; None where the method gave no confidence
    average_precision: float | None  # with --rank, the mean over tasks
    by_task: dict[str, float]  # accuracy
    notes: list[str] = []


class _Answer(NamedTuple):
    labels: tuple[str, ...]
    label: Array
    probabilities: Array
    rated: bool


@reusing()
def evaluate(tasks: Sequence[TaskArrays], progress: Progress = unwatched) -> list[Score]:
    """A score for each baseline, for `auto`, and for `auto` with each kind of evidence taken away."""
    tasks = list({(task.kb, task.id): task for task in tasks}.values())
    known = (
        pl.concat([arrays.text_column([]), *(task.ids.filter(task.known != NONE) for task in tasks)]).unique().sort()
    )
    if len(known) < 3 or _unfindable(tasks):
        raise TooFewKnown("there is too little to hide and find again. Give several nodes of each label a known label.")
    dealt = np.random.default_rng(0).permutation(len(known)) % _FOLDS
    folds = [_folds(task.ids, known, dealt) for task in tasks]
    rounds = min(-(-_ENOUGH_HIDDEN * _FOLDS // len(known)), _FOLDS, len(known))

    honest = list(map(_with_honest_priors, tasks))
    notes, tasks = [_TRAINED] * any(map(operator.is_not, honest, tasks)), honest
    notes += [_PERFECT] * any(map(_has_perfect_priors, tasks))
    selected = [auto.is_selected(task) for task in tasks]
    notes += [_SELECTED] * any(selected) + [_RANKED] * any(task.header.options.rank for task in tasks)
    notes += [_UNDATED] * (len(tasks) > 1 and all(task.time is not None for task in tasks))
    has_columns = any(task.columns or task.edge_columns for task in tasks)
    has_own = any(task.columns or task.prior is not None for task in tasks)
    methods = [PRIOR, CLASSIC, AUTO, ALONE, *[NO_COLUMNS] * has_columns, *[NO_GRAPH] * has_own]
    rows: dict[str, list[pl.DataFrame]] = {method: [] for method in methods}
    whole = {method: [_as_for(method, task) for task in tasks] for method in methods}
    first = {task.kb: at for at, task in reversed(list(enumerate(tasks)))}
    for number in range(rounds):
        forget(FITS)  # They were made on other labels.
        hidden = [(fold == number) & (task.known != NONE) for task, fold in zip(tasks, folds, strict=True)]
        labels = [_shown(task, mask, known, dealt != number) for task, mask in zip(tasks, hidden, strict=True)]
        streams = {
            method: [dataclasses.replace(task, **shown) for task, shown in zip(whole[method], labels, strict=True)]
            for method in methods
        }
        with ExitStack() as stack:
            scratch = {method: stack.enter_context(closing(Scratch(streams[method]))) for method in methods}
            for at, task in enumerate(tasks):
                progress(number * len(tasks) + at, rounds * len(tasks))
                for method in methods:
                    if method == ALONE and (task.kb is None or at == first[task.kb]):
                        rows[ALONE].append(rows[AUTO][-1])  # That had no memory either.
                    else:
                        answer = _answer(streams[method][at], task, method, partial(scratch[method].run, at))
                        rows[method].append(_outcomes(task, hidden[at], answer, selected[at]))
    return [_score(method, pl.concat(frames), notes) for method, frames in rows.items()]


def _folds(ids: pl.Series, known: pl.Series, dealt: Array) -> Array:
    return arrays.translate(arrays.locate(ids, known), dealt)


def _shown(task: TaskArrays, hidden: Array, known: pl.Series, is_shown: Array) -> dict[str, Any]:
    """The fields that hold its labels, without the hidden ones. `is_shown` is for each of the `known` ids."""
    absent = task.absent and task.absent.take(np.flatnonzero(_folds(task.absent.ids, known, is_shown)))
    return {"known": np.where(hidden, np.int16(NONE), task.known), "absent": absent}


def _with_honest_priors(task: TaskArrays) -> TaskArrays:
    """Hiding a label does not hide it from a prior that was trained on it."""
    if task.prior is None or len(task.labels) < 2:
        return task
    evidence = gather_evidence(task.changed(options=Options()), Memory(task.labels))
    if (prior := auto.trained_priors(evidence)) is None:
        return task
    replaced = (task.known != NONE) & evidence.has_prior
    return dataclasses.replace(task, prior=np.where(replaced[:, None], prior, task.prior))


def _has_perfect_priors(task: TaskArrays) -> bool:
    if task.prior is None or len(nodes := np.flatnonzero(task.known != NONE)) < FEWEST_TO_CALIBRATE:
        return False
    return bool((task.prior[nodes, task.known[nodes]] > 0.5).mean() > 0.99)


def _as_for(method: str, task: TaskArrays) -> TaskArrays:
    options = task.header.options.model_copy(update={"method": "classic" if method == CLASSIC else "auto"})
    task = task.changed(options=options, kb=None if method in (PRIOR, ALONE) else task.kb)
    if method == NO_GRAPH:
        edges = task.edges.where(np.zeros(len(task.edges), bool))
        return dataclasses.replace(task, edges=edges, forward=None, edge_columns=None)
    return dataclasses.replace(task, columns=Columns(), edge_columns=None) if method == NO_COLUMNS else task


def _unfindable(tasks: Sequence[TaskArrays]) -> bool:
    """Hiding a label's only node leaves nothing to find it by, unless there are priors."""
    if any(task.prior is not None for task in tasks):
        return False
    node_of: dict[str, str] = {}
    for task in tasks:
        for i in np.flatnonzero(task.known != NONE)[:2000].tolist():
            if node_of.setdefault(task.labels[task.known[i]], task.ids[i]) != task.ids[i]:
                return False
    return True


def _answer(task: TaskArrays, whole: TaskArrays, method: str, run: Callable[[TaskArrays], ResultArrays]) -> _Answer:
    """`whole` is the task as it was given, with the hidden labels."""
    options, n, forgetful = task.header.options, len(task.ids), task.kb != whole.kb
    if (forgetful or method == PRIOR) and (len(task.choices()) < 2 or options.rank not in (None, *task.choices())):
        return _Answer(("",), np.full(n, NONE), np.zeros((n, 1)), False)  # It gets its labels from memory.
    if method != PRIOR:
        result = run(task)
        # classic claims no confidence, but its probabilities are apt to be read as one.
        return _Answer(result.labels, result.label, result.probabilities, result.calibrated or method == CLASSIC)

    evidence = gather_evidence(task, Memory(task.choices()))
    # Counted with the hidden ones. Without them, the commonest label would be the one least often hidden.
    known = dataclasses.replace(task, known=whole.known).known_among(evidence.labels)
    counts = np.bincount(known[known != NONE], minlength=len(evidence.labels)) + 1e-3
    p = np.where(evidence.has_prior[:, None], evidence.start(), counts / counts.sum())
    return _Answer(evidence.labels, p.argmax(axis=1), p, True)


def _outcomes(task: TaskArrays, hidden: Array, answer: _Answer, selected: bool) -> pl.DataFrame:
    label, p, rank = answer.label[hidden], answer.probabilities[hidden], task.header.options.rank
    precision = None
    if rank in task.labels and rank in answer.labels:
        wanted = task.known == task.labels.index(rank)
        # Unless the others that are known stand for all others, every unknown node has to count as a miss.
        stand = ((task.known != NONE) & ~wanted).any() and not selected
        rivals = hidden if stand else hidden | ((task.known == NONE) & _of_known_kinds(task))
        precision = average_precision(answer.probabilities[rivals, answer.labels.index(rank)], wanted[rivals])
    confidence = np.where((label != NONE) & answer.rated, p.max(axis=1), np.nan).astype(np.float64)
    same = np.zeros(len(label), int)
    return pl.DataFrame(
        {
            "node": arrays.take(task.ids, np.flatnonzero(hidden)),
            "truth": arrays.named(task.labels, task.known[hidden]),
            "label": arrays.named([None, *answer.labels], label + 1),
            "confidence": confidence,
            "task": arrays.named([task.id], same),
            "precision": np.full(len(label), np.nan if precision is None else precision),
            "first": np.arange(len(label)) == 0,
        },
        nan_to_null=True,
    )


def _of_known_kinds(task: TaskArrays) -> Array:
    return np.isin(task.kinds.values, task.kinds.values[task.known != NONE]) if task.kinds else np.ones(1, bool)


def average_precision(score: Array, wanted: Array) -> float | None:
    """Nodes with the same score are taken together, so their order cannot flatter."""
    if not wanted.any():
        return None
    _, ends, found = arrays.hits_down(score, wanted)
    return float(np.sum(np.diff(found, prepend=0) * found / ends) / found[-1])


def _score(method: str, rows: pl.DataFrame, notes: list[str]) -> Score:
    rows = rows.with_columns(right=pl.col("label").eq_missing(pl.col("truth")))
    said = dict(rows["label"].value_counts().iter_rows())
    by_label = rows.group_by("truth").agg(pl.col("right").sum(), pl.len()).sort("truth")
    rated = rows.drop_nulls("confidence")
    bins = rated.group_by((pl.col("confidence") * 10).floor().clip(0, 9).alias("bin"))
    excess = bins.agg(excess=(pl.col("confidence") - pl.col("right")).sum())["excess"]
    return Score(
        method=method,
        notes=notes,
        nodes=len(rows),
        distinct_nodes=rows["node"].n_unique(),
        labelled=1 - rows["label"].null_count() / len(rows),
        accuracy=rows.select(pl.col("right").mean()).item(),
        macro_f1=float(np.mean([2 * right / (n + said.get(label, 0)) for label, right, n in by_label.iter_rows()])),
        calibration_error=float(excess.abs().sum()) / len(rated) if len(rated) else None,
        average_precision=rows.filter("first").select(pl.col("precision").mean()).item(),
        by_task=dict(rows.group_by("task", maintain_order=True).agg(pl.col("right").mean()).iter_rows()),
    )
