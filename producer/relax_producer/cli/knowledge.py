"""`relax kb`."""

from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import click

from relax_core.errors import InputError
from relax_producer.cli import options
from relax_producer.stores import opened


@click.group()
def kb() -> None:
    """Look at and change knowledge bases."""


@kb.command("list")
@options.store
def list_(store: str | None, prefix: str | None) -> None:
    """List the knowledge bases."""
    from relax_core.knowledge.inspect import summarise
    from relax_producer.cli import terminal
    from relax_producer.cli.screen import show

    with opened(store, prefix) as opened_store:
        summaries = summarise(opened_store)
    show(summaries, lambda: terminal.knowledge_bases(summaries))


@kb.command("show")
@click.argument("name")
@click.argument("nodes", nargs=-1)
@options.store
def show_(name: str, nodes: tuple[str, ...], store: str | None, prefix: str | None) -> None:
    """Show a knowledge base's latest tasks, or what it holds about some nodes."""
    from relax_core.knowledge.inspect import describe
    from relax_producer.cli import terminal
    from relax_producer.cli.screen import show

    with opened(store, prefix) as opened_store:
        found = describe(opened_store, name, nodes)
    show(found, lambda: terminal.knowledge_base(found))


def _done(text: str, **facts: object) -> None:
    from relax_producer.cli.screen import line

    line(facts, text)


@kb.command()
@click.argument("name")
@click.argument("node", required=False)
@click.argument("label", required=False)
@click.option("--file", metavar="TABLE", help="Take the nodes and labels from a table with the columns id and label.")
@click.option("--undo", is_flag=True, help="Remove the pin.")
@click.option("--new-label", is_flag=True, help="Allow a label that the knowledge base has not seen.")
@options.unknown
@options.encoding
@options.store
def pin(
    name: str,
    node: str | None,
    label: str | None,
    file: str | None,
    undo: bool,
    new_label: bool,
    unknown: tuple[str, ...],
    encoding: str | None,
    store: str | None,
    prefix: str | None,
) -> None:
    """Make a node's label known in every later task."""
    from relax_core.knowledge import editing
    from relax_core.knowledge.inspect import describe
    from relax_core.model.input.cells import tidy
    from relax_core.model.input.layout import Layout
    from relax_producer.cli.screen import Screen
    from relax_producer.files.pins import read_pins

    if (file is None) == (node is None) or (node is not None and label is None and not undo):
        raise InputError("give a NODE and its LABEL, or --file. With --undo, the NODE is enough.")
    if file:
        pins = read_pins(file, Layout(unknown=unknown, encoding=encoding), not undo, Screen(None).say)
    else:
        pins = {node or "": ""} if undo else {tidy(node or ""): tidy(label or "")}
    with opened(store, prefix) as opened_store:
        editing.unpin(opened_store, name, list(pins)) if undo else editing.pin(
            opened_store, name, pins, new_label=new_label
        )
        seen = {} if undo else describe(opened_store, name, list(pins)).nodes
    if strangers := [node for node, found in seen.items() if not found.counts]:
        Screen(None).say(
            f"no task has labelled {strangers[0]!r} yet ({len(strangers):,} such). If it is misspelt, --undo it."
        )
    verb = "unpinned" if undo else "pinned"
    _done(f"{name}: {verb} {len(pins):,}", name=name, **{verb: len(pins)})


@kb.command()
@click.argument("name")
@click.argument("tasks", metavar="[TASK]...", nargs=-1)
@click.option(
    "--before", metavar="DATE", help="Forget what was learned before this, as 2026-05-31 or 2026-05-31T12:00Z."
)
@options.store
def forget(name: str, tasks: tuple[str, ...], before: str | None, store: str | None, prefix: str | None) -> None:
    """Take tasks' contributions out of a knowledge base."""
    from relax_core.knowledge import editing

    if bool(tasks) == bool(before):
        raise InputError("give the ids of the tasks to forget, or --before DATE.")
    try:
        when = datetime.fromisoformat(before) if before else None
    except ValueError:
        raise InputError(f"--before {before} is not a date. Write it as 2026-05-31.") from None
    with opened(store, prefix) as opened_store:
        count = (
            editing.forget_before(opened_store, name, when) if when else editing.forget(opened_store, name, list(tasks))
        )
    _done(f"{name}: forgot {count:,} of its tasks", name=name, forgotten=count)


@kb.command()
@click.argument("name")
@click.argument("node")
@options.store
def erase(name: str, node: str, store: str | None, prefix: str | None) -> None:
    """Remove every trace of a node from a knowledge base and its jobs."""
    from relax_core.knowledge import editing

    with opened(store, prefix) as opened_store:
        count = editing.erase(opened_store, name, node)
    if not count:
        click.echo(
            f"relax: no task of {name!r} held {node!r}. Check its spelling, and any prefix from --link.", err=True
        )
    _done(f"{name}: erased the node from {count:,} of its tasks", name=name, tasks=count)


@kb.command()
@click.argument("name")
@options.store
def drop(name: str, store: str | None, prefix: str | None) -> None:
    """Remove a knowledge base and its ended jobs."""
    from relax_core.knowledge import editing

    with opened(store, prefix) as opened_store:
        editing.drop(opened_store, name)
    _done(f"{name}: dropped", name=name, dropped=True)


@kb.command()
@click.argument("name")
@click.argument("file", type=click.Path(path_type=Path))
@options.store
def export(name: str, file: Path, store: str | None, prefix: str | None) -> None:
    """Write a knowledge base to one zip file."""
    from relax_core.knowledge import archive
    from relax_producer.files.drafts import whole_file

    if file.suffix.lower() != ".zip":
        raise InputError(f"{file}: an export is a zip file. End its name with .zip.")
    with opened(store, prefix) as opened_store, whole_file(file) as stream:
        manifest = archive.export(opened_store, name, stream)
    _done(f"{name}: wrote {file}", name=name, tasks=manifest.tasks, pins=len(manifest.pins))


@kb.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--as", "name", metavar="NAME", help="[default: the name that it had]")
@options.store
def import_(file: BinaryIO, name: str | None, store: str | None, prefix: str | None) -> None:
    """Read an export into this store."""
    from relax_core.knowledge import archive

    with opened(store, prefix) as opened_store:
        try:
            manifest = archive.restore(opened_store, file, name)
        except InputError as error:
            raise error.at(file.name) from None
    _done(f"{manifest.name}: imported", name=manifest.name, tasks=manifest.tasks, pins=len(manifest.pins))
