"""The schema of a whole task: its nodes' and edges' columns, its kinds and its direction."""

import dataclasses
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from relax_core.ingest.frames.headers import plain
from relax_core.ingest.frames.layout import TrainedRoles
from relax_core.ingest.ids.repeated_edges import edge_columns
from relax_core.ingest.schema.cell_reader import name_in
from relax_core.ingest.schema.table_reader import TableReader
from relax_core.ingest.schema.table_schema import TableSchema
from relax_core.task.columns import Column, Columns
from relax_core.task.raw import InputOptions
from relax_core.task.storable import replaced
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

    def roles(self) -> TrainedRoles:
        tables = self.nodes, self.edges
        headers = ([*(column.header for column in table.columns), *table.left_out] for table in tables)
        return TrainedRoles(self.options.roles, self.options.links, *(frozenset(map(plain, each)) for each in headers))

    def read(self, task: TaskArrays) -> tuple[TaskArrays, list[str]]:
        """The task with these columns, and notes on what differs. A doubt that this cannot settle is raised."""
        for doubt in task.doubts:
            if doubt.about_role and self.nodes.named(doubt.header) is None:
                raise doubt.error()
        task = self._with_roles(task)
        has_columns = self.nodes.width or self.edges.width or task.columns or task.edge_columns or task.raw
        if not (has_columns or task.known_only or task.doubts or self.has_kinds or task.kinds):
            return self.with_direction(task), [*task.notes]
        nodes = TableReader(self.nodes, self.options, task, "node", one_kind=not self.has_kinds)
        edges = TableReader(self.edges, self.options, task, "edge", one_kind=not task.relations)
        task = dataclasses.replace(
            task,
            columns=nodes.node_columns(),
            edge_columns=edges.edge_columns(),
            kinds=self._kinds(task, nodes),
            known_only=Columns(),
            raw=(),
            doubts=(),
        )
        # Rows have notes of their own, which name the user's columns and not those that were made for the entities.
        return self.with_direction(task), [*task.notes] if task.is_untimed_rows else [*nodes.notes(), *edges.notes()]

    def _with_roles(self, task: TaskArrays) -> TaskArrays:
        """Without the labels and priors that training shows to be ordinary columns, or markers of a gap."""
        labels = set(self.options.unknown).intersection(task.labels).difference(task.header.labels or ())
        priors: set[str] = set()
        for table in task.raw:
            if table.guessed_label and self.nodes.named(table.guessed_label) is not None:
                labels.update(task.labels)
            priors |= {label for header, label in table.guessed_priors.items() if self.nodes.named(header) is not None}
        return _without_labels(task, labels, priors) if labels or priors else task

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

    def with_direction(self, task: TaskArrays) -> TaskArrays:
        if self.directed == (task.forward is not None):
            return task
        if self.directed:  # An edge with a relation always runs from its source.
            return replaced(task, forward=np.where(task.edges.relation > 0, 1, 0.5).astype(np.float32))
        rows = task.edge_columns
        rows = rows and edge_columns(rows.edge, np.zeros_like(rows.backward), rows.columns)
        return replaced(task, forward=None, edge_columns=rows)


def settled(task: TaskArrays) -> TaskArrays:
    """For a task that no model answers: as its own cells suggest. A refusal that was deferred is raised."""
    if task.doubts:
        raise task.doubts[0].error()
    return dataclasses.replace(task, raw=(), known_only=Columns()) if task.raw or task.known_only else task


def _without_labels(task: TaskArrays, labels: set[str], priors: set[str]) -> TaskArrays:
    """Without these known labels, and the priors of those. A label that then has neither goes, unless it is listed."""
    names = np.array(task.labels)
    task = task.without_labels(np.isin(task.known, np.flatnonzero(np.isin(names, list(labels)))))
    prior = None if task.prior is None else np.where(np.isin(names, list(priors)), np.float32(np.nan), task.prior)
    kept = ~np.isin(names, list(labels | priors)) | np.isin(np.arange(len(names)), task.known)
    kept |= task.header.labels is not None
    if prior is not None:
        kept |= (given := ~np.isnan(prior).all(axis=0))
        prior = prior[:, kept] if given.any() else None
    left = tuple(names[kept].tolist())
    doubtful = tuple(label for label in task.doubtful if label in left)
    return dataclasses.replace(task, labels=left, known=task.known_among(left), prior=prior, doubtful=doubtful)
