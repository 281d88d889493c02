"""What `relax kb quality` gives."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from relax_core.evaluation.calibration import Band
from relax_core.knowledge.models.listing import ModelInfo

Change = Literal["missing", "shifted", "new values", "stopped"]
MOST_PERIODS = 400


class Figures(BaseModel):
    """Of some remembered scores. A figure that would rest on too few labels is None."""

    scored: int
    flagged: int | None = None  # over the threshold of the model that scored them, if that had one
    judged: int = 0  # those that are old enough for their labels to be in, and have one
    cases: int | None = None  # judged ones that have the label which is sought
    figure: float | None = None
    interval: tuple[float, float] | None = None  # 95%
    chance: float | None = None  # the figure of guessing
    precision: float | None = None  # at the threshold
    recall: float | None = None


class Period(Figures):
    start: datetime
    # "partial" is judged on its older scores alone, since the others' labels are still to come.
    status: Literal["complete", "partial", "waiting", "too few labels", "no scores"]
    models: list[str]  # in the order in which they began to answer
    sampled: float  # the share of it that was read. `scored` and `flagged` are estimates for the whole


class ModelFigures(Figures):
    name: str
    first: datetime | None  # of its scores in these periods
    last: datetime | None
    stored: ModelInfo | None  # None once it is no longer kept


class Fall(BaseModel):
    since: datetime
    until: datetime | None  # None while it lasts
    before: float
    during: float
    sentence: str


class Drift(BaseModel):
    table: str  # a related table, or "" for the rows or nodes themselves
    column: str  # "" for a whole table
    change: Change
    since: datetime
    learned: bool  # whether the model that answers has learned from it. It is then no warning
    sentence: str


class Quality(BaseModel):
    kb: str
    unit: Literal["row", "node"]
    measure: Literal["average precision", "accuracy"]
    label: str | None  # that is sought, for average precision
    period_seconds: float
    wait_seconds: float  # A score is judged once it is so old
    overall: Figures
    periods: list[Period]  # the oldest first
    models: list[ModelFigures]  # the newest first
    calibration: list[Band]
    calibration_error: float | None
    fall: Fall | None
    drift: list[Drift]
    notes: list[str]

    @property
    def time_format(self) -> str:
        """For the start of a period."""
        return "%Y-%m-%d %H:%M" if self.period_seconds % 86_400 else "%Y-%m-%d"

    def warnings(self) -> list[str]:
        fall = [self.fall.sentence] if self.fall and not self.fall.until else []
        return fall + [each.sentence for each in self.drift if not each.learned]

    def remarks(self) -> list[str]:
        """What is over, and then the notes."""
        fall = [self.fall.sentence] if self.fall and self.fall.until else []
        return fall + [each.sentence for each in self.drift if each.learned] + self.notes

    def latest(self) -> Period | None:
        """The newest period that has a figure."""
        return next((each for each in reversed(self.periods) if each.figure is not None), None)
