"""A knowledge base's models, as users see them."""

from typing import Literal

from relax_core.knowledge.models import storage
from relax_core.knowledge.models.storage import ModelRecord, Trial
from relax_core.knowledge.stored.head import Head, ListedModel
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.task.threshold import Threshold

# "held" answers too, and goes on doing so when a newer one comes. "spare" passed its trial, and does not answer now.
Status = Literal["current", "held", "spare", "rejected"]


class ModelInfo(Trial):
    name: str
    status: Status
    labels: list[str]
    rank: str | None
    views: dict[str, float]  # each one's weight in the blend, the heaviest first
    has_states: bool  # False once its graph has left the window
    threshold: Threshold | None = None
    histories: str | None = None  # of a model of rows: the version of their definition


def models(snapshot: Snapshot) -> list[ModelInfo]:
    """The newest first."""
    return [
        described(snapshot.head, listed, storage.read(snapshot, listed))
        for listed in reversed(snapshot.existing().head.models)
    ]


def described(head: Head, listed: ListedModel, record: ModelRecord) -> ModelInfo:
    status: Status = "spare" if listed.accepted else "rejected"
    if listed in head.answering()[:1]:
        status = "held" if head.held else "current"
    weights = zip(record.model.predictors, record.model.weights.tolist(), strict=True)
    return ModelInfo(
        **dict(record.trial),
        name=listed.name,
        status=status,
        labels=list(record.model.labels),
        rank=record.model.rank,
        views={id: round(weight, 3) for id, weight in sorted(weights, key=lambda pair: -pair[1])},
        has_states=bool(listed.states or listed.histories),
        histories=listed.histories or None,
        threshold=record.model.threshold,
    )
