"""Queues a knowledge base's training when it is due. It has one job for that, so it is queued once."""

import uuid
from contextlib import suppress

from relax_core.errors import BacklogFull
from relax_core.jobs.ledger import Ledger
from relax_core.jobs.submission import wants_training
from relax_core.knowledge.stored.head import Head
from relax_core.task.task import TRAINING, TaskArrays


def queue_if_due(ledger: Ledger, kb: str) -> bool:
    """Whether it was due. Any number of processes may find so at once."""
    if not ledger.settings.auto_train:
        return False
    head = Head.from_bytes(ledger.store.head(kb).head)
    # The head alone says no most of the time, which saves reading the job.
    if wants_training(head, {}) and wants_training(head, ledger.record(TRAINING, kb)):
        with suppress(BacklogFull):
            ledger.submit(TaskArrays.training(kb), request=uuid.uuid4().hex)
            return True
    return False
