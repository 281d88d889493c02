"""Verdicts, which set and remove pins; their log; and the handing out of nodes to review."""

from typing import Annotated

import polars as pl
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from relax_core.explain.review.handing_out import Handed
from relax_core.knowledge.reading.current import CurrentLabel
from relax_core.knowledge.stored.verdicts import Verdict
from relax_core.task.schema import Name
from relax_producer.api.knowledge import KnowledgeBase
from relax_producer.web.api import answers
from relax_producer.web.api.answers import AS_TABLE, Format
from relax_producer.web.api.knowledge import Limit
from relax_producer.web.common.service import Id, KbName, Serving

router = APIRouter(prefix="/kbs", tags=["verdicts"])
_REPLACES = "The number of the node's latest verdict, or 0 for none. If another has come since, the answer is 409."
Before = Annotated[int | None, Query(ge=1, lt=2**53, description="Only those with a lower number.")]
_COLUMNS = dict.fromkeys(Verdict.model_fields, pl.String()) | {
    "number": pl.Int64(),
    "time": pl.Datetime("ms", "UTC"),
    "replaces": pl.Int64(),
    "shown_score": pl.Float64(),
}


class _Write(BaseModel):
    model_config = ConfigDict(extra="forbid")

    new_label: StrictBool = False  # whether it may be one that the knowledge base has not seen
    replaces: int | None = Field(None, strict=True, description=_REPLACES)
    why: str | None = None
    shown_label: str | None = None
    shown_score: float | None = None
    request: str | None = Field(None, description="Any text that is the same only when this write is repeated.")


class Pin(_Write):
    label: Name


class NewVerdict(_Write):
    id: Name
    label: Name | None = Field(description="null removes the pin.")


class Logged(Verdict):
    notes: list[str]


def _decide(request: Request, kb: KnowledgeBase, node: str, label: str | None, given: _Write) -> Verdict:
    if given.new_label:
        kb.show()  # The first pin would make the knowledge base, though its name may be mistyped.
    return kb.decide(node, label, by=request.scope["who"], **given.model_dump(include=set(_Write.model_fields)))


@router.get("/{kb}/verdicts", response_model=list[Verdict], responses=AS_TABLE)
def log(
    service: Serving,
    name: KbName,
    format: Format,
    node: str | None = None,
    by: str | None = None,
    before: Before = None,
    limit: Limit = 100,
) -> list[Verdict] | Response:
    """The log of verdicts, newest first."""
    found = service.knowledge(name).log(node or None, by=by or None, before=before, most=limit)
    if format == "json":
        return found
    return answers.table(pl.DataFrame(list(map(dict, found)), _COLUMNS), format, f"{name}-verdicts")


@router.post("/{kb}/verdicts")
def decide(request: Request, service: Serving, name: KbName, given: NewVerdict) -> Logged:
    """Set or remove a node's pin, and get the verdict as it was logged."""
    [node] = (kb := service.knowledge(name)).get(given.id)
    notes = [] if node.seen else [f"no task has had {node.id!r:.200} yet. If it is misspelt, remove the pin."]
    made = _decide(request, kb, given.id, given.label, given)
    return Logged(**dict(made), notes=notes if made.label else [])


@router.put("/{kb}/pins/{id:path}")
def pin(request: Request, service: Serving, name: KbName, node_id: Id, given: Pin) -> CurrentLabel:
    """Make a node's label known in every later task. It is stored by the time of the answer."""
    _decide(request, kb := service.knowledge(name), node_id, given.label, given)
    return kb.get(node_id)[0]


@router.delete("/{kb}/pins/{id:path}", status_code=204, response_class=Response)
def unpin(
    request: Request,
    service: Serving,
    name: KbName,
    node_id: Id,
    replaces: Annotated[int | None, Query(description=_REPLACES)] = None,
    why: str | None = None,
) -> None:
    service.knowledge(name).decide(node_id, None, replaces=replaces, by=request.scope["who"], why=why)


@router.post("/{kb}/queue/next")
def next_node(request: Request, service: Serving, name: KbName, reviewer: str = "", after: str = "") -> Handed:
    """Reserve the next node that no other reviewer has. `reviewer` tells apart those who share a token."""
    return service.knowledge(name).hand_out(f"{request.scope['who']} {reviewer}", after=after or None)
