"""What each command shows on a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import polars as pl
from rich import box, filesize
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from relax_core.ingest.values.reading import counted
from relax_producer.cli.wording import printable, worded

if TYPE_CHECKING:
    from relax_core.evaluation.backtest import ForwardScore
    from relax_core.evaluation.holdout import Score
    from relax_core.evaluation.row_scores import RowScore
    from relax_core.explain.explainer import Explanation
    from relax_core.explain.review.profile import NodeProfile
    from relax_core.jobs.job import Job, Overview
    from relax_core.knowledge.models.listing import ModelInfo
    from relax_core.knowledge.reading.current import CurrentLabel
    from relax_core.knowledge.reading.inspect import KnowledgeDetails, KnowledgeSummary
    from relax_core.knowledge.stored.verdicts import Verdict
    from relax_core.knowledge.writing.checking import Findings
    from relax_core.task.result import ResultArrays

_ROWS = 40


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in headings:
        shown.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        shown.add_row(*(Text(_cell(value)) for value in row))
    return shown


def heading(text: str) -> Text:
    return Text(printable(text), style="bold")


def shares(values: Mapping[str, float], most: int = 3) -> str:
    """The largest few, largest first."""
    top = sorted(values.items(), key=lambda item: -item[1])[:most]
    return ", ".join(f"{name} {_cell(value)}" for name, value in top)


def result(found: "ResultArrays") -> RenderableType:
    summary = found.summary
    facts = [counted(len(found.order), "node"), summary.method]
    facts += [counted(summary.iterations, "sweep")] if summary.iterations else []
    facts += [] if summary.converged else ["not converged"]
    facts += [f"from {counted(summary.kb.tasks, 'past task')} of {summary.kb.name}"] if summary.kb else []
    facts += [f"model {summary.model}"] if summary.model else []
    facts += [f"ranked by {summary.rank}"] if summary.rank else []
    if found.ordered_only and summary.rank:
        first = found.order[:_ROWS]
        shown = zip(found.ids.gather(first), found.probabilities[first, found.labels.index(summary.rank)], strict=True)
        measure = "chance" if found.calibrated else "score"
        ranking = table(["place", "node", measure], [(k, node, f"{p:.3f}") for k, (node, p) in enumerate(shown, 1)])
        return Group(heading(f"{summary.id}: {', '.join(facts)}"), ranking, *_why(found), *_more(len(found.order)))
    frame = found.frame(slice(_ROWS))
    marks = [name for name in ("flagged", "late") if name in frame.columns and frame[name].any()]
    rows = [
        (
            row["node"],
            row["label"] or "?",
            "known" if row["known"] else row["confidence"],
            "" if row["known"] else shares({label: row[f"p_{label}"] for label in found.labels}),
            *("yes" if row[name] else "" for name in marks),
        )
        for row in frame.iter_rows(named=True)
    ]
    return Group(
        heading(f"{summary.id}: {', '.join(facts)}"),
        *([table(["node", "label", "confidence", "probabilities", *marks], rows)] if rows else []),
        *_why(found),
        *_more(len(found.order)),
    )


def _why(found: "ResultArrays") -> list[Text]:
    said = [] if found.why is None else found.frame(slice(_ROWS)).select("node", "why").drop_nulls().rows()
    return [Text(printable(f"{node}: {why}")) for node, why in said]


def rows(title: str, frame: pl.DataFrame) -> RenderableType:
    columns = [column for column in frame.get_columns() if column.null_count() < len(column)]
    shown = table([column.name for column in columns], pl.DataFrame(columns).head(_ROWS).rows())
    return Group(heading(title), shown, *_more(len(frame)))


def _more(rows: int) -> list[str]:
    return [f"and {rows - _ROWS:,} more. To get them all, add -o labels.csv\n"] if rows > _ROWS else []


def jobs(found: "Sequence[Job]") -> RenderableType:
    rows = [
        (j.id, j.kb, j.state, j.attempts, j.submitted, j.progress if j.state == "running" else worded(j.fault()))
        for j in found
    ]
    return table(["job", "kb", "state", "attempts", "submitted", "detail"], rows)


def overview(state: "Overview") -> RenderableType:
    backlog = [
        (b.queue, b.jobs, None if b.oldest_seconds is None else f"{b.oldest_seconds:,.0f} s") for b in state.backlog
    ]
    return Group(
        table(["queue", "waiting", "oldest"], backlog),
        heading(f"{counted(len(state.workers), 'live worker')} {' '.join(state.workers)}"),
        *(Text(printable(f"{worker} cannot do a job: {why}")) for worker, why in state.unfit.items()),
        heading(f"{len(state.running)} running, {state.failed:,} failed, {state.totals.get('done', 0):,} done in all"),
        *([jobs(shown)] if (shown := state.running + state.latest_failures) else []),
    )


def knowledge_bases(found: "Sequence[KnowledgeSummary]") -> RenderableType:
    if not found:
        return "This store has no knowledge base yet. A task with --kb NAME makes one."
    rows = [(kb.name, kb.tasks, filesize.decimal(kb.bytes), ", ".join(kb.labels)) for kb in found]
    return table(["name", "tasks", "size", "labels"], rows)


def current_labels(found: "Sequence[CurrentLabel]") -> RenderableType:
    from relax_core.knowledge.reading.current import CurrentEntity

    def source(node: "CurrentLabel") -> str:
        return "never seen" if not node.seen else "its pin" if node.task is None else node.task

    def known(node: "CurrentLabel") -> str | None:
        return node.known and f"{node.known} in {node.known_task}"

    def labels(nodes: "Sequence[CurrentLabel]") -> Table:
        rows = [(n.id, n.label or "none", n.probability, source(n), n.time, known(n), n.pin) for n in nodes]
        return table(["node", "label", "probability", "from", "time", "last known as", "pin"], rows)

    nodes = [node for node in found if not isinstance(node, CurrentEntity)]
    shown: list[RenderableType] = [labels(nodes)] if nodes else []
    for entity in (node for node in found if isinstance(node, CurrentEntity)):
        facts = [counted(entity.rows, "row")]
        facts += [f"from {_cell(entity.first_time)} to {_cell(entity.time)}"] if entity.rows else []
        facts += [f"{count:,} known as {label}" for label, count in entity.known_counts.items()]
        facts += [f"{counted(count, 'row')} in {name}" for name, count in entity.related_rows.items()]
        shown += [heading(f"{entity.id}: {', '.join(facts)}"), *([labels(entity.latest)] if entity.rows else [])]
    return Group(*shown)


def findings(found: "Findings") -> RenderableType:
    faults = {name.replace("_", " "): count for name, count in found if type(count) is int and name != "tasks"}
    verdict = "the counts are their sum" if found.ok else "repaired" if found.repaired else "it has faults"
    return Group(
        heading(f"{found.name}: {counted(found.tasks, 'task')}; {verdict}"),
        *([] if found.ok else [table(list(faults), [list(faults.values())])]),
    )


def knowledge_base(kb: "KnowledgeDetails") -> RenderableType:
    window = f"{kb.keep_days:g} days" if kb.keep_days else kb.keep_tasks and counted(kb.keep_tasks, "task")
    kept = f"; keeps {window}" if window else ""
    title = heading(f"{kb.name}: {counted(kb.tasks, 'task')}{kept}; labels {', '.join(kb.labels)}")
    if not kb.nodes:
        size = "rows + labels" if kb.timed_rows else "nodes + edges"
        return Group(title, table(["latest tasks", "time", size], [(t.id, t.time, t.size) for t in kb.latest]))
    rows = [(name, shares(node.counts, 10), shares(node.known, 10), node.pin) for name, node in kb.nodes.items()]
    return Group(title, table(["node", "ended as", "known as", "pin"], rows))


def profiles(found: "Sequence[NodeProfile]") -> RenderableType:
    shown, signs = [current_labels(found)], {"for": "+", "against": "-", None: " "}
    for node in found:
        shown += [heading(node.id), *(Text(printable(f"{signs[each.stance]} {each.text}")) for each in node.reasons)]
    return Group(*shown)


def verdicts(found: "Sequence[Verdict]") -> RenderableType:
    rows = [
        (v.number, v.time, v.by, v.id, v.label or "(removed)", v.previous, v.shown_label, v.shown_score, v.why)
        for v in found
    ]
    return table(["number", "time", "by", "node", "pin", "before", "shown", "score", "why"], rows)


def models(found: "Sequence[ModelInfo]") -> RenderableType:
    if not found:
        return Text("It has no model. A task with enough known labels fits one, and so does `relax kb train`.")
    rows = [(m.name, m.status, m.fitted, m.known, f"{m.loss:.3g}", f"{m.base_loss:.3g}") for m in found]
    headings = ["model", "status", "fitted", "known", "loss", "of guessing"]
    # These are too long for columns.
    views = [Text(printable(f"{m.name} was fitted on {m.task}. Heaviest views: {shares(m.views)}")) for m in found]
    reasons = [Text(printable(f"{m.name} did not take over: {m.rejected}.")) for m in found if m.rejected]
    thresholds = [Text(printable(f"{m.name}: {note}")) for m in found if m.threshold for note in m.threshold.notes()]
    return Group(table(headings, rows), *views, *reasons, *thresholds)


def explanations(found: "Sequence[Explanation]") -> RenderableType:
    shown: list[RenderableType] = []
    for node in found:
        verdict = (
            f"place {node.place:,}" if node.place else f"{node.label or 'no label'} ({shares(node.probabilities)})"
        )
        shown.append(heading(f"{node.id} in {node.task}: {verdict}"))
        shown += [Text(printable(sentence)) for sentence in node.sentences()]
        top = sorted(node.probabilities, key=lambda label: -node.probabilities[label])[:4]
        if node.parts and node.ranked_by:
            top = [node.ranked_by]
            shown.append(
                table(
                    ["source", "adds to its score"],
                    [(name, f"{part[top[0]]:+.2f}") for name, part in node.parts.items()],
                )
            )
        elif node.parts:
            rows = [(source, *(f"{part[label]:+.2f}" for label in top)) for source, part in node.parts.items()]
            shown.append(table(["adds to the log probability of", *top], rows))
        if node.columns:
            columns = [(str(column), f"{column.effect:+.2f}") for column in node.columns]
            shown.append(table(["column", f"adds to the log odds of {top[0]}"], columns))
        if node.neighbours:
            neighbours = [
                (
                    n.id,
                    (n.label or "?") + " (known)" * n.known,
                    n.stance,
                    "" if n.effect is None else f"{n.effect:+.2f}",
                    n.weight,
                    "borrowed" if n.borrowed else n.edge,
                )
                for n in node.neighbours
            ]
            shown.append(table(["neighbour", "its label", "for or against", "adds", "weight", "edge"], neighbours))
    return Group(*shown)


def scores(found: "Sequence[Score | ForwardScore]") -> RenderableType:
    from relax_core.evaluation.holdout import Score
    from relax_core.evaluation.row_scores import RowScore

    if of_rows := [score for score in found if isinstance(score, RowScore)]:
        return _row_scores(of_rows)
    hidden = [score for score in found if isinstance(score, Score)]
    return _hidden_scores(hidden) if hidden else _forward_scores([s for s in found if not isinstance(s, Score)])


def _figure(score: "ForwardScore") -> tuple[str, str, str]:
    interval = "-" if score.interval is None else "{:.1%} to {:.1%}".format(*score.interval)
    return score.method, f"{score.average_precision or score.accuracy or 0:.1%}", interval


def _row_scores(found: "Sequence[RowScore]") -> RenderableType:
    ours = found[-1]
    cases = f", of which {ours.cases:,} are {ours.label}" if ours.label else ""
    title = f"{counted(ours.nodes, 'later row')}{cases}; scored by {counted(ours.models, 'model')} in turn"
    bands = [
        (f"{b.least:.0%} to {b.most:.0%}", b.rows, f"{b.predicted:.1%}", f"{b.observed:.1%}") for b in ours.calibration
    ]
    shown: list[RenderableType] = [
        heading(title),
        table(["method", "average precision" if ours.label else "accuracy", "95% interval"], map(_figure, found)),
        table([f"probability of {ours.label or 'its label'}", "rows", "predicted", "observed"], bands),
    ]
    if ours.threshold:
        rows = [
            (
                s.method,
                "none" if t.probability is None else f"{t.probability:.3g}",
                f"{t.precision:.0%}",
                f"{t.recall:.0%}",
                f"{t.daily:,.1f}",
            )
            for s in found
            if (t := s.threshold)
        ]
        shown += [
            heading(f"Thresholds for a precision of {ours.threshold.asked:.0%}"),
            table(["method", "threshold", "precision", "recall", "flagged a day"], rows),
        ]
        if any(score.threshold and score.threshold.probability is None for score in found):
            shown.append("Where none reaches that precision, the figures are those of the nearest.")
    return Group(*shown)


def _forward_scores(found: "Sequence[ForwardScore]") -> RenderableType:
    first = found[0]
    rows = [(*_figure(score), *([] if score.hits_in_top is None else [round(score.hits_in_top)])) for score in found]
    names = (
        ["average precision", "95% interval", f"hits in all top {first.top}s"]
        if first.top
        else ["accuracy", "95% interval"]
    )
    title = f"{counted(first.periods, 'period')}, each scored on the labels of the next {first.horizon_days:.3g} days"
    return Group(heading(title), table(["method", *names], rows))


def _hidden_scores(found: "Sequence[Score]") -> RenderableType:
    columns = {
        "accuracy": "accuracy",
        "macro-F1": "macro_f1",
        "calibration error": "calibration_error",
        "labelled": "labelled",
    }
    if any(score.average_precision is not None for score in found):
        columns = {"average precision": "average_precision"}
    rows = [
        (score.method, *("-" if (v := getattr(score, name)) is None else f"{v:.1%}" for name in columns.values()))
        for score in found
    ]
    figure, parts = next(iter(columns.values())), {score.method: score for score in found}
    adds = [
        f"{method.removeprefix('auto without ')} {100 * (whole - less):+.1f}"
        for method, score in parts.items()
        if method.startswith("auto without ")
        and score.by_task != parts["auto"].by_task
        and (whole := getattr(parts["auto"], figure)) is not None
        and (less := getattr(score, figure)) is not None
    ]
    return Group(
        heading(f"{counted(found[0].nodes, 'known label')} hidden and scored"),
        table(["method", *columns], rows),
        *([f"Points of {next(iter(columns))} that each adds: {', '.join(adds)}."] if adds else []),
    )


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S %Z}"
    if isinstance(value, float):
        return f"{value:.2f}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else printable(value)
