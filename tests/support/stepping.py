"""This process in a worker's place, one step at a time, on the store that the settings name."""

import uuid

from builders import overlapping
from relax_core.ingest.attributes import from_json
from relax_core.jobs.redis import RedisLedger
from relax_core.knowledge.writing import learning
from relax_core.opening import ledger_of, open_store
from relax_core.run import run
from relax_core.settings import Settings
from relax_core.task.task import TaskArrays


class Stepper:
    """With a connection of its own."""

    def __init__(self):
        self.store = open_store(Settings.load())
        self.ledger = ledger_of(self.store)
        self.on_redis = isinstance(self.ledger, RedisLedger)

    def submit(self, number, ordered=False, **keys):
        return self.ledger.submit(from_json(overlapping(number, **keys)), ordered=ordered)

    def claim(self):
        return self.ledger.claim(uuid.uuid4().hex, "here:1", "default", take_message=True)

    def sweep(self):
        """On SQLite, the next claim does this."""
        return self.ledger.sweep("here") if self.on_redis else []

    def finish(self, claimed, before_commit=lambda: None):
        def commit(result, change):
            before_commit()
            with self.ledger.completing(claimed.claim, result.to_bytes()) as complete:
                learning.commit(change, complete) if change else complete(None)

        return run(TaskArrays.from_bytes(claimed.payload), self.store, replace=claimed.replace, commit=commit)

    def drain(self):
        return [self.finish(claimed) for claimed in iter(self.claim, None)]

    def endings(self):
        return [(event.kb, event.id) for event in self.ledger.events("0").read(0)]

    def blobs(self):
        """How many payloads and results the store has."""
        if self.on_redis:
            return sum(map(len, self.store.server.scan(self.store.server.key("blob", record="*"))))
        with self.store.database.transaction() as db:
            return db.execute("SELECT count(*) FROM records WHERE kb LIKE '_jobs_%'").fetchone()[0]

    def close(self):
        self.store.close()
