"""Keeps the cells of a small input as they came, since a model may read them otherwise than they alone suggest."""

from collections.abc import Sequence

from relax_core.ingest.frames.cells import python_cells
from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.values.numbers import may_be_plain
from relax_core.task.raw import Owner, RawTable

# A larger input shows its own types and notations, and is not worth keeping twice.
_MOST_CELLS, _MOST_BYTES = 100_000, 4_000_000


def is_small(frames: Sequence[Frame]) -> bool:
    if sum(len(frame) * max(len(frame.columns) - 2, 1) for frame in frames) > _MOST_CELLS:
        return False
    return sum(column.estimated_size() for frame in frames for column in frame.columns) <= _MOST_BYTES


def raw_table(frame: Frame, layout: Layout, of: Owner, kept: Sequence[int], first_row: int = 0) -> RawTable:
    """The columns `kept`, and those whose role a model may deny."""
    guessed = frame.at["label"] if frame.label_is_guessed and "label" in frame else None
    priors = {label: at for label, at in frame.priors.items() if label in frame.guessed_priors}
    kept = sorted({*kept, *priors.values(), *(at for at in (guessed, frame.at.get("kind")) if at is not None)})
    headers = [frame.headers[at] for at in kept]
    return RawTable(
        of,
        headers,
        [python_cells(frame.columns[at]) for at in kept],
        list(range(first_row, first_row + len(frame))),
        numeric=[header for header in headers if header in frame.numeric],
        may_group=not may_be_plain(frame, layout),
        tabular=not frame.keyed,
        guessed_label=None if guessed is None else frame.headers[guessed],
        guessed_priors={frame.headers[at]: label for label, at in priors.items()},
    )
