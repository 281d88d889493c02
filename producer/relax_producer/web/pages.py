"""The pages. Each has a twin under /api, which is also what its buttons call."""

import secrets
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from relax_core.errors import InputError, NotFound
from relax_core.explain.review.handing_out import Handed
from relax_core.jobs.job import STAGES, Stage
from relax_core.settings import Settings
from relax_producer.api.knowledge import KnowledgeBase
from relax_producer.web.api.knowledge import Every, Periods
from relax_producer.web.api.verdicts import Before
from relax_producer.web.charts import Charts
from relax_producer.web.common import errors
from relax_producer.web.common.choices import choices
from relax_producer.web.common.service import Id, KbName, Offset, Serving, address, kb_and_id
from relax_producer.web.common.templating import render
from relax_producer.web.common.tokens import Token

router = APIRouter()
_UP_NEXT, _FOUND = 8, 50
_JOBS, _LINKS = 20, 50
_VERDICTS = 100
_BROWSER = "relax_reviewer"  # a cookie that tells apart reviewers who share a token. It grants nothing


def _link(kb: str) -> Callable[[str], str]:
    return cache(lambda node: address("kbs", "{kb}", "nodes", "{id}", kb=kb, node=node))


def _page(request: Request, template: str, kb: str | None = None, **values: Any) -> HTMLResponse:
    # A page asks for the same few addresses many times.
    within = {"page": cache(partial(address, "kbs", "{kb}", kb=kb))}
    within["api"] = cache(partial(address, "api", "kbs", "{kb}", kb=kb))
    shared = {"may_write": request.scope["may_write"], "address": address, "worded": errors.worded}
    token = request.scope["token"]
    shared |= {"may_review": token.may("review"), "role": token.secret and token.role, "who": request.scope["who"]}
    return HTMLResponse(render(template, **shared, **({"kb": kb, "link": _link(kb), **within} if kb else {}), **values))


@router.get("/")
def home(request: Request, service: Serving) -> Response:
    found = KnowledgeBase.list(service.client.store)
    first_steps: dict[str, Any] = {"base": str(request.base_url), "store": _store_flags(service.settings)}
    first_steps["has_token"] = "authorization" in request.headers
    return _page(request, "home.html", kbs=found, jobs=service.client.overview(), **first_steps)


def _store_flags(settings: Settings) -> str:
    """Those by which a command reaches the server's store. A URL that may hold a password is not shown."""
    if not settings.on_redis:
        return shlex.join(["--store", str(Path(settings.store).resolve())])
    url = '"$RELAX_STORE"' if {"@", "?"} & set(settings.store) else shlex.quote(settings.store)
    return f"--store {url} --prefix {settings.prefix}"


@router.get("/api")
@router.get("/api/")
def api(request: Request) -> Response:
    return _page(request, "api.html", paths=request.app.openapi()["paths"])


@router.get("/jobs")
def jobs(request: Request, service: Serving, stage: Stage | None = None, offset: Offset = 0) -> Response:
    """The list of `stage` starts at `offset`, and the others at their first job."""
    offsets = {each: offset if each == stage else 0 for each in STAGES if each != "running"}
    lists = {each: service.client.jobs(each, offset=start, most=_JOBS) for each, start in offsets.items()}
    shown: dict[str, Any] = {"lists": lists, "offsets": offsets, "most": _JOBS, "on_redis": service.settings.on_redis}
    return _page(request, "jobs.html", jobs=service.client.overview(), **shown)


@router.get("/kbs/{kb}")
def knowledge_base(request: Request, service: Serving, name: KbName) -> Response:
    kb, queue = service.knowledge(name), None
    with suppress(NotFound):
        queue = kb.queue(0)
    return _page(request, "kb.html", name, details=kb.show(), census=kb.census(), queue=queue, models=kb.models())


@router.get("/kbs/{kb}/quality")
def quality(request: Request, service: Serving, name: KbName, every: Every = None, periods: Periods = None) -> Response:
    report = service.knowledge(name).quality(every=every, periods=periods)
    shown = {"charts": Charts(report), "has_threshold": report.overall.flagged is not None, "asked": bool(every)}
    return _page(request, "quality.html", name, report=report, **shown)


@router.get("/kbs/{kb}/search")
def search(request: Request, service: Serving, name: KbName, q: str = "") -> Response:
    kb = service.knowledge(name)
    with suppress(InputError):
        return RedirectResponse(_link(name)(kb.seen(q).id), 303)
    return _matches(request, kb, q)


def _matches(request: Request, kb: KnowledgeBase, text: str, status: int = 200) -> Response:
    ids = kb.search(text, _FOUND + 1)
    page = _page(request, "search.html", kb.name, q=text, found=kb.get(*ids[:_FOUND]), more=len(ids) > _FOUND)
    page.status_code = status
    return page


@router.get("/kbs/{kb}/links/{id:path}")
def links(request: Request, service: Serving, name: KbName, node_id: Id, offset: Offset = 0) -> Response:
    found = service.knowledge(name).links(node_id, offset=offset, most=_LINKS)
    return _page(request, "links.html", name, found=found, offset=offset, most=_LINKS)


def node(request: Request) -> Response:
    """The page most asked for. It is a plain route, since FastAPI's own work would be a tenth of its time."""
    name, node_id = kb_and_id(request)
    kb = request.app.state.service.knowledge(name)
    try:
        found, log, labels = kb.to_judge(node_id)
    except NotFound:
        return _matches(request, kb, node_id, 404)
    return _page(request, "node.html", name, node=found, log=log, choices=choices(found, labels))


@router.get("/kbs/{kb}/queue")
def review(
    request: Request, service: Serving, name: KbName, after: str = "", at: str = "", version: str = ""
) -> Response:
    """The node `at`, or the first after `after`. A place in one version of the order means nothing in another."""
    kb = service.knowledge(name)
    kb.show()  # With no such knowledge base, this makes the page an error, and not an empty queue.
    token, browser = request.scope["token"], request.cookies.get(_BROWSER) or secrets.token_hex(8)
    try:
        handed = _handed(kb, token, browser, after, at)
    except NotFound:
        return _page(request, "review.html", name, queue=None, node=None)
    if version and version != handed.queue.version:
        handed = _handed(kb, token, browser, "", at)
    found, log, labels = kb.to_judge(handed.node) if handed.node else (None, [], [])
    shown = {"node": found, "choices": found and choices(found, labels), "log": log}
    answer = _page(request, "review.html", name, **dict(handed) | shown)
    answer.set_cookie(_BROWSER, browser, httponly=True)
    return answer


def _handed(kb: KnowledgeBase, token: Token, browser: str, after: str, at: str) -> Handed:
    if token.may("review"):
        return kb.hand_out(f"{token.name or browser} ", after=after or None, at=at or None, ahead=_UP_NEXT)
    # A reader keeps no node from a reviewer.
    queue = kb.queue(_UP_NEXT + 1, after=at or after or None)
    ahead = [each for each in queue.nodes if each.id != at]
    node = at or (ahead.pop(0).id if ahead else None)
    return Handed(node=node, ahead=ahead[:_UP_NEXT], shared=False, others=0, queue=queue)


@router.get("/kbs/{kb}/verdicts")
def verdicts(
    request: Request, service: Serving, name: KbName, by: str = "", on: str = "", before: Before = None
) -> Response:
    kb, by, on = service.knowledge(name), by.strip(), on.strip()
    found = kb.log(on or None, by=by or None, before=before, most=_VERDICTS + 1)
    asked = {"by": by, "on": on, "before": before, "is_seen": bool(on) and kb.get(on)[0].seen}
    return _page(request, "log.html", name, found=found[:_VERDICTS], more=len(found) > _VERDICTS, **asked)
