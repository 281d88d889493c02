"""The endings of jobs in a SQLite store. Their ids have the form of Redis's, a time and a number."""

import json
import sqlite3
import time

from relax_core.jobs.job import EVENTS_AT_ONCE, Event, Events, Fields, events_expired, parse_event_id
from relax_core.retrying import pauses
from relax_core.stores.database import Database
from relax_core.task.times import moment

# The newest expired event stays as a tombstone, with this for its fields, so that a reader can detect a gap.
_EXPIRED = ""


def add(db: sqlite3.Connection, record: Fields, now: int, keep_seconds: int) -> None:
    last, number = _newest(db)
    fields = json.dumps({name: record.get(name) or None for name in ("id", "kb", "state", "meta")})
    db.execute("INSERT INTO events VALUES (?, ?, ?)", (max(now, last), number + 1 if now <= last else 0, fields))
    if any(expired := _newest(db, now - 1000 * keep_seconds)):
        db.execute("DELETE FROM events WHERE (time, number) < (?, ?)", expired)
        db.execute("UPDATE events SET fields = ? WHERE (time, number) = (?, ?)", (_EXPIRED, *expired))


class SqliteEvents(Events):
    def __init__(self, database: Database, after: str | None = None) -> None:
        self._database = database
        with database.transaction() as db:
            self._after = _newest(db) if after is None else parse_event_id(after)
            oldest = db.execute("SELECT * FROM events ORDER BY time, number LIMIT 1").fetchone()
        if after == "0" and oldest and oldest[2] == _EXPIRED:
            self._after = oldest[:2]

    @property
    def after(self) -> str:
        return _event_id(self._after)

    def read(self, wait: float) -> list[Event]:
        query = "SELECT * FROM events WHERE (time, number) > (?, ?) ORDER BY time, number LIMIT ?"
        for pause in pauses(wait):
            time.sleep(pause)
            with self._database.transaction() as db:
                if found := db.execute(query, (*self._after, EVENTS_AT_ONCE)).fetchall():
                    break
        else:
            return []
        if found[0][2] == _EXPIRED:
            raise events_expired(self.after, _event_id(found[0][:2]))
        self._after = found[-1][:2]
        return [_event(*row) for row in found]


def _newest(db: sqlite3.Connection, before: int = 2**62) -> tuple[int, int]:
    query = "SELECT time, number FROM events WHERE time < ? ORDER BY time DESC, number DESC LIMIT 1"
    return db.execute(query, (before,)).fetchone() or (0, 0)


def _event_id(position: tuple[int, int]) -> str:
    return "{}-{}".format(*position)


def _event(when: int, number: int, text: str) -> Event:
    fields = json.loads(text)
    return Event(**fields | {"meta": json.loads(fields["meta"])}, event=_event_id((when, number)), time=moment(when))
