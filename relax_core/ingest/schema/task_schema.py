"""The schema of a whole task: its nodes' and edges' columns, its kinds and its direction."""

import dataclasses
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from relax_core.ingest.merging import edge_columns
from relax_core.ingest.schema.cells import name_in
from relax_core.ingest.schema.table_reader import TableReader
from relax_core.ingest.schema.table_schema import TableSchema
from relax_core.task.arrays import NONE
from relax_core.task.columns import Column, Columns
from relax_core.task.raw import InputOptions
from relax_core.task.task import TaskArrays


class Schema(BaseModel):
    """It holds headers, options and notations, and no cell's value."""

    model_config = ConfigDict(frozen=True)

    nodes: TableSchema = TableSchema()
    edges: TableSchema = TableSchema()
    options: InputOptions = InputOptions()
    has_kinds: bool = False
    directed: bool = True

    @classmethod
    def of(cls, task: TaskArrays) -> Self:
        options, rows = task.input_options, task.edge_columns
        return cls(
            nodes=TableSchema.of(task.columns, options.left_out_of_nodes, options.with_gaps),
            edges=TableSchema.of(rows.columns if rows else Columns(), options.left_out_of_edges),
            options=dataclasses.replace(options, left_out_of_nodes=(), left_out_of_edges=(), with_gaps=()),
            has_kinds=task.kinds is not None,
            directed=task.forward is not None,
        )

    def read(self, task: TaskArrays) -> tuple[TaskArrays, list[str]]:
        """The task with these columns, and notes on what differs. A doubt that this cannot settle is raised."""
        columns_in_either = self.nodes.width or self.edges.width or task.columns or task.edge_columns or task.raw
        if not (columns_in_either or task.doubts or self.has_kinds or task.kinds):
            return self._with_direction(task), []
        nodes = TableReader(self.nodes, self.options, task, "node", one_kind=not self.has_kinds)
        edges = TableReader(self.edges, self.options, task, "edge", one_kind=not task.relations)
        changes: dict[str, Any] = {"columns": nodes.node_columns(), "edge_columns": edges.edge_columns()}
        changes |= {"kinds": self._kinds(task, nodes), "raw": (), "doubts": (), "known_only": ()}
        for doubt in task.doubts:
            if doubt.about_role and not self.nodes.named(doubt.header):
                raise doubt.error()
        if any(table.guessed_label and self.nodes.named(table.guessed_label) for table in task.raw):
            changes |= _without_labels(task)
        return self._with_direction(dataclasses.replace(task, **changes)), [*nodes.notes(), *edges.notes()]

    def _kinds(self, task: TaskArrays, nodes: TableReader) -> Column | None:
        if not self.has_kinds:
            return task.kinds if task.header.options.only else None
        if task.kinds:
            nodes.role_cells(task.input_options.roles.get("kind_column"))
            return task.kinds
        if linked := self.options.linked_kinds:
            prefixes = (node.partition(":") for node in task.ids.to_list())
            kinds = [kind if colon and kind in linked else None for kind, colon, _ in prefixes]
        else:
            cells = nodes.role_cells(self.options.roles.get("kind_column"))
            kinds = [name_in(cell, self.options.unknown) for cell in cells]
        return Column.of_texts("kind", "category", kinds) if any(kinds) else None

    def _with_direction(self, task: TaskArrays) -> TaskArrays:
        if self.directed == (task.forward is not None):
            return task
        if self.directed:  # An edge with a relation always runs from its source.
            return dataclasses.replace(task, forward=np.where(task.edges.relation > 0, 1, 0.5).astype(np.float32))
        rows = task.edge_columns
        rows = rows and edge_columns(rows.edge, np.zeros_like(rows.backward), rows.columns)
        return dataclasses.replace(task, forward=None, edge_columns=rows)


def settled(task: TaskArrays) -> TaskArrays:
    """For a task that no model answers: as its own cells suggest. A refusal that was deferred is raised."""
    if task.doubts:
        raise task.doubts[0].error()
    return dataclasses.replace(task, raw=()) if task.raw else task


def _without_labels(task: TaskArrays) -> dict[str, Any]:
    """The changes for a task in which a column such as `category` was mistaken for the known labels."""
    changes: dict[str, Any] = {"known": np.full_like(task.known, NONE), "doubtful": (), "since": None}
    if task.header.labels is not None:
        return changes
    if task.prior is None:
        return changes | {"labels": ()}
    given = ~np.isnan(task.prior).all(axis=0)
    return changes | {"labels": tuple(np.array(task.labels)[given].tolist()), "prior": task.prior[:, given]}
