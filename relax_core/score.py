"""What scoring needs before an input is read. The work itself is `run`, for a task with `options.score`."""

import dataclasses
from functools import partial

from relax_core.ingest.frames.layout import Layout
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
    from relax_core.knowledge.rows.reading import schema_of

    return dataclasses.replace(layout, earlier=read(store, kb, schema_of))


def _trained_layout(snapshot: Snapshot, layout: Layout, needed: bool) -> Layout:
    if snapshot.head.rows and (snapshot.head.answering() or not needed):
        from relax_core.knowledge.rows.reading import schema_of  # A graph has no use for it.

        return dataclasses.replace(layout, schema=schema_of(snapshot))
    for listed in snapshot.head.answering():
        schema = storage.read(snapshot, listed).schema
        if not schema.options.row_schema:
            return dataclasses.replace(layout, trained=schema.roles())
        from relax_core.ingest.rows.schema import RowSchema  # A graph has no use for it.

        return dataclasses.replace(layout, schema=RowSchema.model_validate_json(schema.options.row_schema))
    if needed:
        raise no_model(snapshot)
    return layout
