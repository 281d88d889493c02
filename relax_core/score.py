"""What scoring needs before an input is read. The work itself is `run`, for a task with `options.score`."""

import dataclasses
from functools import partial

from relax_core.ingest.frames.layout import Layout, Trained
from relax_core.knowledge.models import storage
from relax_core.knowledge.models.choosing import no_model
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.stores.base import Store


def trained_layout(store: Store, kb: str, layout: Layout, needed: bool = True) -> Layout:
    """The user's layout, with the roles that the knowledge base's model was trained with.

    With no model it is refused; or, unless one is `needed` yet, it is left as it is.
    """
    return read(store, kb, partial(_trained_layout, layout=layout, needed=needed))


def layout_to_learn(store: Store, kb: str, layout: Layout) -> Layout:
    """The user's layout of rows, with the types and notations of the columns that the knowledge base has."""
    return dataclasses.replace(layout, earlier=read(store, kb, _row_schema))


def _row_schema(snapshot: Snapshot) -> Trained | None:
    # A graph has no use for these.
    from relax_core.ingest.rows.schema import RowSchema
    from relax_core.knowledge.rows.reading import schema_of

    for listed in () if snapshot.head.rows else snapshot.head.answering()[:1]:
        stored = storage.read(snapshot, listed).schema.options.row_schema
        return RowSchema.model_validate_json(stored) if stored else None
    return schema_of(snapshot)


def _trained_layout(snapshot: Snapshot, layout: Layout, needed: bool) -> Layout:
    if snapshot.head.rows and (snapshot.head.answering() or not needed):
        return dataclasses.replace(layout, schema=_row_schema(snapshot))
    for listed in snapshot.head.answering():
        schema = storage.read(snapshot, listed).schema
        if not schema.options.row_schema:
            return dataclasses.replace(layout, trained=schema.roles())
        return dataclasses.replace(layout, schema=_row_schema(snapshot))
    if needed:
        raise no_model(snapshot)
    return layout
