"""Makes a whole knowledge base from its contents, in one step. Imports and migrations both end here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from relax_core.knowledge.models import changing
from relax_core.knowledge.stored import rows, stated, verdicts
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.head import KeptInput, ListedModel, Window
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import DATED, KEPT
from relax_core.knowledge.table.segments import NO_ROWS
from relax_core.progress.stages import counted
from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.dated import UNDATED

if TYPE_CHECKING:
    from relax_core.knowledge.writing.archive_rows import Exported


class KeptLabel(NamedTuple):
    node: str
    task: str
    label: str
    time: int
    stamp: int
    dated: bool  # whether the time is the label's own


class Contents(NamedTuple):
    contributions: Callable[[], Iterator[Contribution]]
    pins: dict[str, str]
    pin_times: Sequence[int]
    kept: Sequence[KeptLabel] = ()
    hashes: Array = NO_ROWS  # see rows.HASHES
    salt: str = ""
    erased_at: int = 0
    forgotten_before: int = UNDATED
    window: Window | None = None
    large: KeptInput | None = None
    inputs: Mapping[int, tuple[KeptInput, bytes]] = {}  # by stamp, each with its record; the large task's among them
    models: Sequence[tuple[ListedModel, bytes, Array | None]] = ()  # each with its record and its states
    held: str = ""
    rows: "Exported | None" = None
    log: Sequence[verdicts.Verdict] = ()  # empty if the pins are from before there was one
    last_verdict: int = 0


def load(draft: Draft, contents: Contents, task_count: int) -> None:
    draft.exact, large = True, contents.large
    for found in counted(contents.contributions(), "storing tasks", task_count):
        draft.add(found)
        if large and found.stamp in contents.inputs:
            named, data = contents.inputs[found.stamp]
            keep = draft.keep_large if found.stamp == large.stamp else draft.keep_small
            keep(named._replace(time=found.time), data)
    # The large task may have gone, and still say where the current graph starts.
    draft.update(lambda head: head._replace(latest=head.latest or (large and large._replace(record=""))))
    models = tuple(changing.written(draft, *each) for each in contents.models)
    draft.set(models=models, held=contents.held)
    # No later task may pass for one that a model has learned from.
    draft.update(lambda head: head._replace(clock=max([head.clock, *(each.stamp for each in models)])))
    if contents.rows:
        contents.rows.load(draft)
    else:
        stated.put_pins(draft, contents.pins, contents.pin_times)
    verdicts.load(draft, contents.log, contents.last_verdict)
    if contents.kept:
        nodes, tasks, labels, times, stamps, dated = zip(*contents.kept, strict=True)
        ids = arrays.text_column(nodes)
        kept = rows.made(KEPT, Keys.of(ids).key, -np.array(times), -np.array(stamps), DATED * np.array(dated))
        stated.put(draft, kept, ids, arrays.text_column(tasks), arrays.text_column(labels), 1)
    draft.add_rows([contents.hashes])
    draft.set(pinned_at=max(contents.pin_times, default=0), forgotten_before=contents.forgotten_before)
    draft.set(
        window=contents.window, erased_at=contents.erased_at, **({"salt": contents.salt} if contents.salt else {})
    )
