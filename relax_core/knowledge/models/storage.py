"""A model's record. It never changes, so a process reads it once."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel

from relax_core.errors import Damaged
from relax_core.ingest.schema import Schema
from relax_core.knowledge.stored.head import ListedModel
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.learn.inputs.model import Model
from relax_core.task import storable

# Models are kept apart from other records, since one may be larger than all that cache.
_MOST_CACHED = 8
_cached: dict[str, "ModelRecord"] = {}
_WIDEST_STATE = 2**20


class Trial(BaseModel):
    """What a model was fitted on, and how it did on held-out labels. A lower loss is better."""

    task: str  # the graph's first
    fitted: datetime
    nodes: int
    known: int
    # Of a model of rows: the time from which it learned, if older rows were left out; and that of its latest row.
    rows_from: datetime | None = None
    rows_until: datetime | None = None
    held_out: int
    loss: float
    base_loss: float  # of guessing by the labels' shares
    # Against the model that was in use, on those of the labels that it had not been fitted on either.
    compared_with: str | None = None
    compared_on: int = 0
    loss_over_it: float | None = None
    rejected: str | None = None  # why it did not take over


@dataclass(frozen=True)
class ModelRecord:
    model: Model
    schema: Schema  # how its input was read
    trial: Trial

    def to_bytes(self) -> bytes:
        return storable.to_bytes(
            (self.model, self.schema.model_dump_json(exclude_defaults=True), self.trial.model_dump_json())
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "ModelRecord":
        from relax_core.learn import arrivals  # The solver is slow to load, and most readers need no model.

        arrivals.load_classes()
        try:
            model, schema, trial = storable.from_bytes(data)
            if not (isinstance(model, Model) and _is_sound(model)):
                raise TypeError
            return cls(model, Schema.model_validate_json(schema), Trial.model_validate_json(trial))
        except (TypeError, ValueError, AttributeError) as error:
            raise Damaged.record("a model") from error


def _is_sound(model: Model) -> bool:
    """It may come from an import, and its layout says how much memory each node takes."""
    widths, stored = list(model.layout.widths.values()), model.layout.stored
    return (
        all(isinstance(width, int) and width >= 0 for width in widths)
        and (0 <= stored.min() <= stored.max() < sum(widths) <= _WIDEST_STATE if widths else not len(stored))
        and model.weights.shape == (len(model.predictors),)
        and all(isinstance(label, str) for label in model.labels)
        and model.rank in (None, *model.labels)
    )


def raw(snapshot: Snapshot, listed: ListedModel) -> bytes:
    return snapshot.records.uncached(listed.record)


def read(snapshot: Snapshot, listed: ListedModel) -> ModelRecord:
    if not (found := _cached.pop(listed.record, None)):
        found = ModelRecord.from_bytes(raw(snapshot, listed))
    _cached[listed.record] = found
    for name in list(_cached)[:-_MOST_CACHED]:
        _cached.pop(name, None)
    return found
