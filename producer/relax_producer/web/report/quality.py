"""How good a stream's labels are, as `relax evaluate` measures it, in words that need no training."""

from collections.abc import Sequence
from typing import NamedTuple

from relax_core.errors import InputError
from relax_core.evaluation import holdout as hiding
from relax_core.evaluation.backtest import (
    CHANCE,
    COMMONEST,
    Forward,
    ForwardScore,
    backtest,
    can_walk_forward,
    has_timed_rows,
)
from relax_core.evaluation.holdout import ALONE, AUTO, CLASSIC, NO_COLUMNS, NO_GRAPH, PRIOR, Score
from relax_core.graph.sweep import Progress
from relax_core.ingest.values.reading import counted
from relax_core.task.task import TaskArrays
from relax_producer.web.common.templating import percent

_NAMES = {
    AUTO: "All the evidence",
    ALONE: "Without past tasks",
    NO_COLUMNS: "Without the columns",
    NO_GRAPH: "Without the edges",
    CLASSIC: "The classic method",
    CHANCE: "A random order",
    COMMONEST: "The commonest label",
    "activity": "The most active first",
    "PageRank": "PageRank from the confirmed",
}
_PRECISION = "Average precision is the share of hits among those down to each hit, averaged over the hits."
_ROUGH = 30  # With fewer hidden nodes, the sentence says that the figure is rough.


class Quality(NamedTuple):
    sentence: str
    notes: list[str]
    method: str = ""  # how it was measured
    measure: str = ""
    methods: Sequence[tuple[str, float]] = ()
    by_task: dict[str, dict[str, float]] = {}  # noqa: RUF012  With memory, and without


def quality(tasks: Sequence[TaskArrays], shown: TaskArrays, given: Forward, progress: Progress) -> Quality:
    try:
        if has_timed_rows(tasks):
            return _of_rows(shown, given, progress)
        if can_walk_forward(tasks) and shown.header.options.method == "auto":
            return _forward(backtest(tasks, given, progress), shown)
        return _hidden(hiding.evaluate(tasks, progress), tasks, shown)
    except InputError as error:
        return Quality(
            f"It cannot be told how good this is, since {error.message.cause.split('. ')[0].rstrip('.')}.", []
        )


def _hidden(scores: Sequence[Score], tasks: Sequence[TaskArrays], shown: TaskArrays) -> Quality:
    rank, by_method = shown.header.options.rank, {score.method: score for score in scores}
    used = by_method[CLASSIC if shown.header.options.method == "classic" else AUTO]
    has_memory, has_priors = len(tasks) > 1 and shown.kb is not None, any(task.prior is not None for task in tasks)
    baseline = "The priors alone" if has_priors else _NAMES[COMMONEST if rank is None else CHANCE]
    figures = {
        name: figure
        for name in (AUTO, *[ALONE] * has_memory, NO_COLUMNS, NO_GRAPH, CLASSIC, PRIOR)
        if name in by_method
        and (figure := by_method[name].accuracy if rank is None else by_method[name].average_precision) is not None
    }
    if used.method not in figures:
        raise InputError(f"no node is known as {rank}.")
    hidden, mine, theirs = (
        counted(used.distinct_nodes, "known node"),
        *map(percent, (figures[used.method], figures.get(PRIOR))),
    )
    if rank is None:
        sentence = f"It got {mine} of the labels right when those of {hidden} were hidden from it."
        sentence += f" {baseline} would get {theirs}."
    else:
        sentence = f"When the labels of {hidden} were hidden, about {mine} of the nodes that it ranked as high as a"
        sentence += f" hidden {rank} node were {rank} too. {baseline} would give {theirs}."
    method = "A fifth of the known labels were hidden at a time, from every task and from memory."
    lines = (AUTO, ALONE) if used.method == AUTO and has_memory else (used.method,)
    return Quality(
        sentence + " With so few, that is only a rough guide." * (used.distinct_nodes < _ROUGH),
        used.notes,
        f"{method} {'A node that got no label counts as wrong.' if rank is None else _PRECISION}",
        "Right" if rank is None else "Average precision",
        [(_NAMES.get(name, baseline), figure) for name, figure in figures.items()],
        {_NAMES[name]: by_method[name].by_task for name in lines if rank is None},
    )


def _of_rows(task: TaskArrays, given: Forward, progress: Progress) -> Quality:
    from relax_core.evaluation.row_backtest import OWN_COLUMNS, backtest_rows  # A graph has no use for it.

    guess, *_, ours = scores = backtest_rows(task, given, progress)
    figures = {score.method: score.average_precision or score.accuracy or 0 for score in scores}
    names = _NAMES | {OWN_COLUMNS: "The row's own columns alone"}
    mine, theirs = percent(figures[AUTO]), percent(figures[guess.method])
    figure = f"found those that are {ours.label} with an average precision of" if ours.label else "had an accuracy of"
    method = f"{counted(ours.models, 'model')} scored the later rows in turn, with only what was known before each."
    return Quality(
        f"On {counted(ours.nodes, 'later row')}, it {figure} {mine}. {names[guess.method]} would give {theirs}.",
        ours.notes,
        f"{method} {_PRECISION}" if ours.label else method,
        "Average precision" if ours.label else "Right",
        [(names[name], figures[name]) for name in sorted(figures, key=lambda name: -figures[name])],
    )


def _forward(scores: Sequence[ForwardScore], shown: TaskArrays) -> Quality:
    by_method, rank = {score.method: score for score in scores}, shown.header.options.rank
    # A backtest always has memory, and the task on the page has it only with a knowledge base.
    used, days = by_method[AUTO if shown.kb else ALONE], f"{scores[0].horizon_days:.3g} days"
    names = _NAMES if shown.kb else _NAMES | {AUTO: "With past tasks (needs --kb)"}
    if used.hits_in_top is None:
        sentence = (
            f"Of the labels that arrived within {days} of a period, it had {percent(used.accuracy)} right beforehand."
        )
        sentence += f" The commonest label would get {percent(by_method[COMMONEST].accuracy)}."
    else:
        ours, chance = ((by_method[name].hits_in_top or 0) / used.periods for name in (used.method, CHANCE))
        sentence = f"Of the first {used.top} nodes in each period's ranking, {ours:.1f} on average were confirmed"
        sentence += f"{f' as {rank}' if rank else ''} within {days}. In a random order, {chance:.1f} would be."
    figures = [(names.get(s.method, s.method), s.average_precision or s.accuracy or 0) for s in scores]
    method = f"Each of {counted(used.periods, 'period')} was solved with only what was known by its end."
    return Quality(
        sentence + " No period learned from those before it; --kb would let them." * (not shown.kb),
        used.notes,
        method if used.top is None else f"{method} {_PRECISION}",
        "Right" if used.top is None else "Average precision",
        sorted(figures, key=lambda figure: -figure[1]),
        {names[name]: by_method[name].by_task for name in (AUTO, ALONE) if name in by_method},
    )
