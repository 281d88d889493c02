"""The asyncio client of the queue.

Each short call to Redis runs in a thread, as does parsing a task. Waiting holds no thread, so
thousands of jobs can be awaited at once. Cancelling a call never cancels the job.
"""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Self

from relax_core.errors import BacklogFull
from relax_core.jobs.job import Event, Job
from relax_core.jobs.overview import Overview
from relax_core.retrying import pauses
from relax_core.task.result import ResultArrays
from relax_core.task.schema import Result
from relax_producer.api.client import Client, Ticket, not_ended, through_outage
from relax_producer.common.tasks import TaskLike, as_arrays


class AsyncClient:
    """As `Client`, with coroutines."""

    def __init__(
        self, url: str | None = None, *, queue: str | None = None, prefix: str | None = None, backlog: int | None = None
    ) -> None:
        self._client = Client(url, queue=queue, prefix=prefix, backlog=backlog)

    async def submit(
        self,
        task: TaskLike,
        *,
        ordered: bool = False,
        replace: bool = False,
        timeout: float | None = 0,
        outage: float | None = 0,
    ) -> Ticket:
        ready = await asyncio.to_thread(as_arrays, task)
        for pause in pauses(timeout):
            await asyncio.sleep(pause)
            try:
                return await asyncio.to_thread(
                    self._client.submit, ready, ordered=ordered, replace=replace, outage=outage
                )
            except BacklogFull as error:
                full = error
        raise full

    async def label_again(self, kb: str) -> Ticket:
        return await asyncio.to_thread(self._client.label_again, kb)

    async def result(self, ticket: Ticket, *, timeout: float | None = None) -> Result:
        return await asyncio.to_thread((await self.arrays(ticket, timeout=timeout)).model)

    async def arrays(self, ticket: Ticket, *, timeout: float | None = None) -> ResultArrays:
        for pause in pauses(timeout):
            await asyncio.sleep(pause)
            patience = self._client.patience(timeout)
            if found := await asyncio.to_thread(through_outage, partial(self._client.poll, ticket), patience):
                return found
        raise not_ended(ticket)

    async def status(self, ticket: Ticket) -> Job:
        return await asyncio.to_thread(self._client.status, ticket)

    async def overview(self) -> Overview:
        return await asyncio.to_thread(self._client.overview)

    async def cancel(self, ticket: Ticket) -> Job:
        return await asyncio.to_thread(self._client.cancel, ticket)

    async def retry(self, ticket: Ticket) -> Job:
        return await asyncio.to_thread(self._client.retry, ticket)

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
                if events := await asyncio.to_thread(follower.read, 0):
                    break
            else:
                return
            for event in events:
                yield event
                await asyncio.to_thread(follower.acknowledge, event)

    async def close(self) -> None:
        self._client.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
