"""The part of an export that only a knowledge base of rows has. States are left out, and built at the import."""

import zipfile
from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field

from relax_core.errors import Damaged
from relax_core.features import feature
from relax_core.features.rows import RawRows
from relax_core.knowledge.rows import blocks
from relax_core.knowledge.rows.blocks import Block
from relax_core.knowledge.rows.definition import Definition, Form
from relax_core.knowledge.rows.pins import Pins
from relax_core.knowledge.rows.reading import rebuilt
from relax_core.knowledge.rows.states import StoredStates
from relax_core.knowledge.stored.draft import Draft
from relax_core.knowledge.stored.head import ListedModel, RowsHead
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.learn.inputs.model import Model
from relax_core.progress.stages import counted
from relax_core.task.columns import Columns
from relax_core.task.dated import UNDATED

_LISTED = "rows.json"


class _Listed(BaseModel):
    blocks: int
    form: Form
    clock: int = Field(ge=UNDATED, le=-UNDATED)
    floor: int = Field(ge=UNDATED, le=-UNDATED)
    delay: int | None = Field(ge=0, lt=-UNDATED)
    otherwise: str | None
    unlearned: int = Field(ge=0, lt=-UNDATED)  # labels that have come since the last fit
    pins_count_from: list[Annotated[int, Field(ge=UNDATED, le=-UNDATED)]]


def write(snapshot: Snapshot, archive: zipfile.ZipFile) -> None:
    head = snapshot.of_rows
    records, pins = blocks.records_of(snapshot), Pins.of(snapshot)
    more = {"blocks": len(records), "form": Form.of(snapshot), "pins_count_from": pins.counts_from.tolist()}
    more["unlearned"] = snapshot.head.labelled - snapshot.head.fitted.labelled
    listed = _Listed.model_validate(head._asdict() | more)
    archive.writestr(_LISTED, listed.model_dump_json())
    if definition := Definition.of(snapshot):
        archive.writestr("histories", definition.to_bytes())
    for number, record in enumerate(counted(records, "writing rows", len(records))):
        archive.writestr(f"blocks/{number}", snapshot.records.uncached(blocks.name_of(record)))


class Exported(NamedTuple):
    listed: _Listed
    definition: Definition | None
    blocks: list[Block]
    pins: Pins

    @classmethod
    def read(
        cls,
        archive: zipfile.ZipFile,
        models: Sequence[tuple[ListedModel, Model]],
        pins: dict[str, str],
        pin_times: Sequence[int],
    ) -> Self:
        listed = _Listed.model_validate_json(archive.read(_LISTED))
        definition = Definition.from_bytes(archive.read("histories")) if models else None
        for described, model in models:
            if not definition or described.histories != definition.version:
                raise ValueError("a model does not fit the histories")
            _try_out(model, definition)
        if len(listed.pins_count_from) != len(pins):
            raise ValueError("its parts do not agree")
        times = (np.array(each, np.int64) for each in (pin_times, listed.pins_count_from))
        found = [Block.from_bytes(archive.read(f"blocks/{k}")) for k in range(listed.blocks)]
        return cls(listed, definition, found, Pins(pins, *times).until(listed.clock))

    def is_stored(self, snapshot: Snapshot) -> bool:
        own, stored = ({(b.summary.id, b.source) for b in each} for each in (self.blocks, blocks.everything(snapshot)))
        return own == stored

    def load(self, draft: Draft) -> None:
        fields = self.listed.model_dump(exclude={"blocks", "form", "pins_count_from", "unlearned"})
        draft.set_rows(**fields)
        draft.totals["labelled"] += self.listed.unlearned
        self.listed.form.store(draft)
        self.pins.store(draft)
        blocks.add(draft, self.blocks)
        draft.totals["tasks"] += blocks.task_count(self.blocks)
        draft.update(lambda head: head._replace(clock=max([head.clock, *(b.source.stamp for b in self.blocks)])))
        if self.definition:
            self.definition.store(draft)
            batches = [block.batch for block in self.blocks]
            states = rebuilt(self.definition, batches, self.pins, RowsHead(**fields))
            StoredStates(draft.snapshot, self.definition.histories.widths).write(draft, states, anew=True)


def _try_out(model: Model, definition: Definition) -> None:
    """Has it score a row of gaps, which shows whether its parts fit each other and the histories."""
    from relax_core.learn.rows.answering import probabilities_of  # The solver is slow to load.

    unseen = feature.Block.plain(np.full((1, len(definition.histories.features)), np.nan, np.float32))
    try:
        with np.errstate(all="ignore"):
            found = probabilities_of(model, RawRows(Columns(), np.zeros(1, np.int64), unseen))
    except Exception as error:  # Arrays that do not fit fail in every way.
        raise Damaged.record("a model") from error
    if found.shape != (1, len(model.labels)) or not np.isfinite(found).all():
        raise Damaged.record("a model")
