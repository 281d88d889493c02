"""Which labelled rows are learned from, and which are held out to fit the blend."""

from typing import NamedTuple

import numpy as np

from relax_core.learn.stack.row_context import Sample
from relax_core.task.arrays import NONE, Array
from relax_core.task.dated import UNDATED

MOST_EXAMPLES, _MOST_UNTHINNED = 80_000, 60_000
# The latest rows are held out: at least the first share, and up to the second if the rarer labels need it.
_HELD_OUT, _MOST_HELD_OUT = 0.25, 0.5
# Rows of an age are mature if, of each label, at least this share of the quickest label's share has arrived by then.
_EVEN, _FEWEST_LAGS = 0.8, 10
_MOSTLY = 0.9


class Span(NamedTuple):
    """Of the times of the rows that may be learned from."""

    start: int = UNDATED
    end: int = -UNDATED  # the first that is left out


ALL_TIME = Span()


def mature(time: Array, truth: Array, arrived: Array, now: int) -> Array:
    """For each row, whether it has a label, and is old enough that every label has had its chance to arrive.

    The older half of the labelled rows shows how long each label takes.
    """
    labelled: Array = truth != NONE
    if not labelled.any():
        return labelled
    old = labelled & (time <= np.median(time[labelled]))
    lags, labels = (arrived - time)[old], truth[old]
    by_label = [np.sort(lags[labels == y]) for y in np.flatnonzero(np.bincount(labels) >= _FEWEST_LAGS)]
    young = np.sort(time[labelled & ~old])
    if len(by_label) < 2 or not len(young):
        return labelled
    times = young[:: 1 + len(young) // 1000]
    arrived_by = np.array([each.searchsorted(now - times, "right") / len(each) for each in by_label])
    uneven = times[arrived_by.min(axis=0) < _EVEN * arrived_by.max(axis=0)]
    return labelled & (time < uneven[0]) if len(uneven) else labelled


def sampled(time: Array, truth: Array, arrived: Array, usable: Array, labels: int) -> Sample:
    """The draw goes by the rows' places among the sorted ids, so the order of the input changes nothing."""
    node = np.flatnonzero(usable)
    time, truth, arrived = time[node], truth[node], arrived[node]
    counts, draw = np.bincount(truth, minlength=labels), np.random.default_rng(0).random(len(node))
    share = np.minimum(_cap(counts) / np.maximum(counts, 1), 1)
    example = draw < share[truth]
    early, held_out = _split(time, truth, arrived, int(counts.argmax()))
    if not (forward := _both_vary(truth, early, held_out)):
        held_out = np.random.default_rng(1).random(len(node)) < _HELD_OUT
        held_out &= _both_vary(truth, early := ~held_out, held_out)
    unthinned = held_out & (draw * held_out.sum() < _MOST_UNTHINNED)
    at = np.flatnonzero(example | unthinned)
    masks = example[at], (early & example)[at], held_out[at], unthinned[at]
    return Sample(node[at], truth[at], share, *masks, forward)


def _cap(counts: Array) -> float:
    """The most examples of one label, so that the rare ones all stay and the common ones share the room."""
    ordered = np.sort(counts)
    room = MOST_EXAMPLES - np.cumsum(ordered) + ordered
    return float((room / np.arange(len(ordered), 0, -1)).max())


def _split(time: Array, truth: Array, arrived: Array, commonest: int) -> tuple[Array, Array]:
    """The early rows and the held-out ones."""
    latest, of_rarer, earliest = (
        np.quantile(times, 1 - share, method="higher")
        for times, share in ((time, _HELD_OUT), (time[truth != commonest], _HELD_OUT), (time, _MOST_HELD_OUT))
    )
    start = max(min(latest, of_rarer), earliest)
    held_out, before = time >= start, time < start
    # They end where the slowest label had mostly arrived, or the quick ones would be too common among them.
    lags = arrived - time
    wait = max((np.quantile(lags[before & (truth == y)], _MOSTLY) for y in np.unique(truth[before])), default=0)
    in_time = before & (arrived < start) & (time < start - wait)
    # Where few labels had arrived by then, as when all came at once, learners of only those would say too little.
    early = in_time if 3 * in_time.sum() >= before.sum() else before
    return early, held_out


def _both_vary(truth: Array, early: Array, held_out: Array) -> bool:
    return all(np.count_nonzero(np.bincount(truth[rows])) > 1 for rows in (early, held_out))
