"""Submits tasks as they are read, while their results are handed back in the same order."""

import queue
import threading
from collections.abc import Iterable, Iterator

from relax_core.errors import InputError, JobFailed, RelaxError
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays
from relax_producer.api.client import Client, Ticket, through_outage
from relax_producer.files.reading import Placed


def submit_one(client: Client, place: str, task: TaskArrays, *, ordered: bool, replace: bool) -> Ticket | InputError:
    try:
        return client.submit(task, ordered=ordered, replace=replace, timeout=None, outage=None)
    except InputError as error:
        return error.at(place)


def results(
    client: Client, tasks: Iterable[Placed], *, ordered: bool, replace: bool
) -> Iterator[ResultArrays | RelaxError]:
    """For each task its result, or the error that it met."""
    awaited: queue.Queue[Ticket | BaseException | None] = queue.Queue(client.settings.backlog)
    unread: dict[Ticket, tuple[str, str]] = {}

    def submit_all() -> None:
        try:
            for place, task in tasks:
                if isinstance(task, InputError):
                    awaited.put(task)
                    continue
                ticket, content = Ticket(task.id, task.kb), (task.digest, task.header.model_dump_json())
                if (earlier := unread.get(ticket)) and (replace or earlier != content):
                    awaited.join()  # This one would overwrite a result that is still to be read.
                unread[ticket] = content
                if isinstance(outcome := submit_one(client, place, task, ordered=ordered, replace=replace), InputError):
                    unread.pop(ticket, None)
                awaited.put(outcome)
            awaited.put(None)
        except BaseException as error:
            awaited.put(error)

    def fetch(ticket: Ticket) -> ResultArrays | RelaxError:
        try:
            return through_outage(lambda: client.arrays(ticket))
        except (JobFailed, InputError) as error:
            return error
        finally:
            unread.pop(ticket, None)

    threading.Thread(target=submit_all, daemon=True).start()
    while (item := awaited.get()) is not None:
        if isinstance(item, BaseException) and not isinstance(item, InputError):
            raise item
        yield item if isinstance(item, InputError) else fetch(item)
        awaited.task_done()
