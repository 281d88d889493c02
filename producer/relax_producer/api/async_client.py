"""The asyncio client of the queue.

Each short call to Redis runs in a thread, as does parsing a task. Waiting holds no thread, so
thousands of jobs can be awaited at once. Cancelling a call never cancels the job.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypedDict, TypeVar, Unpack

from relax_core.errors import BacklogFull
from relax_core.jobs.job import Event
from relax_core.retrying import pauses
from relax_core.task.result import ResultArrays
from relax_core.task.schema import Result
from relax_producer.api.client import Client, Ticket, not_ended, through_outage
from relax_producer.common.tasks import TaskLike, as_arrays

P = ParamSpec("P")
T = TypeVar("T")


class _SubmitKeywords(TypedDict, total=False):
    ordered: bool
    replace: bool
    outage: float | None


def _in_thread(
    method: Callable[Concatenate[Client, P], T],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: "AsyncClient", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return await asyncio.to_thread(method, self._client, *arguments, **keywords)

    return call


class AsyncClient:
    """As `Client`, with coroutines."""

    def __init__(
        self, url: str | None = None, *, queue: str | None = None, prefix: str | None = None, backlog: int | None = None
    ) -> None:
        self._client = Client(url, queue=queue, prefix=prefix, backlog=backlog)

    status = _in_thread(Client.status)
    overview = _in_thread(Client.overview)
    jobs = _in_thread(Client.jobs)
    cancel = _in_thread(Client.cancel)
    retry = _in_thread(Client.retry)
    score = _in_thread(Client.score)
    label_again = _in_thread(Client.label_again)
    train = _in_thread(Client.train)
    close = _in_thread(Client.close)

    async def submit(self, task: TaskLike, *, timeout: float | None = 0, **keywords: Unpack[_SubmitKeywords]) -> Ticket:
        ready = await asyncio.to_thread(as_arrays, task)
        for pause in pauses(timeout):
            await asyncio.sleep(pause)
            try:
                return await asyncio.to_thread(self._client.submit, ready, **keywords)
            except BacklogFull as error:
                full = error
        raise full

    async def result(self, ticket: Ticket, *, timeout: float | None = None) -> Result:
        return await asyncio.to_thread((await self.arrays(ticket, timeout=timeout)).model)

    async def arrays(self, ticket: Ticket, *, timeout: float | None = None) -> ResultArrays:
        for pause in pauses(timeout):
            await asyncio.sleep(pause)
            outage = self._client.outage_seconds(timeout)
            if found := await asyncio.to_thread(through_outage, partial(self._client.poll, ticket), outage):
                return found
        raise not_ended(ticket)

    async def watch(
        self,
        after: str | None = None,
        *,
        group: str | None = None,
        consumer: str | None = None,
        timeout: float | None = None,
    ) -> AsyncIterator[Event]:
        follower = await asyncio.to_thread(self._client.follower, after, group, consumer)
        while True:
            for pause in pauses(timeout):
                await asyncio.sleep(pause)
                if events := await asyncio.to_thread(through_outage, partial(follower.read, 0)):
                    break
            else:
                return
            for event in events:
                yield event
                await asyncio.to_thread(follower.acknowledge, event)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
