"""Knowledge bases: look-ups, reasons, and what to review next."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict

from relax_core.explain.review.all_links import NodeLinks
from relax_core.explain.review.profile import NodeProfile
from relax_core.explain.review.queue import ReviewQueue
from relax_core.jobs.job import Job
from relax_core.knowledge.models.listing import ModelInfo
from relax_core.knowledge.reading.browsing import Census
from relax_core.knowledge.reading.current import CurrentEntity, CurrentLabel
from relax_core.knowledge.reading.inspect import KnowledgeDetails, KnowledgeSummary
from relax_core.quality.report import MOST_PERIODS, Quality
from relax_core.task.schema import Name, Result
from relax_producer.api.client import Ticket
from relax_producer.api.knowledge import KnowledgeBase
from relax_producer.web.api import answers
from relax_producer.web.api.answers import AS_TABLE, Format
from relax_producer.web.api.jobs import shown
from relax_producer.web.common.service import Calling, Id, KbName, Offset, Serving, Wait

router = APIRouter(prefix="/kbs", tags=["knowledge bases"])
Limit = Annotated[int, Query(ge=1, le=10_000)]
_NOT_ENDED: dict[int | str, dict[str, Any]] = {202: {"model": Job, "description": "It has not ended yet"}}
Every = Annotated[str | None, Query(description="The length of a period, as 1h, 1d or 7d.")]
Periods = Annotated[int | None, Query(ge=1, le=MOST_PERIODS)]


class Described(KnowledgeDetails):
    census: Census


class Held(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: Name


@router.get("")
def knowledge_bases(service: Serving) -> list[KnowledgeSummary]:
    """Each knowledge base, with its labels and size."""
    return KnowledgeBase.list(service.client.store)


@router.get("/{kb}", response_model_exclude={"nodes"})
def knowledge_base(service: Serving, name: KbName) -> Described:
    """Its size, its latest tasks, and how many nodes have each label."""
    kb = service.knowledge(name)
    return Described(**dict(kb.show()), census=kb.census())


@router.get("/{kb}/labels", responses=AS_TABLE)
def labels(service: Serving, name: KbName, format: Format) -> Response:
    """Every node's label today."""
    return answers.table(service.knowledge(name).labels(), format, f"{name}-labels")


@router.get("/{kb}/latest", response_model=Result, responses=AS_TABLE)
def latest(service: Serving, name: KbName, format: Format) -> Response:
    """The newest task's result."""
    return answers.result(service.knowledge(name).latest(), format)


@router.get("/{kb}/models")
def models(service: Serving, name: KbName) -> list[ModelInfo]:
    """The last few models, newest first."""
    return service.knowledge(name).models()


@router.put("/{kb}/held-model")
def use_model(service: Serving, name: KbName, given: Held) -> list[ModelInfo]:
    """Have this model answer, whatever is fitted later."""
    (kb := service.knowledge(name)).use_model(given.model)
    return kb.models()


@router.delete("/{kb}/held-model", status_code=204, response_class=Response)
def release_model(service: Serving, name: KbName) -> None:
    """Have the newest model that passed its trial answer again."""
    service.knowledge(name).use_model(None)


@router.get("/{kb}/quality")
def quality(service: Serving, name: KbName, every: Every = None, periods: Periods = None) -> Quality:
    """How remembered scores turned out, period by period and model by model, and which columns have changed."""
    return service.knowledge(name).quality(every=every, periods=periods)


@router.get("/{kb}/search")
def search(service: Serving, name: KbName, q: str, limit: Limit = 50) -> list[str]:
    """The ids that hold this text, whatever its case and accents."""
    return service.knowledge(name).search(q, limit)


@router.get("/{kb}/nodes/{id:path}")
def node(
    service: Serving, name: KbName, node_id: Id, reasons: bool = True
) -> NodeProfile | CurrentEntity | CurrentLabel:
    """A node's label today. With `reasons`, also those, and its columns, neighbours and history."""
    kb = service.knowledge(name)
    return kb.node(node_id) if reasons else kb.seen(node_id)


@router.get("/{kb}/links/{id:path}")
def links(service: Serving, name: KbName, node_id: Id, offset: Offset = 0, limit: Limit = 50) -> NodeLinks:
    """All of a node's links with their direction, or all of an entity's rows, the newest first."""
    return service.knowledge(name).links(node_id, offset=offset, most=limit)


@router.get("/{kb}/queue")
def queue(service: Serving, name: KbName, limit: Limit = 20, after: str | None = None) -> ReviewQueue:
    """What to review next in the current graph: the top of its ranking, or the nodes that would teach most."""
    return service.knowledge(name).queue(limit, after=after or None)


@router.post("/{kb}/label-again", responses=_NOT_ENDED)
async def label_again(service: Serving, caller: Calling, name: KbName, response: Response, wait: Wait = 0) -> Job:
    """A job that labels the current graph again, with the pins so far."""
    return await _job(service, caller, lambda: service.client.label_again(name), response, wait)


@router.post("/{kb}/train", responses=_NOT_ENDED)
async def train(service: Serving, caller: Calling, name: KbName, response: Response, wait: Wait = 0) -> Job:
    """A job that fits a model with all labels and pins so far. It takes over only if it passes its trial."""
    return await _job(service, caller, lambda: service.client.train(name), response, wait)


async def _job(service: Serving, caller: Calling, submit: Callable[[], Ticket], response: Response, wait: float) -> Job:
    job = await service.ended(caller, await service.slowly(caller, submit), wait)
    response.status_code = 202 if job.active else 200
    return shown(job)
