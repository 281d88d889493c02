"""Knowledge bases in Python: a method for each `relax kb` command.

Each method imports what only it needs, since loading takes most of the time of a look-up.
"""

import builtins
import getpass
import logging
import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

import polars as pl

from relax_core import joining
from relax_core.errors import InputError, StoreError
from relax_core.ingest.frames.cells import is_gap, text_of, tidy
from relax_core.ingest.ids.numbering import id_of
from relax_core.knowledge.reading import current
from relax_core.knowledge.reading.current import CurrentLabel
from relax_core.knowledge.stored.head import Window
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.opening import ledger_of
from relax_core.progress.stages import Stage
from relax_core.stores.base import Store
from relax_core.stores.sqlite import SqliteStore
from relax_core.task.result import ResultArrays
from relax_core.task.schema import Result, Task, checked_name
from relax_core.task.task import TaskArrays
from relax_producer.api.scoring import OwnScorers, scored
from relax_producer.common.frames import DataFrame
from relax_producer.common.stores import StoreName, opened, settings_of
from relax_producer.files.access.sources import FileName
from relax_producer.files.output.drafts import whole_file
from relax_producer.files.output.writing import table_file, with_task

if TYPE_CHECKING:
    from relax_core.explain.explainer import Explanation
    from relax_core.explain.review.all_links import NodeLinks
    from relax_core.explain.review.handing_out import Handed
    from relax_core.explain.review.profile import NodeProfile, ToJudge
    from relax_core.explain.review.queue import ReviewQueue
    from relax_core.knowledge.models.listing import ModelInfo
    from relax_core.knowledge.reading.browsing import Census
    from relax_core.knowledge.reading.inspect import KnowledgeDetails, KnowledgeSummary
    from relax_core.knowledge.stored.verdicts import Verdict
    from relax_core.knowledge.writing import pins as pinning
    from relax_core.knowledge.writing.archive import Manifest
    from relax_core.knowledge.writing.checking import Findings
    from relax_core.quality.report import Quality
    from relax_producer.files.reading import Input

_log = logging.getLogger("relax.store")
_LOOK_UP_SECONDS = 1


class KnowledgeBase:
    """One knowledge base of a store (default: RELAX_STORE). Threads may share it.

    It holds no connection, but for `score` of a dict, whose model stays in memory until it is closed or dropped.
    """

    def __init__(self, name: str, store: StoreName = None, *, prefix: str | None = None) -> None:
        self.name, self._store, self._prefix = checked_name(name, "a knowledge base's name"), store, prefix
        self._scorers = OwnScorers()

    def close(self) -> None:
        """It may be used again."""
        self._scorers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @staticmethod
    def list(store: StoreName = None, *, prefix: str | None = None) -> "builtins.list[KnowledgeSummary]":
        from relax_core.knowledge.reading import inspect

        with opened(store, prefix) as found:
            return inspect.summarise(found)

    @staticmethod
    def backup(output: FileName, store: StoreName = None, *, prefix: str | None = None) -> None:
        """Copy a whole SQLite store, safely while it is in use."""
        with opened(store, prefix) as found:
            if not isinstance(found, SqliteStore):
                raise InputError("only a SQLite store is one file. Export a knowledge base, or back Redis up itself.")
            if Path(output).exists():
                # It might be a store in use, whose log would then be applied to the copy.
                raise InputError(f"{output} exists. Name a new file.")
            with whole_file(Path(output), named=True) as stream:
                found.database.back_up(Path(stream.name))

    @staticmethod
    def import_(
        file: FileName, name: str | None = None, store: StoreName = None, *, prefix: str | None = None
    ) -> "Manifest":
        """Read an export into a store, under `name` or the name that it had."""
        from relax_core.knowledge.writing import archive
        from relax_core.migration import first_format
        from relax_producer.files.access import sources

        with opened(store, prefix) as found, sources.opened(os.fspath(file)) as stream:
            try:
                return archive.restore(found, stream, name, first_format.export)
            except InputError as error:
                raise error.at(os.fspath(file)) from None

    def show(self, *nodes: Hashable) -> "KnowledgeDetails":
        """Its latest tasks, and what it holds about these nodes."""
        from relax_core.knowledge.reading import inspect

        with self._looked_at() as found:
            return inspect.describe(found, self.name, self._spelt(found, nodes))

    def get(self, *nodes: Hashable) -> "builtins.list[CurrentLabel]":
        """Each node's label today, with no solving."""
        with self._looked_at() as found:
            ids = self._spelt(found, nodes)
            return read(found, self.name, lambda snapshot: current.get(snapshot, ids))

    def seen(self, node: Hashable) -> CurrentLabel:
        """The same for one node. Raises NotFound if no task or pin names it."""
        if not (found := self.get(node)[0]).seen:
            raise current.no_node(self.name, found.id)
        return found

    def labels(self, output: FileName | None = None) -> pl.DataFrame:
        """The same for every node. `output` is a file to write as well."""
        with self._opened() as found, table_file(Path(output)) if output else nullcontext() as write:
            table = read(found, self.name, current.labels)
            if write:
                with Stage(f"writing {output}"):
                    write(table)
            return table

    def latest(self) -> ResultArrays:
        """The newest task's result, as it was last solved, with today's pins. It has `frame()` and `model()`."""
        from relax_core.knowledge.reading import updating

        with self._looked_at() as found:
            return read(found, self.name, updating.newest_result)

    def census(self) -> "Census":
        """How many nodes have each label today."""
        from relax_core.knowledge.reading import browsing

        with self._looked_at() as found:
            return read(found, self.name, browsing.census)

    def search(self, text: str, most: int = 50) -> "builtins.list[str]":
        """The ids that hold this text, whatever its case and accents."""
        from relax_core.knowledge.reading import browsing

        with self._looked_at() as found:
            return read(found, self.name, lambda snapshot: browsing.search(snapshot, tidy(text), most))

    def node(self, node: Hashable) -> "NodeProfile":
        """A node's label and how that changed, with its reasons, columns and neighbours. Nothing is solved."""
        from relax_core.explain.review.profile import look_up

        with self._looked_at() as found:
            [name] = self._spelt(found, [node])
            return read(found, self.name, lambda snapshot: look_up(snapshot, name))

    def to_judge(self, node: Hashable) -> "ToJudge":
        """`node`, with the node's latest verdict and the labels to choose among, all as of one moment."""
        from relax_core.explain.review.profile import to_judge

        with self._opened(settled=False) as found:
            head, [name] = joining.settle(found, self.name, seconds=_LOOK_UP_SECONDS), self._spelt(found, [node])
            return read(found, self.name, lambda snapshot: to_judge(snapshot, name), head)

    def links(self, node: Hashable, *, offset: int = 0, most: int = 50) -> "NodeLinks":
        """A page of all a node's links, or of an entity's rows, the newest first."""
        from relax_core.explain.review.all_links import links_of

        with self._looked_at() as found:
            [name] = self._spelt(found, [node])
            return read(found, self.name, lambda snapshot: links_of(snapshot, name, offset, most))

    def queue(self, most: int = 20, *, after: Hashable | None = None) -> "ReviewQueue":
        """What to review next in the current graph: the top of its ranking, or the nodes that would teach most."""
        from relax_core.explain.review.queue import review_queue

        with self._looked_at() as found:
            start = None if after is None else self._spelt(found, [after])[0]
            return read(found, self.name, lambda snapshot: review_queue(snapshot, most, start))

    def hand_out(
        self, reviewer: str, *, after: Hashable | None = None, at: Hashable | None = None, ahead: int = 8
    ) -> "Handed":
        """Reserve for a reviewer the next node of the queue that no other reviewer has, or else the node `at`."""
        from relax_core.explain.review.handing_out import hand_out

        with self._looked_at() as found:
            start, asked = (None if node is None else self._spelt(found, [node])[0] for node in (after, at))
            return hand_out(found, self.name, reviewer, max(ahead, 0), start, asked)

    def label_again(self) -> ResultArrays:
        """Label the current graph again, in this process, with the pins so far."""
        from relax_core.run import run

        with self._opened() as found:
            return run(TaskArrays.labelling_again(self.name), found)

    @overload
    def score(self, given: Task | Mapping[str, Any], /, *, replace: bool = False, **keywords: Any) -> Result: ...

    @overload
    def score(self, given: FileName | DataFrame, /, *, replace: bool = False, **keywords: Any) -> pl.DataFrame: ...

    def score(
        self, given: "Input", /, *, replace: bool = False, reasons: bool = False, **keywords: Any
    ) -> Result | pl.DataFrame:
        """Answer with the stored model, which knows the columns' roles. The keywords are those of `read_tasks`.

        A dict gives a result, as from `label`. A file or a frame gives one table, as from `label_tasks`.
        With `reasons`, each node has `why`.
        """
        from relax_producer.api.reader import read_tasks
        from relax_producer.common.scoring import runner

        if keywords.setdefault("kb", self.name) != self.name:
            raise InputError(f"this knowledge base is {self.name!r}.", "Leave out {kb}.")
        is_plain = (
            not (replace or reasons) and keywords.keys() <= {"kb", "learn"} and keywords.get("learn", False) is False
        )
        if is_plain and isinstance(given, Task | Mapping) and isinstance(self._store, str | os.PathLike | None):
            scorers = self._scorers.get(partial(settings_of, self._store, self._prefix), _train_if_due)
            return scored(scorers, self.name, given, keywords.get("learn", True))
        run = runner(reasons)
        with self._opened() as found:
            tasks = read_tasks(given, store=found, score=True, **keywords)
            results = [run(task, found, replace=replace) for task in tasks]
        if isinstance(given, Task | Mapping) and len(results) == 1:
            return results[0].model()
        for note in dict.fromkeys(note for result in results for note in result.summary.notes):
            logging.getLogger("relax.input").warning("%s", note)  # A table has no place for them.
        return pl.concat(map(with_task, results), how="diagonal") if results else pl.DataFrame()

    def explain(self, *nodes: Hashable) -> "builtins.list[Explanation]":
        """Stored nodes, given today's knowledge. Unlike `node`, it solves the current graph again."""
        from relax_core.explain.explainer import Explainer

        if not (ids := list(map(_id, nodes))):
            raise InputError("name the nodes to explain.")
        with self._opened() as found, Stage("solving") as stage:
            return list(map(Explainer.of_stored(self.name, ids, found, stage.advance).explain, ids))

    def models(self) -> "builtins.list[ModelInfo]":
        """The last few, newest first."""
        from relax_core.knowledge.models import listing

        with self._looked_at() as found:
            return read(found, self.name, listing.models)

    def quality(self, *, every: str | None = None, periods: int | None = None) -> "Quality":
        """How remembered scores turned out, period by period and model by model, and which columns have changed."""
        from relax_core.quality.assessing import quality

        with self._looked_at() as found:
            return read(found, self.name, lambda snapshot: quality(snapshot, every, periods))

    def use_model(self, model: str | None) -> None:
        """Have this model answer, whatever is fitted later. None releases it."""
        from relax_core.knowledge.models import changing

        with self._opened() as found:
            changing.hold(found, self.name, model if model is None else checked_name(model, "a model's name"))

    def train(self) -> "ModelInfo":
        """Fit a model on the current graph, in this process. It takes over only if it passes its trial."""
        from relax_core.train import train

        with self._opened() as found, Stage("training") as stage:
            return train(found, self.name, stage.advance)

    def pin(
        self, pins: Mapping[Any, Any], *, new_label: bool = False, by: str | None = None, why: str | None = None
    ) -> None:
        """Make each node's label known in every later task. The log names `by`, or else this process's user."""
        from relax_core.knowledge.writing import pins as pinning

        named = {tidy(_id(node)): tidy(text_of(label)) for node, label in pins.items() if not is_gap(label)}
        with self._opened() as found:
            pinning.pin(found, self.name, named, new_label=new_label, grounds=_grounds(by, why=why))

    def unpin(self, *nodes: Hashable, by: str | None = None, why: str | None = None) -> None:
        from relax_core.knowledge.writing import pins as pinning

        with self._opened() as found:
            pinning.unpin(found, self.name, self._spelt(found, nodes), grounds=_grounds(by, why=why))

    def decide(
        self,
        node: Hashable,
        label: object,
        *,
        replaces: int | None = None,
        new_label: bool = False,
        by: str | None = None,
        why: str | None = None,
        shown_label: str | None = None,
        shown_score: float | None = None,
        request: str | None = None,
    ) -> "Verdict":
        """Pin one node, or with the label None remove its pin.

        `replaces` is the number of the node's latest verdict, or 0 for none. If another has come since, this raises
        VerdictConflict; but the same call again returns the verdict that it made the first time.
        """
        from relax_core.knowledge.writing import pins as pinning

        if replaces is not None and not (isinstance(replaces, int) and 0 <= replaces < 2**53):
            raise InputError(f"{replaces!r:.60} is not a verdict's number. Give one from the log, or 0 for none.")
        grounds = _grounds(by, why=why, shown_label=shown_label, shown_score=shown_score, request=request)
        with self._opened() as found:
            [name] = self._spelt(found, [node])
            if label is None:
                return pinning.unpin(found, self.name, [name], grounds=grounds, replaces=replaces)[0]
            if is_gap(label):
                raise InputError(f"{label!r} is no label. To remove the pin, give None.")
            pins = {name: tidy(text_of(label))}
            return pinning.pin(found, self.name, pins, new_label=new_label, grounds=grounds, replaces=replaces)[0]

    def log(
        self, node: Hashable | None = None, *, by: str | None = None, before: int | None = None, most: int | None = None
    ) -> "builtins.list[Verdict]":
        """The verdicts, newest first: all, or those on a node, by a person, or before a number."""
        from relax_core.knowledge.stored import verdicts

        if most is not None and most < 0:
            raise InputError(f"{most} verdicts cannot be listed. Give a number from 0.")
        with self._opened(settled=False) as found:
            name = None if node is None else self._spelt(found, [node])[0]
            return read(found, self.name, lambda snapshot: verdicts.listed(snapshot.existing(), name, by, before, most))

    def forget(self, *tasks: str, before: date | str | None = None) -> int:
        """Take out these tasks, or those from before a time. Returns how many."""
        from relax_core.knowledge.writing import editing

        if bool(tasks) == bool(before):
            raise InputError("give the ids of the tasks to forget,", "or {before}.")
        with self._opened() as found:
            answering = Snapshot(found, self.name).head.answering()[:1]
            if before:
                gone = editing.forget_before(found, ledger_of(found), self.name, _moment(before))
            else:
                gone = editing.forget(found, ledger_of(found), self.name, list(tasks))
            self._clear_files(found, gone)
            if answering and not Snapshot(found, self.name).head.has_model(answering[0].name):
                self._train_again(answering[0].name)
            return len(gone)

    def erase(self, node: Hashable) -> int:
        """Remove a node, with its id, columns, edges and state. Returns how many tasks held it."""
        from relax_core.knowledge.writing import erasing
        from relax_core.migration.sqlite import remove_copy_holding

        with self._opened() as found:
            count = 0
            for name in {_id(node), tidy(_id(node))}:
                count += erasing.erase(found, ledger_of(found), self.name, name)
                if isinstance(found, SqliteStore) and (copy := remove_copy_holding(found.database.path, name)):
                    _log.warning("removed %s, the copy from before the store's migration, which held the node.", copy)
            joining.purge(found, self.name)
            found.compact()
            return count

    def keep(self, *, days: float | None = None, tasks: int | None = None, forever: bool = False) -> int:
        """Set a window, back from the newest task, or remove it. Returns how many tasks are left."""
        from relax_core.knowledge.writing import editing

        if (days is not None) + (tasks is not None) + forever != 1:
            raise InputError("a window needs one measure.", "Pass {days}, {tasks} or {forever}.")
        with self._opened() as found:
            return editing.keep(found, self.name, None if forever else Window(days, tasks))

    def check(self, *, repair: bool = False) -> "Findings":
        """Hold the counts against the contributions, and look for stray records."""
        with self._opened(settled=False) as found:
            return joining.check(found, self.name, repair)

    def drop(self) -> None:
        from relax_core.knowledge.writing import editing

        with self._opened(settled=False) as found:
            editing.drop(found, ledger_of(found), self.name)
            self._clear_files(found, None)

    def export(self, output: FileName) -> "Manifest":
        from relax_core.knowledge.writing import archive

        if Path(output).suffix.lower() != ".zip":
            raise InputError(f"{output}: an export is a zip file. End its name with .zip.")
        with self._opened(settled=False) as found, whole_file(Path(output)) as stream:
            joining.settle_wholly(found, self.name)
            return archive.export(found, self.name, stream)

    def _train_again(self, withdrawn: str) -> None:
        try:
            self.train()
        except (InputError, StoreError) as error:
            _log.warning("no model could be trained on what is left: %s", error.message.cause)
        with self._opened() as found:
            now = next((f"{each.name} answers" for each in Snapshot(found, self.name).head.answering()), "none answers")
        _log.warning(
            "the model %s may have learned from what was forgotten, so it is withdrawn. Now %s.", withdrawn, now
        )

    def _clear_files(self, store: Store, task_ids: Sequence[str] | None) -> None:
        """Of forgotten tasks, or with None of the whole knowledge base."""
        from relax_core.migration.sqlite import remove_copy_with_tasks

        if isinstance(store, SqliteStore) and (
            copy := remove_copy_with_tasks(store.database.path, self.name, task_ids)
        ):
            _log.warning("removed %s, the copy from before the store's migration, which held that data.", copy)
        try:
            joining.purge(store, self.name)
            store.compact()
        except StoreError as error:
            # Making room must go on working on a full disk, and on a Redis that lets no user rewrite its files.
            _log.warning("%s", error)

    def _spelt(self, store: Store, nodes: Sequence[Hashable]) -> "builtins.list[str]":
        """The ids as input would spell them; but as given, where format 1 stored them so."""
        ids = [_id(node) for node in nodes]
        odd = [name for name in ids if name != tidy(name)]
        seen = read(store, self.name, lambda snapshot: current.get(snapshot, odd)) if odd else []
        stored = {node.id for node in seen if node.seen}
        return [name if name in stored else tidy(name) for name in ids]

    @contextmanager
    def _opened(self, settled: bool = True, seconds: float | None = None) -> Iterator[Store]:
        """With all that has been scored so far among its contributions."""
        with opened(self._store, self._prefix) as found:
            if settled:
                joining.settle(found, self.name, seconds=seconds)
            yield found

    def _looked_at(self) -> AbstractContextManager[Store]:
        """A look-up does not wait long behind an edit for the very latest scores."""
        return self._opened(seconds=_LOOK_UP_SECONDS)


def _train_if_due(store: Store, kb: str) -> None:
    from relax_core.jobs.training import queue_if_due

    if not isinstance(store, SqliteStore):  # There, only a server would run the job, and it looks for itself.
        queue_if_due(ledger_of(store), kb)


def _grounds(by: str | None, **more: object) -> "pinning.Grounds":
    from relax_core.knowledge.writing import pins as pinning

    try:
        by = getpass.getuser() if by is None else by
    except (KeyError, OSError, ImportError):  # A container's user may have no name.
        by = "unknown user"
    return pinning.Grounds.checked(by=by, **more)


def _id(node: object) -> str:
    if not isinstance(node, Hashable):
        raise InputError(f"a node's id cannot be a {type(node).__name__}. Give each id as an argument of its own.")
    return id_of(node)


def _moment(when: date | str) -> datetime:
    try:
        return datetime.fromisoformat(str(when))
    except ValueError:
        raise InputError(f"{when!r:.60} is not a date. Write it as 2026-05-31.") from None
