"""Migrates a SQLite file. From format 1, the new tables are filled beside the old ones, which go last."""

import mmap
import shutil
from collections.abc import Collection, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from relax_core.errors import StoreError
from relax_core.migration import first_format
from relax_core.progress.stages import Stage
from relax_core.stores.base import FORMAT
from relax_core.stores.database import Database, create, is_migrating
from relax_core.stores.sqlite import SqliteStore

_TABLES = ("kbs", "labels", "entries", "chunks", "counts", "neighbours", "pins")


@Stage("bringing the store up to date")
def migrate(path: Path) -> None:
    with closing(SqliteStore(path)) as store:
        database = store.database
        with database.transaction(writing=True) as db:
            if (version := database.version(db)) == 1:
                _keep_a_copy(path, *db.execute("SELECT count(*), total(size) FROM entries").fetchone())
                create(db).execute("CREATE TABLE migrating (unused)")
            elif version < FORMAT:
                create(db, ["journal"])
            if not is_migrating(db):
                return
        with first_format.turn(store):
            with database.transaction() as db:
                if not is_migrating(db):
                    return
                kbs = db.execute("SELECT kb, name FROM kbs").fetchall()
            for number, name in kbs:
                with database.transaction() as db:
                    pins = dict(db.execute("SELECT node, label FROM pins WHERE kb = ?", (number,)))
                    [tasks] = db.execute("SELECT count(*) FROM entries WHERE kb = ?", (number,)).fetchone()
                found = first_format.contents(partial(_records, database, number), pins)
                first_format.move(store, name, found, tasks)
            with database.transaction(writing=True) as db:
                for table in (*_TABLES, "migrating"):
                    db.execute(f"DROP TABLE IF EXISTS {table}")
        store.compact()


def remove_copy_holding(path: Path | None, node: str) -> Path | None:
    """Going back to the copy would bring an erased node back, so it goes too. Returns its name if it did."""
    if not (path and (copy := _copy_of(path)).exists() and copy.stat().st_size):
        return None
    with copy.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        # A long id may lie across two pages, but then one of its ends is whole.
        if all(data.find(piece) < 0 for piece in (node.encode()[:100], node.encode()[-100:])):
            return None
    copy.unlink()
    return copy


def remove_copy_with_tasks(path: Path | None, kb: str, task_ids: Collection[str] | None) -> Path | None:
    """The same for forgotten tasks, or with None for a dropped knowledge base."""
    if not (path and (copy := _copy_of(path)).exists()):
        return None
    with closing(Database(copy)) as database, database.transaction() as db:
        query = "SELECT task_id FROM kbs LEFT JOIN entries USING (kb) WHERE name = ?"
        held = [task_id for (task_id,) in db.execute(query, (kb,))]
    if not (held if task_ids is None else set(task_ids).intersection(held)):
        return None
    copy.unlink()
    return copy


def _copy_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.format1")


def _keep_a_copy(path: Path, tasks: int, size: float) -> None:
    """Under the write lock, so that it is the last state of format 1."""
    copy = _copy_of(path)
    (draft := copy.with_name(f"{copy.name}.part")).unlink(missing_ok=True)
    held = sum(file.stat().st_size for file in (path, Path(f"{path}-wal")) if file.exists())
    # The new records are written three times over by the time the file has been compacted.
    needed = held + 3 * first_format.bytes_needed(tasks, int(size))
    first_format.check_room(str(path), needed, shutil.disk_usage(path.parent).free, "Make room on its disk.")
    first_format.log.warning("bringing %s up to format %d. It is kept as it was in %s.", path, FORMAT, copy)
    try:
        draft.touch(path.stat().st_mode)
        with closing(Database(path)) as source:
            source.back_up(draft)
        draft.replace(copy)
    except OSError as error:
        raise StoreError(f"cannot write {copy}: {error.strerror}. {path} was not changed.") from error


def _records(database: Database, kb: int) -> Iterator[bytes]:
    with database.transaction() as db:
        names = db.execute("SELECT record FROM entries WHERE kb = ? ORDER BY place", (kb,)).fetchall()
    for (name,) in names:
        with database.transaction() as db:
            parts = db.execute("SELECT bytes FROM chunks WHERE kb = ? AND record = ? ORDER BY part", (kb, name))
            record = b"".join(part for (part,) in parts)
        yield record
