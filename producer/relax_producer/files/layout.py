"""How a user's files are laid out, where the usual names do not say."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    """Each field is the flag of the same name. A column is named by its header, or its number from 1."""

    nodes: str | None = None
    source_column: str | None = None
    target_column: str | None = None
    weight_column: str | None = None
    relation_column: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    task_column: str | None = None
    link: tuple[str, ...] = ()
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    no_header: bool = False
