"""Puts the routes, the pages and the guard together."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from relax_producer.web import errors, pages
from relax_producer.web.api import events, jobs, knowledge, submitting
from relax_producer.web.guard import Guard
from relax_producer.web.service import Service


async def _refusal(request: Request, error: Exception) -> Response:
    return errors.refusal(request, error)


def make_app(service: Service) -> ASGIApp:
    app = FastAPI(
        title="lifelong-relax",
        description="Labels the nodes of graphs that keep coming. With RELAX_TOKEN set, send it as a bearer token.",
        version=version("lifelong-relax"),
        openapi_url="/api/openapi.json",
        # Their pages would load scripts from other sites.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={kind: {"model": errors.Problem, "description": "The cause"} for kind in ("4XX", "503")},
        exception_handlers=dict.fromkeys(errors.HANDLED, _refusal),
    )
    app.state.service = service
    for module in (submitting, jobs, events, knowledge):
        app.include_router(module.router, prefix="/api")
    app.include_router(pages.router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("relax_producer.web", "static")]))
    return Guard(app, service.settings)
