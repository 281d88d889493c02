"""What `relax kb quality` shows on a terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from relax_core.quality.report import Figures, Quality
from relax_core.task.times import spelt_duration
from relax_producer.cli.terminal import heading, table
from relax_producer.cli.wording import printable


def shown(found: Quality) -> RenderableType:
    warnings = [Text(printable(f"Warning: {each}"), style="yellow") for each in found.warnings()]
    remarks = [Text(printable(f"Note: {each}")) for each in found.remarks()]
    if not found.periods:
        empty = f"{found.kb} has no remembered scores in these periods. `relax score` and `relax serve` make them."
        return Group(Text(printable(empty)), *warnings, *remarks)
    has_threshold = found.overall.flagged is not None
    headings = [
        "scored",
        "judged",
        "AP" if found.label else "accuracy",
        *["flagged", "precision", "recall"] * has_threshold,
    ]

    def cells(each: Figures, instead: str = "") -> Sequence[object]:
        figure = instead if each.figure is None else f"{each.figure:.2f}" + " so far" * (instead == "partial")
        return (each.scored, each.judged, figure, each.flagged, each.precision, each.recall)[: len(headings)]

    periods = [
        (f"{each.start:{found.time_format}}", *cells(each, each.status.removesuffix(" labels")))
        for each in found.periods
    ]
    models = [(each.name, each.stored.status if each.stored else "gone", *cells(each)) for each in found.models]
    bands = [
        (f"{b.least:g} to {b.most:g}", b.rows, f"{b.predicted:.3f}", f"{b.observed:.3f}") for b in found.calibration
    ]
    measure = f"average precision (AP) for {found.label!r}" if found.label else found.measure
    return Group(
        heading(f"{found.kb}: {measure}, in periods of {spelt_duration(round(1000 * found.period_seconds))}"),
        table(["from (UTC)", *headings], [*periods, ("all", *cells(found.overall))]),
        table(["model", "status", *headings], models),
        *([table(["probability", f"{found.unit}s", "predicted", "observed"], bands)] if bands else []),
        *remarks,
        *warnings,
    )
