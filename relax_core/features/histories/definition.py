"""What is kept for each entity, and which features are read from it. It holds no cell's text and no id."""

from dataclasses import dataclass
from typing import Literal

from relax_core.features.feature import Origin
from relax_core.task.arrays import NONE
from relax_core.task.columns import ColumnType
from relax_core.task.storable import storable

Statistic = Literal[
    "recency",  # days since the entity's last row
    "tenure",  # days since its first
    "count",  # of rows; or of labels, or of one label
    "mean",  # of a column; for a level, a word or a label, its share
    "sum",
    "lowest",  # ever
    "highest",
    "trend",  # a mean over that of the longest half-life
    "spread",  # a column's standard deviation
    "age",  # days since a date that describes the entity
    "ratio",  # the row's own number over the mean
    "deviation",  # the row's own number less the mean, in standard deviations
    "shrunk",  # a label's share, shrunk towards its base rate
    "label_age",  # days since a label was seen; of several, mostly the latest
    "distinct",  # how many different partners the entity has had
    "met",  # days since the entity last had the row's own partner
]
LAST = 0.0  # as a half-life: only the rows of the latest moment, or all of an undated table


@storable("history feature")
@dataclass(frozen=True)
class FeatureInfo:
    id: str
    kind: str  # of the entity whose history it is
    link: str  # the row's column that leads to it. A pair has both names, joined by "+"
    table: str  # "" for the rows themselves and their labels
    role: str  # the column that has the entity in that table
    statistic: Statistic
    half_life: float = LAST  # in days
    column: str | None = None  # the one that is summed up, or the link whose partners are counted
    level: int | None = None  # the hash of a category's level or a text's word
    of_labels: bool = False
    label: str | None = None
    via: str | None = None  # the table that leads from the link to its partners, if the history is theirs

    @property
    def origin(self) -> Origin:
        return Origin(self.link)


@storable("history column")
@dataclass(frozen=True)
class Summed:
    """A column as slots: 1 if it is filled; its number, date or length; that number's square; a 1 for each level."""

    name: str
    type: ColumnType
    levels: tuple[int, ...] = ()  # hashes of the commonest levels or words
    centre: float = 0.0  # It is taken off a number before squaring, or a small spread would be lost to rounding

    @property
    def first_level(self) -> int:
        return {"category": 1, "number": 3}.get(self.type, 2)

    @property
    def width(self) -> int:
        return self.first_level + len(self.levels)


@storable("history source")
@dataclass(frozen=True)
class Source:
    """A table of events. Each has a 1 in slot 0, and then its columns' slots, or one slot for each label.

    A row's extremes follow, of which the highest is kept: its time negated, and each number and its negative.
    """

    table: str
    dated: bool
    columns: tuple[Summed, ...] = ()
    labels: int = 0

    @property
    def slots(self) -> int:
        return 1 + self.labels + sum(column.width for column in self.columns)

    @property
    def extremes(self) -> int:
        return 0 if self.labels else 1 + 2 * sum(column.type == "number" for column in self.columns)


@storable("history reading")
@dataclass(frozen=True)
class Reading:
    """A feature, and where its numbers are."""

    info: FeatureInfo
    half_life: int  # a position in the tally's. After them come LAST, and then the extremes
    slot: int = 0
    base: int = 0  # the slot that counts the rows which have that one
    constant: float = 0.0


@storable("history lookup")
@dataclass(frozen=True)
class Lookup:
    """How a row finds the entities whose sums it reads."""

    links: tuple[str, ...]
    readings: tuple[Reading, ...]
    via: int = NONE  # a position among the lists of partners, if it reads those of the link's latest moment, together


@storable("history tally")
@dataclass(frozen=True)
class Tally:
    """Decayed sums of a source's slots, for each entity of a link or each pair of entities."""

    source: int
    links: tuple[str, ...]
    part: str
    half_lives: tuple[float, ...]  # in days
    lookups: tuple[Lookup, ...]


@storable("history partners")
@dataclass(frozen=True)
class Partners:
    """For each entity of one link, the latest different entities that it had in another."""

    source: int
    link: str
    part: str
    other: str
    other_part: str
    half_life: float
    seen_from: tuple[str, ...]  # the row's links of that kind
    own: tuple[str | None, ...]  # for each of those, the row's link that holds its own partner
    features: tuple[FeatureInfo, ...]  # for each of those: distinct for ever, distinct by the half-life, and met
