"""`relax kb`."""

from contextlib import AbstractContextManager, closing
from typing import TYPE_CHECKING

import click

from relax_producer.cli import options

if TYPE_CHECKING:
    from relax_core.stores.base import Store


def _opened(store: str | None, prefix: str | None) -> "AbstractContextManager[Store]":
    from relax_core.settings import Settings
    from relax_core.stores import open_store

    return closing(open_store(Settings.load(store=store, prefix=prefix)))


@click.group()
def kb() -> None:
    """Look at and change knowledge bases."""


@kb.command("list")
@options.store
def list_(store: str | None, prefix: str | None) -> None:
    """List the knowledge bases."""
    from relax_core.knowledge.inspect import summarise
    from relax_producer.cli import views
    from relax_producer.cli.screen import show

    with _opened(store, prefix) as kept:
        summaries = summarise(kept)
    show(summaries, lambda: views.knowledge_bases(summaries))


@kb.command("show")
@click.argument("name")
@click.argument("nodes", nargs=-1)
@options.store
def show_(name: str, nodes: tuple[str, ...], store: str | None, prefix: str | None) -> None:
    """Show a knowledge base's latest tasks, or what it holds about some nodes."""
    from relax_core.knowledge.inspect import describe
    from relax_producer.cli import views
    from relax_producer.cli.screen import show

    with _opened(store, prefix) as kept:
        found = describe(kept, name, nodes)
    show(found, lambda: views.knowledge_base(found))
