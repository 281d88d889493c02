"""Why a timed row has its score, and what is known of an entity."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from relax_core.explain.rows.recounting import Tables
from relax_core.explain.rows.sentences import Terms, Writer, standing_out
from relax_core.explain.rows.topics import Topic
from relax_core.explain.rows.weighing import Weigher
from relax_core.features.histories.encoder import Histories
from relax_core.labels import NOW
from relax_core.learn.inputs.model import Model
from relax_core.learn.rows.outcomes import times_of
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array
from relax_core.task.task import TaskArrays
from relax_core.task.times import moment

# An effect under this, or under this share of the largest, is not worth a sentence.
_LEAST_EFFECT, _LEAST_SHARE, _MOST_REASONS = 0.1, 0.1, 5


class Weighed(NamedTuple):
    text: str
    effect: float  # what the log odds of the label lose without it; against the label if negative
    entities: list[str]  # those of the row that it is about, as KIND:VALUE


class EntityFacts(NamedTuple):
    sentences: list[str]
    columns: dict[str, str | None]  # from the tables that describe it
    rows: Array  # the latest first


class RowReasons:
    """For a task that has all the rows, related rows and labels that its rows' histories are made of."""

    def __init__(self, task: TaskArrays, histories: Histories | None, terms: Terms) -> None:
        self.task, self._tables = task, Tables(task, histories.labels if histories else task.choices())
        self._terms = terms
        self._weigher, self._writer = histories and Weigher(task, histories), Writer(self._tables, terms)

    def of_row(self, id: str, model: Model | None, label: str | None) -> list[Weighed]:
        """For and against a label, the strongest first."""
        if not (self._weigher and model and label in model.labels):
            return []
        effects = self._weigher.effects(node := self.node(id), model, model.labels.index(label))
        least = max(_LEAST_EFFECT, _LEAST_SHARE * max(map(abs, effects.values())))
        # Several topics may come to one sentence, as for an entity that has no rows.
        totals, entities = Counter[str](), dict[str, list[str]]()
        for topic in sorted(effects, key=lambda topic: -abs(effects[topic]))[: 2 * _MOST_REASONS]:
            if abs(effect := effects[topic]) >= least / 2:
                text = self._writer.of_row(topic, node, self._tables.labels.index(label), effect > 0)
                totals[text] += effect  # type: ignore[assignment]
                entities[text] = [name for link, name in self.entities(node).items() if link in topic.links]
        strongest = sorted((text for text in totals if abs(totals[text]) >= least), key=lambda text: -abs(totals[text]))
        return [Weighed(text=t, effect=totals[t], entities=entities[t]) for t in strongest[:_MOST_REASONS]]

    def node(self, id: str) -> int:
        return int(arrays.search(arrays.text_column([id]), self.task.ids)[0])

    def prepare(self, ids: pl.Series) -> None:
        """For rows that will be asked about, unless the first is ready. Many cost little more than one."""
        if self._weigher and len(ids) and not self._weigher.has(self.node(ids[0])):
            self._weigher.prepare(arrays.search(ids, self.task.ids).tolist())

    def entities(self, node: int) -> dict[str, str]:
        """Those of a row, by link."""
        values = ((link, link.values.shown(node)) for link in self._tables.rows.links)
        return {link.values.name: f"{link.kind}:{value}" for link, value in values if value is not None}

    def time_and_links(self, node: int) -> dict[str, str | None]:
        """A row's, under their own headers."""
        time = f"{moment(int(times_of(self.task)[node])):%Y-%m-%d %H:%M:%S} UTC"
        return {
            self._terms.time: time,
            **{link.values.name: link.values.shown(node) for link in self._tables.rows.links},
        }

    def of_entity(self, name: str, known: Array) -> EntityFacts:
        """As it stands today. `known` has each row's label, as a position in those of the histories."""
        sentences, columns, writer = list[str](), dict[str, str | None](), self._writer
        for table in self._tables.by_name.values():
            for kind, link in (link for link in table.links if name.startswith(f"{link.kind}:")):
                topic = Topic("activity", links=(kind,), table=table.name, roles=(link.name,))
                subject = writer.subject(topic, [name[len(kind) + 1 :]], NOW)
                if table.time is None and len(rows := subject.found.rows) == 1:
                    others = (each for each in table.named() if each is not link)
                    columns |= {f"{table.name}.{each.name}": each.shown(rows[0]) for each in others}
                elif len(rows := subject.found.rows):
                    sentences.append(writer.activity(subject, None))
                    if not table.name and len(self._tables.labels):
                        sentences.append(writer.labels(subject, known[rows], self._telling(known[rows]), True))
        time, rows = times_of(self.task), np.flatnonzero(self._tables.rows.linked_to(name))
        return EntityFacts(sentences, columns, rows[np.argsort(-time[rows], kind="stable")])

    @property
    def labels(self) -> tuple[str, ...]:
        return self._tables.labels

    def _telling(self, known: Array) -> int:
        """Of two labels the rarer, and of more the one that stands out among these."""
        shares = self._tables.shares
        return int(shares.argmin()) if len(shares) == 2 else standing_out(known[known != NONE], shares)
