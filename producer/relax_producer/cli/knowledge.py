"""`relax kb`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from relax_core.errors import InputError, NotFound, RelaxError
from relax_core.progress.stages import doing
from relax_producer.cli import options

if TYPE_CHECKING:
    from relax_core.knowledge.reading.current import CurrentLabel
    from relax_producer.api.knowledge import KnowledgeBase


def _api() -> "type[KnowledgeBase]":
    """Imported on use, so that `relax --help` is quick."""
    from relax_producer.api.knowledge import KnowledgeBase

    return KnowledgeBase


@click.group()
@click.pass_context
def kb(ctx: click.Context) -> None:
    """Look at and change knowledge bases."""
    doing(f"relax kb {ctx.invoked_subcommand}")


@kb.command("list")
@options.store
def list_(store: str | None, prefix: str | None) -> None:
    """List the knowledge bases."""
    from relax_producer.cli import terminal
    from relax_producer.cli.screen import show

    summaries = _api().list(store, prefix=prefix)
    show(summaries, lambda: terminal.knowledge_bases(summaries))


@kb.command("show")
@click.argument("name")
@click.argument("nodes", nargs=-1)
@options.store
def show_(name: str, nodes: tuple[str, ...], store: str | None, prefix: str | None) -> None:
    """Show a knowledge base's latest tasks, or what it holds about some nodes."""
    from relax_producer.cli import terminal
    from relax_producer.cli.screen import show

    found = _api()(name, store, prefix=prefix).show(*nodes)
    show(found, lambda: terminal.knowledge_base(found))


@kb.command()
@click.argument("name")
@click.argument("nodes", metavar="NODE...", nargs=-1, required=True)
@click.option("--reasons", is_flag=True, help="Also say why, as the node's page does.")
@options.store
def get(name: str, nodes: tuple[str, ...], reasons: bool, store: str | None, prefix: str | None) -> None:
    """Say what each node's label is today, with no solving."""
    from relax_producer.cli import terminal
    from relax_producer.cli.screen import show

    base = _api()(name, store, prefix=prefix)
    if reasons:
        try:
            profiles = list(map(base.node, nodes))
        except NotFound:
            _hint(base, base.get(*nodes))
            raise
        show(profiles, lambda: terminal.profiles(profiles))
    else:
        found = base.get(*nodes)
        show(found, lambda: terminal.current_labels(found))
        _hint(base, found)


def _hint(base: "KnowledgeBase", nodes: "list[CurrentLabel]") -> None:
    """For the first id that is not there, since a search reads every id."""
    from relax_producer.cli.screen import Screen

    missing = next((node.id for node in nodes if not node.seen), None)
    if missing and (meant := [id for id in base.search(f":{missing}", 5) if id.endswith(f":{missing}")]):
        Screen(None).say(f"there is no {missing!r}. Did you mean {' or '.join(map(repr, meant))}?")


@kb.command()
@click.argument("name")
@options.output
@options.store
def labels(name: str, output: Path | None, store: str | None, prefix: str | None) -> None:
    """List every node's label today."""
    from relax_producer.cli.screen import Screen

    table = _api()(name, store, prefix=prefix).labels(output)
    if output:
        _done(f"{name}: wrote {output}", name=name, nodes=len(table))
    else:
        Screen(None).rows(table, name, ["node", "label", "probability", "task", "time", "known", "pin"])


@kb.command()
@click.argument("name")
@options.output
@options.store
def latest(name: str, output: Path | None, store: str | None, prefix: str | None) -> None:
    """Print the newest task's result again."""
    from relax_producer.cli.screen import Screen

    with Screen(output) as screen:
        screen.result(_api()(name, store, prefix=prefix).latest())


@kb.command()
@click.argument("name")
@options.store
def models(name: str, store: str | None, prefix: str | None) -> None:
    """List the last few models, newest first, with how each did on held-out labels."""
    from relax_producer.cli import terminal
    from relax_producer.cli.screen import show

    found = _api()(name, store, prefix=prefix).models()
    show(found, lambda: terminal.models(found))


@kb.command()
@click.argument("name")
@click.option(
    "--every", metavar="LENGTH", help="Of a period, as 1h, 1d or 7d. [default: 1d, if that has enough labels]"
)
@click.option("--periods", type=int, help="How many to show. [default: 28, or 13 that are longer than a day]")
@options.store
def quality(name: str, every: str | None, periods: int | None, store: str | None, prefix: str | None) -> None:
    """Hold remembered scores against the labels that came later, and name columns that went missing or shifted."""
    from relax_producer.cli.quality import shown
    from relax_producer.cli.screen import show

    found = _api()(name, store, prefix=prefix).quality(every=every, periods=periods)
    show(found, lambda: shown(found))


@kb.command("use-model")
@click.argument("name")
@click.argument("model", required=False)
@click.option("--release", is_flag=True, help="Go back to the newest model that passed its trial.")
@options.store
def use_model(name: str, model: str | None, release: bool, store: str | None, prefix: str | None) -> None:
    """Have one model answer until it is released, whatever is fitted later."""
    if (model is None) != release:
        raise InputError(f"give a MODEL, or --release. `relax kb models {name}` lists them.")
    _api()(name, store, prefix=prefix).use_model(model)
    _done(f"{name}: holds to {model}" if model else f"{name}: holds to no model", name=name, held=model)


@kb.command()
@click.argument("name")
@options.store
def train(name: str, store: str | None, prefix: str | None) -> None:
    """Fit a model on the current graph or the stored rows, with all labels and pins so far."""
    from relax_producer.cli import terminal
    from relax_producer.cli.screen import show

    found = _api()(name, store, prefix=prefix).train()
    show(found, lambda: terminal.models([found]))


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
@click.option("--why", metavar="TEXT", help="The reason, for the log.")
@click.option("--by", metavar="NAME", help="Who decided, for the log. [default: your user name]")
@click.option(
    "--replaces", type=int, metavar="NUMBER", help="Refuse unless this is the node's latest verdict; 0: none."
)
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
    why: str | None,
    by: str | None,
    replaces: int | None,
    unknown: tuple[str, ...],
    encoding: str | None,
    store: str | None,
    prefix: str | None,
) -> None:
    """Make a node's label known in every later task."""
    from relax_core.ingest.frames.layout import Layout
    from relax_producer.cli.screen import Screen
    from relax_producer.files.pins import read_pins

    if (file is None) == (node is None) or (node is not None and label is None and not undo):
        raise InputError("give a NODE and its LABEL, or --file. With --undo, the NODE is enough.")
    if file and replaces is not None:
        raise InputError("--replaces names the verdict of one NODE. Leave it out with --file.")
    pins = {node or "": label or ""}
    if file:
        pins = read_pins(file, Layout(unknown=unknown, encoding=encoding), not undo, Screen(None).say)
    found = _api()(name, store, prefix=prefix)
    strangers = [] if undo else list(pins)
    with suppress(NotFound):  # The first pin may make the knowledge base.
        strangers = [held.id for held in found.get(*strangers) if not held.seen] if strangers else []
    if replaces is not None:
        found.decide(node, None if undo else label, replaces=replaces, new_label=new_label, by=by, why=why)
    elif undo:
        found.unpin(*pins, by=by, why=why)
    else:
        found.pin(pins, new_label=new_label, by=by, why=why)
    if strangers:
        Screen(None).say(f"no task has had {strangers[0]!r} yet ({len(strangers):,} such). If misspelt, --undo it.")
    verb = "unpinned" if undo else "pinned"
    _done(f"{name}: {verb} {len(pins):,}", name=name, **{verb: len(pins)})


@kb.command()
@click.argument("name")
@click.argument("node", required=False)
@click.option("--by", metavar="NAME", help="Only this person's.")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Only the latest so many.")
@options.store
def log(name: str, node: str | None, by: str | None, last: int | None, store: str | None, prefix: str | None) -> None:
    """List the verdicts, newest first: who set, changed or removed which pin, when and why."""
    from relax_producer.cli import terminal
    from relax_producer.cli.screen import Screen, show

    if found := _api()(name, store, prefix=prefix).log(node, by=by, most=last):
        show(found, lambda: terminal.verdicts(found))
    elif node or by:
        Screen(None).say("no verdict matches. A person and a node must be spelt in full, and in the same case.")
    else:
        Screen(None).say("there is no verdict yet. `relax kb pin` and the review queue give them.")


@kb.command()
@click.argument("name")
@click.argument("tasks", metavar="[TASK]...", nargs=-1)
@click.option("--before", metavar="DATE", help="Forget the tasks from before this, as 2026-05-31 or 2026-05-31T12:00Z.")
@options.store
def forget(name: str, tasks: tuple[str, ...], before: str | None, store: str | None, prefix: str | None) -> None:
    """Take tasks' contributions out of a knowledge base."""
    found = _api()(name, store, prefix=prefix)
    what = "the earlier rows of " if before and _holds_rows(found) else ""
    count = found.forget(*tasks, before=before)
    _done(f"{name}: forgot {what}{count:,} of its tasks", name=name, forgotten=count)


def _holds_rows(found: "KnowledgeBase") -> bool:
    with suppress(NotFound):
        return found.show().timed_rows
    return False


@kb.command()
@click.argument("name")
@click.argument("node")
@options.store
def erase(name: str, node: str, store: str | None, prefix: str | None) -> None:
    """Remove a node, with its id, columns and edges, from a knowledge base and its jobs.

    Among timed rows, NODE is a row's id, or an entity such as card:28, which goes with all its rows.
    """
    found = _api()(name, store, prefix=prefix)
    what = "it, with any rows that link to it," if _holds_rows(found) else "the node"
    count = found.erase(node)
    if not count:
        from relax_producer.cli.screen import Screen

        Screen(None).say(f"no task of {name!r} held {node!r}. Check its spelling, and any prefix from --link.")
    _done(f"{name}: erased {what} from {count:,} of its tasks", name=name, tasks=count)


@kb.command()
@click.argument("name")
@click.option("--days", type=float, metavar="N", help="Keep the tasks of so many days, back from the newest.")
@click.option("--tasks", type=int, metavar="N", help="Keep the newest so many tasks.")
@click.option("--forever", is_flag=True, help="Remove the window.")
@options.store
def keep(
    name: str, days: float | None, tasks: int | None, forever: bool, store: str | None, prefix: str | None
) -> None:
    """Let old tasks go by themselves, from now on. Known labels and pins stay."""
    window = "every task" if forever else f"the tasks of {days:g} days" if days else f"the newest {tasks} tasks"
    left = _api()(name, store, prefix=prefix).keep(days=days, tasks=tasks, forever=forever)
    _done(f"{name}: keeps {window}, and has {left:,} now", name=name, keep_days=days, keep_tasks=tasks, tasks=left)


@kb.command()
@click.argument("name")
@click.option("--repair", is_flag=True, help="Mend what is found.")
@options.store
def check(name: str, repair: bool, store: str | None, prefix: str | None) -> None:
    """Hold the counts against the contributions, and look for stray records. Ends with 1 if a fault is left."""
    from relax_producer.cli import terminal
    from relax_producer.cli.screen import show

    found = _api()(name, store, prefix=prefix).check(repair=repair)
    show(found, lambda: terminal.findings(found))
    if not (found.ok or found.repaired):
        raise RelaxError(f"{name!r} has faults.", "To mend them, pass {repair}.")
    if found.lost_tasks or found.lost_labels:
        raise RelaxError(
            f"{name!r} is sound again, but some of it is lost. Run those tasks again, or restore a backup."
        )


@kb.command()
@click.argument("name")
@options.store
def drop(name: str, store: str | None, prefix: str | None) -> None:
    """Remove a knowledge base and its jobs."""

    _api()(name, store, prefix=prefix).drop()
    _done(f"{name}: dropped", name=name, dropped=True)


@kb.command()
@click.argument("name")
@click.argument("file", type=click.Path(path_type=Path))
@options.store
def export(name: str, file: Path, store: str | None, prefix: str | None) -> None:
    """Write a knowledge base to one zip file."""

    manifest = _api()(name, store, prefix=prefix).export(file)
    _done(f"{name}: wrote {file}", name=name, tasks=manifest.tasks, pins=len(manifest.pins))


@kb.command("import")
@click.argument("file")
@click.option("--as", "name", metavar="NAME", help="[default: the name that it had]")
@options.store
def import_(file: str, name: str | None, store: str | None, prefix: str | None) -> None:
    """Read an export into this store."""

    manifest = _api().import_(file, name, store, prefix=prefix)
    _done(f"{manifest.name}: imported", name=manifest.name, tasks=manifest.tasks, pins=len(manifest.pins))


@kb.command()
@click.argument("file")
@options.store
def backup(file: str, store: str | None, prefix: str | None) -> None:
    """Copy a whole SQLite store to a new file, safely while it is in use."""
    _api().backup(file, store, prefix=prefix)
    _done(f"wrote {file}", backup=file)
