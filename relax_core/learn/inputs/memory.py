"""What the solver is told of past tasks. Borrowed nodes are numbered after the task's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from relax_core.learn.inputs.model import Start
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import TaskArrays

MOST_EXAMPLES, MOST_EXAMPLE_CELLS = 10_000, 500_000


class Links(NamedTuple):
    source: Array  # int32
    target: Array  # int32
    weight: Array  # float64


class OutOfFold(NamedTuple):
    """Each view's scores for known nodes while their labels were hidden."""

    labels: tuple[str, ...]
    views: tuple[str, ...]
    node: Array  # (k,)
    truth: Array  # (k,) positions in labels
    scores: Array  # (k, views, labels)

    def take(self, rows: Array | slice) -> Self:
        return self._replace(node=self.node[rows], truth=self.truth[rows], scores=self.scores[rows])


class Examples(NamedTuple):
    """A sample of a task's nodes, by their transferable features: numbers only, so that no user's text is kept."""

    inputs: tuple[str, ...]
    node: Array  # (k,)
    values: Array  # (k, inputs) float32
    share: Array  # (k,) float32: each node's chance of being in the sample

    def take(self, rows: Array | slice) -> Self:
        return self._replace(node=self.node[rows], values=self.values[rows], share=self.share[rows])

    def bounded(self) -> Self:
        step = max(-(-len(self.node) // MOST_EXAMPLES), -(-self.values.size // MOST_EXAMPLE_CELLS), 1)
        some = self.take(slice(None, None, step))
        return some._replace(node=some.node.astype(np.int32), share=some.share / np.float32(step))


@dataclass(frozen=True)
class PastExamples:
    """Past tasks' examples, newest first. The arrays have a row for each, one task's after another's."""

    samples: list[Examples]
    node: Array  # a number for each node; today's have their own
    age: Array  # in tasks, from 1
    label: Array  # what is known of the node today, or NONE
    delay: Array  # how many tasks after this one that became known

    def values(self, inputs: Sequence[str], rows: Array | None = None) -> Array:
        """(examples or rows, inputs), with NaN for an input that a task did not have. Each column is contiguous."""
        columns, first = np.empty((len(inputs), len(self.node)), np.float32), 0
        for own, block in self._blocks:
            at, into = arrays.positions(inputs, own), columns[:, first : (first := first + block.shape[1])]
            into[:] = block[at]
            into[at == NONE] = np.nan
        return (columns if rows is None else columns.take(rows, axis=1)).T

    @cached_property
    def _blocks(self) -> list[tuple[tuple[str, ...], Array]]:
        """(inputs, examples) for each run of tasks with the same inputs."""
        runs = groupby(self.samples, lambda sample: sample.inputs)
        return [(own, np.concatenate([sample.values for sample in samples]).T.copy()) for own, samples in runs]

    @cached_property
    def share(self) -> Array:
        return np.concatenate([sample.share for sample in self.samples])


@dataclass(frozen=True)
class Past:
    """The part of memory that `auto` reads. Counts are (all nodes, labels) float32."""

    borrowed: pl.Series | None  # the ids of the nodes that are not the task's, if they were asked for
    known: Array  # 1 at the label that was last known, however long ago
    times_known: Array  # how often each label was known
    seen: Array  # (all nodes,) how many tasks had each
    own: Array  # how often a task gave it on its own evidence
    links: Links  # weighted by the number of tasks that had the pair
    recent_links: Links  # of the last few tasks, with their own weights, decayed
    recent_known: Array  # decayed counts
    recent_own: Array
    latest_known: Array  # (all nodes,) the same as a position, or NONE
    out_of_fold: list[OutOfFold]


@dataclass(frozen=True)
class Memory:
    labels: tuple[str, ...]  # the labels to choose among, sorted
    tasks: int = 0
    pins: Array | None = None  # (all nodes,) int16: those that hold, also against the task's own labels; or NONE
    final: Array | None = None  # (n, labels): C_i(y), how often i ended as y
    pairs: Array | None = None  # (k, 5): i < j, y, z and C_ij(y, z), how often they were linked and ended so
    past: Past | None = None
    once_known: Array | None = None  # (all nodes,) int16: the last known label, or NONE
    examples: PastExamples | None = None
    lost_pins: int = 0  # that the task has just overruled with labels that have no date
    start: Start | None = None  # if the task is to be labelled by a stored model

    def last_known(self, known: Array) -> Array:
        """For a task's nodes and the borrowed ones: today's `known` label, else the pin, else the last known one."""
        if self.once_known is None or self.pins is None:
            return known
        count = len(known if self.past is None else self.pins)
        found: Array = np.where(self.pins == NONE, self.once_known, self.pins)[:count]
        found[: len(known)] = np.where(known == NONE, found[: len(known)], known)
        return found


def keeps_examples(task: TaskArrays) -> bool:
    """Whether it keeps examples, and learns from others'. A bare graph's shape alone says too little of a label."""
    return bool(task.columns or task.edge_columns or task.header.options.rank is not None)
