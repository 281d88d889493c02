"""Looking at jobs, fetching their results, and cancelling or retrying them."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response

from relax_core.errors import StoreError
from relax_core.jobs.job import Job, JobList, Overview, Stage
from relax_core.task.schema import Result, checked_name
from relax_producer.api.client import Ticket
from relax_producer.web.api import answers
from relax_producer.web.api.answers import AS_TABLE, Format
from relax_producer.web.common import errors
from relax_producer.web.common.service import Calling, Id, Offset, Serving, Wait

router = APIRouter(tags=["jobs"])


def _ticket(
    service: Serving,
    job_id: Id,
    kb: Annotated[str | None, Query(description="The job's knowledge base, if several have this id.")] = None,
) -> Ticket:
    return Ticket(job_id, checked_name(kb, "kb")) if kb else service.client.find(job_id)


OfJob = Annotated[Ticket, Depends(_ticket)]


def shown(job: Job) -> Job:
    """With what to do about its error."""
    return job.model_copy(update={"error": errors.worded(job.fault())}) if job.error else job


@router.get("/health")
def health(service: Serving) -> dict[str, bool]:
    """Whether the store answers. It needs no token, and so gives no cause."""
    try:
        service.client.store.head("")
    except StoreError:
        raise HTTPException(503, "the store does not answer.") from None
    return {"ok": True}


@router.get("/jobs")
def overview(service: Serving) -> Overview:
    """The backlog, the workers, and the jobs that are running or have failed."""
    found = service.client.overview()
    return found.model_copy(update={"latest_failures": list(map(shown, found.latest_failures))})


@router.get("/job-list")
def job_list(
    service: Serving, stage: Stage, offset: Offset = 0, limit: Annotated[int, Query(ge=1, le=1000)] = 20
) -> JobList:
    """Waiting jobs with the oldest first; or failed or ended ones with the latest first. Ended is done or cancelled."""
    found = service.client.jobs(stage, offset=offset, most=limit)
    return JobList(jobs=list(map(shown, found.jobs)), next=found.next)


@router.post("/retry-failed")
def retry_failed(service: Serving) -> list[Job]:
    """Send every failed job again, oldest first."""
    return service.client.retry_failed()


@router.get("/jobs/{id:path}/result", response_model=Result, responses=AS_TABLE)
async def result(service: Serving, caller: Calling, ticket: OfJob, format: Format, wait: Wait = 0) -> Response:
    """A job's result; 409 if the job has not ended, or ended with no result."""
    if wait and (await service.ended(caller, ticket, wait)).active and service.stopping.is_set():
        raise HTTPException(503, "the server is stopping. The job goes on; ask again.")
    return await service.slowly(caller, lambda: answers.result(service.client.arrays(ticket, timeout=0), format))


@router.post("/jobs/{id:path}/cancel")
def cancel(service: Serving, ticket: OfJob) -> Job:
    """End a queued or running job, which then teaches nothing; or dismiss a failed one."""
    return service.client.cancel(ticket)


@router.post("/jobs/{id:path}/retry")
def retry(service: Serving, ticket: OfJob) -> Job:
    """Send a failed or cancelled job again."""
    return service.client.retry(ticket)


@router.get("/jobs/{id:path}")
async def status(service: Serving, caller: Calling, ticket: OfJob, wait: Wait = 0) -> Job:
    """A job's state, and its error if it has one."""
    return shown(await service.ended(caller, ticket, wait))
