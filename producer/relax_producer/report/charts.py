"""The report's charts. Plotly reads tags in text, so every user's word passes through `safe`."""

import html
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go
from plotly.colors import qualitative

from relax_core.evaluate import ALONE, AUTO, CLASSIC, PRIOR, Score
from relax_core.model.arrays import NONE
from relax_core.model.result import ResultArrays
from relax_core.model.task import TaskArrays
from relax_producer.report import drawing

NO_LABEL = "(no label)"
_GREY = "#b4b9c2"
_PALETTE = ["#2b6cb0", "#e07b1a", "#2f9e6e", "#c9447a", "#7b5cc4", "#b59a12", "#1ba3c6", "#8c564b", *qualitative.Dark24]
_METHODS = {AUTO: ("#2b6cb0", "solid"), ALONE: ("#e07b1a", "solid"), CLASSIC: ("#7b5cc4", "dot"), PRIOR: (_GREY, "dot")}


def safe(text: str | None, most: int = 60) -> str:
    text = NO_LABEL if text is None else text
    return html.escape(text if len(text) <= most else text[: most - 1] + "…", quote=False)


def colours(shares: Mapping[str, Counter[str | None]]) -> dict[str | None, str]:
    commonest = [label for label, _ in sum(shares.values(), Counter()).most_common() if label is not None]
    return {**{label: _PALETTE[k % len(_PALETTE)] for k, label in enumerate(commonest)}, None: _GREY}


def figure(traces: Sequence[object], height: int = 320, **layout: object) -> go.Figure:
    margin = {"l": 10, "r": 10, "t": 10, "b": 10}
    chart = go.Figure(traces, {"template": "plotly_white", "height": height, "margin": margin, "font": {"size": 13}})
    return chart.update_layout(**layout)


def named_axis(names: Sequence[str | None], most: int = 12) -> dict[str, object]:
    """An axis of positions with names as ticks, so that no name is read as a number or a date."""
    step = -(-len(names) // most) or 1
    return {
        "ticklabelstandoff": 6,
        "tickvals": list(range(0, len(names), step)),
        "ticktext": [safe(name, 28) for name in names[::step]],
    }


def graph(task: TaskArrays, result: ResultArrays, colour: Mapping[str | None, str]) -> tuple[go.Figure, int]:
    """The chart, and how many nodes it shows."""
    nodes, places, pairs = drawing.sample(task)
    lines = np.concatenate([places[pairs], np.full((len(pairs), 1, 2), np.nan)], axis=1).reshape(-1, 2)
    line = {"color": "rgba(120,128,140,0.3)", "width": 0.7}
    traces = [go.Scatter(x=lines[:, 0], y=lines[:, 1], mode="lines", line=line, hoverinfo="skip", showlegend=False)]
    few = len(nodes) <= 40
    for name, shade in colour.items():
        code = result.labels.index(name) if name in result.labels else NONE if name is None else -2
        if not (mine := result.label[nodes] == code).any():
            continue
        known, best = result.known[nodes[mine]], result.probabilities[nodes[mine]].max(axis=1)
        ids = [safe(node) for node in result.ids.gather(nodes[mine])]
        facts = ["known" if given else f"{p:.0%}" for given, p in zip(known, best, strict=True)]
        marker = {
            "color": shade,
            "size": np.where(known, 11, 8) * (1.6 if few else 1),
            "symbol": np.where(known, "diamond", "circle"),
            "opacity": np.where(known, 1, 0.35 + 0.65 * best),
            "line": {"width": np.where(known, 1.2, 0), "color": "#1a202c"},
        }
        traces.append(
            go.Scatter(
                x=places[mine, 0],
                y=places[mine, 1],
                name=safe(name, 30),
                mode="markers+text" if few else "markers",
                text=ids,
                textposition="top center",
                marker=marker,
                hovertext=[f"{node}<br>{safe(name)}: {fact}" for node, fact in zip(ids, facts, strict=True)],
                hoverinfo="text",
            )
        )
    return figure(traces, 480, xaxis_visible=False, yaxis_visible=False), len(nodes)


def label_shares(counts: Counter[str | None], colour: Mapping[str | None, str]) -> go.Figure:
    names, sizes = zip(*counts.most_common(12)[::-1], strict=True)
    text = [f"{size / counts.total():.0%}" for size in sizes]
    bar = go.Bar(x=sizes, orientation="h", marker_color=[colour[name] for name in names], text=text, hoverinfo="x")
    return figure([bar], xaxis_title="nodes", yaxis=named_axis(names))


def shares_by_task(shares: Mapping[str, Counter[str | None]], colour: Mapping[str | None, str]) -> go.Figure:
    bars = [
        go.Bar(
            y=[counts[label] / counts.total() for counts in shares.values()], name=safe(label, 30), marker_color=shade
        )
        for label, shade in colour.items()
        if any(counts[label] for counts in shares.values())
    ]
    return figure(bars, barmode="stack", xaxis=named_axis(list(shares), 6), yaxis_tickformat=".0%")


def convergence(moves: Mapping[str, Sequence[float]]) -> go.Figure:
    traces = [
        go.Scatter(x0=1, y=moved, name=name, mode="lines", marker_color=_PALETTE[k])
        for k, (name, moved) in enumerate(moves.items())
    ]
    axis = {"type": "log", "title": "largest move of a probability", "exponentformat": "power", "dtick": 1}
    return figure(traces, xaxis_title="sweep", yaxis=axis, showlegend=True, legend={"orientation": "h", "y": 1.12})


def accuracy(scores: Sequence[Score], tasks: Sequence[str]) -> go.Figure:
    traces = [
        go.Scatter(
            y=[score.by_task.get(task) for task in tasks],
            name=score.method,
            mode="lines+markers" if len(tasks) < 30 else "lines",
            line=dict(zip(("color", "dash"), _METHODS[score.method], strict=True)),
        )
        for score in scores
        if score.method in _METHODS
    ]
    axis = {"tickformat": ".0%", "range": [-0.03, 1.03]}
    return figure(traces, xaxis=named_axis(tasks, 6), yaxis=axis, legend={"orientation": "h", "y": 1.15})
