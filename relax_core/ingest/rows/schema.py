"""How the rows that trained a model were read, so that later ones need no options about roles."""

import dataclasses
from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, ConfigDict

from relax_core.errors import InputError
from relax_core.ingest.frames.headers import plain
from relax_core.ingest.frames.layout import Layout
from relax_core.ingest.rows.roles import BY_HEADER, LinkColumn, links_of
from relax_core.ingest.schema.table_schema import TableSchema
from relax_core.task.columns import Columns
from relax_core.task.raw import InputOptions
from relax_core.task.row_tables import Link
from relax_core.task.task import TaskArrays


class RowTableSchema(BaseModel):
    model_config = ConfigDict(frozen=True)

    timed: bool
    links: tuple[LinkColumn, ...]
    columns: TableSchema

    @classmethod
    def of(cls, timed: bool, links: Sequence[Link], columns: Columns, left_out: Sequence[str]) -> Self:
        named = tuple(LinkColumn(link.values.name, link.kind) for link in links)
        return cls(timed=timed, links=named, columns=TableSchema.of(columns, left_out))


class RowSchema(BaseModel):
    """It holds headers, options and notations, and no cell's value."""

    model_config = ConfigDict(frozen=True)

    rows: RowTableSchema
    related: dict[str, RowTableSchema] = {}
    delay: int | None = None  # milliseconds
    otherwise: str | None = None
    options: InputOptions = InputOptions()

    @classmethod
    def of(cls, task: TaskArrays) -> Self:
        data, options = task.row_data, task.input_options
        assert data
        left_out = options.left_out_of_tables
        return cls(
            rows=RowTableSchema.of(data.time is not None, data.links, task.columns, options.left_out_of_nodes),
            related={
                each.name: RowTableSchema.of(
                    each.time is not None, each.links, each.columns, left_out.get(each.name, ())
                )
                for each in data.related
            },
            delay=data.delay,
            otherwise=data.otherwise,
            options=dataclasses.replace(options, left_out_of_nodes=(), left_out_of_tables={}, with_gaps=()),
        )

    @property
    def links(self) -> list[LinkColumn]:
        return sorted({link for table in (self.rows, *self.related.values()) for link in table.links})

    def table(self, name: str) -> RowTableSchema | None:
        return self.related.get(name) if name else self.rows

    def completed(self, given: Layout) -> Layout:
        """The options of training, wherever the user gave no other."""
        options = self.options
        for link in links_of(given):
            if link not in self.links and not link.column.isdecimal():
                known = ", ".join(dict.fromkeys("=".join(dict.fromkeys(each)) for each in self.links))
                cause = f"the model has no link {'='.join(dict.fromkeys(link))!r}, only {known:.300}."
                raise InputError(cause, "Leave out {link}, since the model knows its links.")
        trained = {
            **options.roles,
            "delay": None if self.delay is None else f"{self.delay}ms",
            "otherwise": self.otherwise,
            **{name: getattr(options, name) for name in ("time_zone", "time_unit", "decimal", "dates", "ids")},
        }
        unset = {name: value for name, value in trained.items() if getattr(given, name) is None}
        unknown = tuple(dict.fromkeys((*options.unknown, *given.unknown)))
        links = tuple(dict.fromkeys("=".join(each) for each in self.rows.links))
        # What training took as an ordinary column, or was told to ignore, takes no role now.
        columns, named = self.rows.columns, set(map(plain, options.roles.values()))
        headers = [*(each.header for each in columns.columns), *columns.left_out]
        unset["use"] = (
            *given.use,
            *(each for each in headers if plain(each) in BY_HEADER and plain(each) not in named),
        )
        return dataclasses.replace(given, rows=True, link=links, unknown=unknown, **unset)
