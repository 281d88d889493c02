"""The report on a task or a stream."""

import base64
import gzip
import itertools
import re
import shlex
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import polars as pl
from pydantic_core import to_json

from relax_core.evaluation.backtest import Forward
from relax_core.evaluation.second_process import in_second_process
from relax_core.explain.review.solved import Solved
from relax_core.graph.sweep import Progress
from relax_core.progress.stages import Stage
from relax_core.stores.base import Store
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import TaskArrays
from relax_producer.web.common.templating import percent, render
from relax_producer.web.report.files import offline
from relax_producer.web.report.findings import EXPLAINED, SEARCHED, Contents, chosen_task, investigate
from relax_producer.web.report.quality import Quality, quality

_FIRST, _NEIGHBOURS, _POINTS = 10, 8, 120
# In nodes and edges. With fewer, a second process takes longer to start than it saves; with more, memory counts.
_FEWEST_FOR_A_PROCESS, _MOST_FOR_A_PROCESS = 3000, 1_000_000
Point = tuple[float, float]  # in percent of the chart, from its top left


class Line(NamedTuple):
    name: str
    first: str
    last: str
    steps: list[tuple[Point, Point]]


def task_page(
    tasks: Sequence[TaskArrays], store: Store, task_id: str | None, given: Forward, progress: Progress
) -> str:
    """The quality is measured apart from all else, and so meanwhile."""
    chosen = chosen_task(tasks, task_id)
    measure = partial(quality, tasks, chosen, given)
    is_worth_a_process = _FEWEST_FOR_A_PROCESS <= sum(task.size for task in tasks) <= _MOST_FOR_A_PROCESS
    with in_second_process(measure) if is_worth_a_process else nullcontext(measure) as measured:
        with Stage("labelling"):
            found = investigate(tasks, store, chosen, progress)
        progress(1, 1)
        with Stage("listing the nodes"):
            nodes = base64.b64encode(gzip.compress(to_json(_nodes(found)), 6, mtime=0)).decode()
        with Stage("measuring the quality"):
            figures = measured(progress)
    return _page(found, nodes, figures)


@Stage("writing the page")
def _page(found: Contents, nodes: str, quality: Quality) -> str:
    solved = found.solved
    first = found.profiles[: min(_FIRST, len(solved.to_review), solved.task.header.options.top or _FIRST)]
    label = solved.rank or (first[0].newest.label if first and first[0].newest else None) or "LABEL"
    kb = solved.task.kb if found.stored and first else None
    return offline(
        "report",
        found=found,
        first=first,
        link=_link,
        pin=kb and shlex.join(["relax", "kb", "pin", kb, first[0].id, label]),
        lines=[_line(name, figures) for name, figures in quality.by_task.items() if len(figures) > 1],
        nodes=nodes,
        quality=quality,
        searched=SEARCHED,
        is_cut=len(solved.task.ids) + len(found.elsewhere) > SEARCHED,
        explained=EXPLAINED,
    )


def _link(node: str) -> str:
    return f"#node={quote(node, safe='')}"


def _line(name: str, figures: dict[str, float]) -> Line:
    """Of many tasks, each point is the mean of a few."""
    means = [part.mean() for part in np.array_split(list(figures.values()), min(len(figures), _POINTS))]
    points = [(round(100 * k / (len(means) - 1), 1), round(100 - 100 * float(y), 1)) for k, y in enumerate(means)]
    return Line(name, next(iter(figures)), next(reversed(figures)), list(itertools.pairwise(points)))


def _nodes(found: Contents) -> dict[str, Any]:
    """What static/report.js reads. First come the task's nodes, in the order in which to check them; then others."""
    solved, order, linked = found.solved, found.order[:SEARCHED], dict[str, None]()

    def link(node: str) -> str:
        linked[node] = None
        return _link(node)

    cards = [render("report_node.html", node=node, link=link) for node in found.profiles]
    # Whatever a card links to is in the file, even past the limit.
    at = arrays.search(arrays.text_column(list(linked)), solved.task.ids)
    order = np.append(order, np.setdiff1d(at[at != NONE], order))
    others = _others(found, [node for node, k in zip(linked, at, strict=True) if k == NONE], SEARCHED - len(order))
    texts = [*(_summary(solved, node) for node in order.tolist()), *others.values()]
    summaries, summary = arrays.numbered(arrays.text_column(texts))
    return {
        "ids": [*solved.task.ids.gather(order), *others],
        "in_task": len(order),
        "summaries": summaries.to_list(),
        "summary": summary.tolist(),
        "cards": [re.sub(r"\n\s+<", "\n<", card) for card in cards],
        "neighbours": _neighbours(solved, order) if len(order) > len(cards) else [],
    }


def _others(found: Contents, linked: list[str], room: int) -> dict[str, str]:
    """Summaries of the nodes outside the task: those that are linked to, and as many more as there is room for."""

    def said(label: str | None, known: bool, task: str) -> str:
        return f"{label or 'no label'}{', known' * known}, in {task}"

    past = {other.id: (other.label, other.known) for node in found.profiles for other in node.neighbours}
    kept = found.elsewhere.filter((pl.int_range(pl.len()) < room) | pl.col("id").is_in(linked))
    stored = {node: said(*past.get(node, (None, False)), "a stored task") for node in linked}
    return stored | {node: said(label, known, f"the task {task}") for node, label, known, task in kept.iter_rows()}


def _summary(solved: Solved, node: int) -> str:
    result, label = solved.result, solved.name(solved.result.label[node])
    if solved.known[node] != NONE:
        return f"{label}, known"
    if solved.rank is not None:
        return f"number {solved.places[node]:,} for {solved.rank}" if solved.places[node] else "not ranked"
    if label is None or not result.calibrated:
        return label or "no label"
    return f"{label}, {percent(result.probabilities[node, result.label[node]])} sure"


def _neighbours(solved: Solved, order: Array) -> list[list[int]]:
    """Each node's heaviest few."""
    edges, number = solved.task.edges, np.full(len(solved.task.ids), NONE, np.int32)
    number[order] = np.arange(len(order))
    ends = number[edges.source], number[edges.target]
    pairs = pl.DataFrame(
        {"node": np.append(*ends), "other": np.append(*ends[::-1]), "weight": np.tile(edges.weight, 2)}
    )
    pairs = pairs.filter(pl.min_horizontal("node", "other") != NONE, pl.col("node") != pl.col("other"))
    heaviest = pl.col("other").unique(maintain_order=True).head(_NEIGHBOURS)
    listed = dict(pairs.sort("weight", "other", descending=[True, False]).group_by("node").agg(heaviest).iter_rows())
    return [listed.get(node, []) for node in range(len(order))]
