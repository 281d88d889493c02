"""Which of a node's given labels and its pin holds: the one that was stated last.

A label is stated at its `known_from`. One with no date is stated by each task that brings it, at that task's time.
A pin is stated when it is set. Whoever asks about a moment leaves out what was stated after it.
"""

import numpy as np

from relax_core.task import arrays
from relax_core.task.arrays import Array
from relax_core.task.dated import UNDATED

# The time of a task that has none and is not stored yet. It is after every pin so far.
NOW = -UNDATED


def stated_at(since: Array | None, count: int, task_time: int | Array) -> Array:
    """When each of a task's labels was stated. `since` is None if none of them has a date."""
    return np.full(count, task_time) if since is None else np.where(since > UNDATED, since, task_time)


def last_stated(node: Array, time: Array, stamp: Array) -> Array:
    """The position of each node's last statement, in the order of the nodes. At one time, the later commit is last."""
    if (node[1:] > node[:-1]).all():
        return np.arange(len(node))
    order = np.lexsort((-stamp, -time, node))
    return order[arrays.run_starts(node[order])]


def overrules(given_at: Array, pinned_at: Array, differs: Array) -> Array:
    """Whether each given label takes the place of its node's pin. One that agrees with the pin leaves it standing."""
    found: Array = differs & (given_at > pinned_at)
    return found


def yields_to_pin(given_at: Array, counts_from: Array, pinned_at: Array) -> Array:
    """For timed rows, whose pins count from the knowledge base's clock, which may be long before they were set.

    A label from between the two times would otherwise take the place of a pin that was stated after it.
    """
    found: Array = (counts_from <= given_at) & (given_at <= pinned_at)
    return found
