"""Fills the report's templates. They escape all text, and the page may load nothing from outside."""

from pathlib import Path
from typing import Any

import jinja2
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from relax_core.errors import InputError
from relax_producer.report import charts
from relax_producer.report.findings import Findings


def _chart(figure: go.Figure) -> Markup:
    config = {"displayModeBar": False, "responsive": True}
    return Markup(figure.to_html(full_html=False, include_plotlyjs=False, config=config))


def checked_path(output: Path) -> Path:
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: a report is a web page. End its name with .html.")
    return output


def render(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("relax_producer.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {
        "chart": _chart,
        "percent": lambda share: "–" if share is None else f"{share:.0%}",
        "number": "{:,}".format,
    }
    return environment.get_template(template).render(plotly=Markup(get_plotlyjs()), **values)


def task_page(found: Findings) -> str:
    task, result, colour = found.task, found.explainer.result, charts.colours(found.shares)
    graph, drawn = charts.graph(task, result, colour)
    stream = len(found.shares) > 1
    return render(
        "task.html",
        found=found,
        task=task,
        summary=result.summary,
        known=int(result.known.sum()),
        calibrated=result.calibrated,
        colour=colour,
        graph=graph,
        drawn=drawn,
        shares=charts.label_shares(found.shares[task.id], colour),
        convergence=charts.convergence(found.explainer.moves) if found.explainer.moves else None,
        by_task=charts.shares_by_task(found.shares, colour) if stream else None,
        accuracy=charts.accuracy(found.scores, list(found.shares)) if stream and found.scores else None,
    )
