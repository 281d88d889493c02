"""Every error that the product raises on purpose. Each message says what to do next."""


class RelaxError(Exception):
    exit_status = 1


class InputError(RelaxError, ValueError):
    """Bad input or usage. Nothing was stored."""

    exit_status = 2


class NotFound(InputError):
    """No such job, task, node or knowledge base."""


class TaskConflict(InputError):
    """The id already names other content."""

    @classmethod
    def about(cls, task_id: str) -> "TaskConflict":
        return cls(
            f"the id {task_id!r} already names a task with other content. "
            "Pass --replace to put this one in its place, or give it another id."
        )


class JobActive(InputError):
    """The request has to wait until a job has ended."""


class StoreError(RelaxError):
    """The store cannot be used."""


class StoreUnavailable(StoreError):
    """The store did not answer. The same call may work later."""


class StoreFull(StoreUnavailable):
    """The store has no room."""


class BacklogFull(RelaxError):
    """Too many jobs are waiting in the queue."""


class JobFailed(RelaxError):
    """The job ended without a result."""


class JobRefused(JobFailed):
    """The worker found a fault in the task itself."""

    exit_status = 2


class JobCancelled(JobFailed):
    pass


class WaitTimeout(RelaxError, TimeoutError):
    """The job has not ended yet. It is still in the queue."""


class EventGap(RelaxError):
    """Events that a consumer had not seen have expired."""


class LeaseLost(RelaxError):
    """The job was cancelled, or now belongs to another worker."""
