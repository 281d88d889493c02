"""What becomes of a period of a log that comes again: it stands, is corrected, or has been let go."""

from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.errors import InputError
from relax_core.ingest.values.reading import counted
from relax_core.knowledge.reading import known
from relax_core.knowledge.reading.status import TaskStatus
from relax_core.knowledge.stored import rows, stated
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.head import NANOSECONDS
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import KEPT, OLDEST, TASK_NAME
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import KEY, A, B
from relax_core.knowledge.table.reading import ranges
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import UNDATED
from relax_core.task.task import TaskArrays


class Correction(NamedTuple):
    """Of the known labels that were kept when a period left the window."""

    old: Array  # KEPT rows
    new: Array  # for those of their nodes that it still labels
    nodes: pl.Series  # of the new rows
    labels: pl.Series


def is_skipped(status: TaskStatus, replace: bool) -> bool:
    """Its history is gone, so solving it again would only give a worse answer than it had."""
    task = status.task
    return task.skipped or (task.is_period and task.header.learn and status.is_let_go and not replace)


def stands(snapshot: Snapshot, status: TaskStatus, previous: Contribution) -> bool:
    """Whether its stored result is still its result."""
    task = status.task
    if not (previous.answer and task.has_content(previous.digest) and previous.answer.fits(task)):
        return False
    return not is_outdated(snapshot, status)


def is_outdated(snapshot: Snapshot, status: TaskStatus) -> bool:
    """Whether a stored period has to be solved again, though it has not changed."""
    task, time = status.task, status.task.time or 0
    # If it was still open when it was solved, a pin may have reached it since.
    entries = rows.entries(snapshot.table.rows(ranges(OLDEST, [time]))) if snapshot.head.pinned_at else []
    if any(e.record == status.record and e.stamp // NANOSECONDS <= min(snapshot.head.pinned_at, time) for e in entries):
        return True
    if not (task.absent and status.is_newest):
        return False
    # The newest brings back the labels that went with a forgotten period, and that the input still gives.
    stored = known.read_known(snapshot, Keys.of(task.absent.ids).key, task.absent.labels, time)
    return bool((stored.since == UNDATED).any())


def check_whole(previous: Contribution, task: TaskArrays) -> tuple[str, ...]:
    """Refuses a period that lacks most of what is stored of it. Returns a note if it lacks a little."""
    if task.has_content(previous.digest):
        return ()
    at, old, new = arrays.search(previous.ids, task.ids), previous.edges, task.edges
    both = old.where(old.within(at != NONE))
    pairs = arrays.pair_keys(new.source, new.target)
    lost_edges = len(old) - int(np.isin(arrays.pair_keys(at[both.source], at[both.target]), pairs).sum())
    # Many rows may share one edge, so they are counted too.
    had_rows = previous.answer.rows if previous.answer and task.rows else 0
    for lost, had, what in ((lost_edges, len(old), "edge"), (had_rows - task.rows, had_rows, "row")):
        if 2 * lost > had:
            raise InputError(
                f"the period {task.id!r} is stored with {counted(had, what)}, and this input lacks {lost:,} of them, "
                "so the period was left as it was.",
                "Give all its rows, late ones included; or pass {replace} to keep only these.",
            )
    lost = max(lost_edges, had_rows - task.rows)
    return (f"it lacks at least {counted(lost, 'row')} that it had before.",) if lost else ()


def correction(snapshot: Snapshot, status: TaskStatus) -> Correction | None:
    """For a skipped period whose labels have changed. A few late rows say nothing of its labels."""
    task = status.task
    if status.retired or not snapshot.head.kept or 2 * task.rows < status.retired_rows:
        return None
    kept = snapshot.table.everything(KEPT)
    kept = kept[(snapshot.names(TASK_NAME, -kept[:, B]) == task.id).to_numpy()]
    if not len(kept):
        return None
    given, (nodes, _, labels) = task.given(), stated.named(snapshot, kept)
    at = arrays.locate(nodes, given.ids)
    is_given, now = at != NONE, given.take(at[at != NONE])
    new = rows.of_kept(Keys.of(now.ids).key, now.since, task.time or 0, -kept[is_given, B])
    names = arrays.take(arrays.text_column(now.labels), now.label)
    differs = ~is_given
    differs[is_given] = (new[:, A] != kept[is_given, A]) | (names != labels.filter(is_given)).to_numpy()
    changed = differs[is_given]
    return (
        Correction(kept[differs], new[changed], now.ids.filter(changed), names.filter(changed))
        if differs.any()
        else None
    )


def correct(draft: Draft, task_id: str, found: Correction) -> None:
    draft.expect(ranges(KEPT, found.old[:, KEY]), found.old)
    stated.take_out(draft, found.old)
    stated.put(draft, found.new, found.nodes, arrays.text_column([task_id] * len(found.new)), found.labels, 1)
