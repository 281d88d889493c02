"""Which kinds of node a ranking lists."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from relax_core.features.transferable import kind_id
from relax_core.learn.inputs.evidence import Evidence
from relax_core.learn.inputs.memory import Memory
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import TaskArrays


def labelled_kinds(evidence: Evidence, memory: Memory) -> tuple[str, ...] | None:
    """Those that have a known label, in the task or in memory. None if that is all, or if nothing says."""
    task, known = evidence.task, evidence.known != NONE
    if not task.kinds:
        return None
    if memory.once_known is not None:
        known = known | (memory.once_known[: len(known)] != NONE)
    kinds = pl.Series(task.kinds.levels).to_list()
    found = {kinds[code] for code in np.unique(task.kinds.values[known]) if code != NONE}
    found.update(task.absent.kinds if task.absent else ())
    if examples := memory.examples:
        had = (examples.values(list(map(kind_id, kinds)))[examples.label != NONE] == 1).any(axis=0)
        found.update(kind for kind, labelled in zip(kinds, had, strict=True) if labelled)
    return tuple(sorted(found)) or None


def of_kinds(task: TaskArrays, kinds: Sequence[str] | None) -> Array:
    """For each node, whether it is of one of these kinds. With None, all are."""
    if kinds is None or not task.kinds:
        return np.ones(len(task.ids), bool)
    listed: Array = np.append(pl.Series(task.kinds.levels).is_in(list(kinds)).to_numpy(), False)[task.kinds.values]
    return listed
