"""What a model's answer for a row loses without each topic, whose inputs are then those of other rows."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from relax_core.explain.rows import topics
from relax_core.explain.rows.topics import Topic
from relax_core.features.feature import Block
from relax_core.features.histories.encoder import Histories
from relax_core.features.histories.events import Events
from relax_core.features.histories.states import MemoryStates
from relax_core.features.rows import RawRows
from relax_core.learn.inputs.model import Model
from relax_core.learn.rows.answering import probabilities_of
from relax_core.learn.rows.outcomes import times_of
from relax_core.learn.rows.walking import Walk
from relax_core.task.arrays import Array
from relax_core.task.columns import Columns
from relax_core.task.task import TaskArrays

# A gap would not do in their place: to a model it means a new entity, which is evidence too.
_OTHERS = 12
# A comparison only repeats its column if their ranks correlate so well in a sample, and are so close for the row.
_SAMPLE, _LEAST_CORRELATION, _MOST_APART = 200, 0.8, 0.2


def events_of(task: TaskArrays, histories: Histories) -> Events:
    events, read = Events.of(task, histories.labels), {source.table for source in histories.sources}
    return events._replace(related=tuple(table for table in events.related if table.name in read))


class Weigher:
    def __init__(self, task: TaskArrays, histories: Histories) -> None:
        self._task, self._histories, self._time = task, histories, times_of(task)
        self._features, self._values = topics.of_histories(histories), dict[int, Array]()
        self._topics = [Topic("time"), *(Topic("column", each.name) for each in task.columns.named), *self._features]

    def has(self, node: int) -> bool:
        return node in self._values

    def prepare(self, nodes: Iterable[int]) -> None:
        """Makes these rows' histories. It goes through all the events, so many rows cost little more than one."""
        wanted = {*nodes, *self._spread(_OTHERS).tolist(), *self._spread(_SAMPLE).tolist()}
        if len(asked := np.array(sorted(wanted - self._values.keys()), np.intp)):
            self._values.update(zip(asked.tolist(), self._histories_of(asked), strict=True))

    def _histories_of(self, nodes: Array) -> Array:
        histories, events = self._histories, events_of(self._task, self._histories)
        values = np.empty((len(nodes), len(histories.features)), np.float32)
        for some, advanced in Walk(histories, MemoryStates(histories.widths).read).through(events, nodes):
            values[some] = advanced.values
        return values

    def effects(self, node: int, model: Model, label: int) -> dict[Topic, float]:
        """What each topic adds to the log odds of one of the model's labels."""
        if not self.has(node):
            self.prepare([node])
        p = probabilities_of(model, self._variants(node)).astype(np.float64) + 1e-12
        odds = np.log(p[:, label]) - np.log(np.delete(p, label, axis=1).sum(axis=1))
        without = odds[1:].reshape(len(self._topics), -1).mean(axis=1)
        return dict(zip(self._topics, (odds[0] - without).tolist(), strict=True))

    @cached_property
    def _later(self) -> Array:
        """The later half of the rows, since the earliest have no history yet."""
        return np.argsort(self._time, kind="stable")[len(self._time) // 2 :]

    def _spread(self, count: int) -> Array:
        return self._later.take(np.linspace(0, len(self._later) - 1, count).astype(int))

    def _features_for(self, node: int) -> dict[Topic, list[int]]:
        """Where all terminals are alike, "six times the terminal's usual" says only that the amount is large.

        Such an input goes with its column. Else the entity would be blamed, and the column's effect split.
        """
        found = defaultdict[Topic, list[int]](list)
        for topic, features in self._features.items():
            for feature in features:
                repeats = (pair := self._alike.get(feature)) and pair.are_close(self._values[node][feature], node)
                found[Topic("column", topic.column) if repeats else topic].append(feature)
        return found

    @cached_property
    def _alike(self) -> dict[int, "_Pair"]:
        """The comparisons that go with their column in a sample of the rows."""
        nodes, columns = self._spread(_SAMPLE), {column.name: column.values for column in self._task.columns.named}
        values = np.stack([self._values[each] for each in nodes.tolist()])
        return {
            feature: pair
            for topic, features in self._features.items()
            if topic.aspect == "comparison" and topic.column in columns
            for feature in features
            if (pair := _Pair.of(values[:, feature], columns[topic.column], nodes))
        }

    def _variants(self, node: int) -> RawRows:
        """The row itself; and then for each topic, the row with that taken from each of the others."""
        nodes, count = np.append(node, self._spread(_OTHERS)), 1 + len(self._topics) * _OTHERS
        places = {topic: slice(1 + k * _OTHERS, 1 + (k + 1) * _OTHERS) for k, topic in enumerate(self._topics)}

        def sources(topic: Topic) -> Array:
            found = np.zeros(count, np.intp)
            found[places[topic]] = np.arange(1, len(nodes))
            return found

        own, times = np.stack([self._values[each] for each in nodes.tolist()]), self._time[nodes]
        values, time = own[np.zeros(count, np.intp)], times[sources(Topic("time"))]
        for topic, features in self._features_for(node).items():
            values[places[topic], features] = own[1:, features]
        columns = []
        for column in self._task.columns.take(nodes).named:
            taken = column.values[source := sources(Topic("column", column.name))]
            # A date counts by how long before its row it is.
            shifted = taken + (time - times[source]) / 1000 if column.type == "date" else taken
            columns.append(dataclasses.replace(column, values=shifted))
        return RawRows(Columns(tuple(columns)), time, Block.plain(values))


class _Pair(NamedTuple):
    """A feature and a column whose ranks correlate."""

    features: Array  # a sorted sample
    values: Array  # the same of the column
    column: Array

    @classmethod
    def of(cls, feature: Array, column: Array, nodes: Array) -> Self | None:
        """`feature` has the values of those nodes."""
        both = ~np.isnan(feature) & ~np.isnan(column[nodes])
        pair = feature[both], column[nodes][both]
        if not (both.any() and all(map(np.ptp, pair))):
            return None
        features, values = map(np.sort, pair)
        correlation = np.corrcoef(features.searchsorted(pair[0]), values.searchsorted(pair[1]))[0, 1]
        return cls(features, values, column) if correlation >= _LEAST_CORRELATION else None

    def are_close(self, feature: float, node: int) -> bool:
        if np.isnan(feature) or np.isnan(value := self.column[node]):
            return False
        apart = abs(self.features.searchsorted(feature) - self.values.searchsorted(value))
        return bool(apart <= _MOST_APART * len(self.values))
