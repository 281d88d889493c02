"""Groups a model's inputs by what one sentence can say of them."""

from collections import defaultdict
from typing import Literal, NamedTuple

from relax_core.features.histories.definition import FeatureInfo, Partners
from relax_core.features.histories.encoder import Histories
from relax_core.task.arrays import NONE

Aspect = Literal[
    "time",  # of the row
    "column",  # of the row
    "labels",  # of an entity's rows
    "activity",  # how many rows an entity has had, and when
    "values",  # of a column, in those rows
    "comparison",  # of the row's own number with those
    "partners",  # the different entities that those rows had in another link
]


class Step(NamedTuple):
    """From a row's entity to the others that share a row of a related table with it."""

    table: str
    link: str
    other: str


class Topic(NamedTuple):
    aspect: Aspect
    column: str = ""
    links: tuple[str, ...] = ()  # the row's link, or two for a pair of entities
    table: str = ""  # "" for the rows themselves
    roles: tuple[str, ...] = ()  # the links that hold those entities in that table
    step: Step | None = None


def of_histories(histories: Histories) -> dict[Topic, list[int]]:
    """With the positions of each one's features."""
    by_id = dict[str, Topic]()
    for tally in histories.tallies:
        for lookup in tally.lookups:
            step = None if lookup.via == NONE else _step(histories, histories.partners[lookup.via])
            for info in (reading.info for reading in lookup.readings):
                by_id[info.id] = Topic(_aspect(info), info.column or "", lookup.links, info.table, tally.links, step)
    for listed in histories.partners:
        by_id |= {x.id: Topic("partners", listed.other, (x.link,), x.table, (listed.link,)) for x in listed.features}
    found = defaultdict[Topic, list[int]](list)
    for position, info in enumerate(histories.features):
        found[by_id[info.id]].append(position)
    return dict(found)


def _step(histories: Histories, listed: Partners) -> Step:
    return Step(histories.sources[listed.source].table, listed.link, listed.other)


def _aspect(info: FeatureInfo) -> Aspect:
    if info.of_labels:
        return "labels"
    if info.column is None:
        return "activity"
    return "comparison" if info.statistic in ("ratio", "deviation") else "values"
