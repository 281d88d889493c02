"""Puts the routes, the pages and the guard together."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from relax_producer.web import pages
from relax_producer.web.api import events, jobs, knowledge, monitoring, scoring, submitting, verdicts
from relax_producer.web.common import errors
from relax_producer.web.common.guard import OPEN_PATH, Guard
from relax_producer.web.common.service import Service
from relax_producer.web.common.tokens import tokens_of


async def _refusal(request: Request, error: Exception) -> Response:
    return errors.refusal(request, error)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """With the tokens, which the guard checks before FastAPI sees a request."""
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {
            "bearer": {
                "type": "http",
                "scheme": "bearer",
                "description": "A secret of RELAX_TOKENS, or a shared token.",
            },
            "basic": {"type": "http", "scheme": "basic", "description": "Any user name, with the token as password."},
        }
        is_open = not tokens_of(self.state.service.settings)
        schema["security"] = [{"bearer": []}, {"basic": []}] + ([{}] if is_open else [])
        schema["paths"][OPEN_PATH]["get"]["security"] = []
        return schema


def make_app(service: Service) -> ASGIApp:
    app = routed()
    app.state.service = service
    return Guard(scoring.Shortcut(app, service), service)


def routed() -> FastAPI:
    """Every route and page, with no service yet."""
    app = _App(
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
    app.add_route("/kbs/{kb}/nodes/{id:path}", pages.node, include_in_schema=False)
    for module in (scoring, submitting, jobs, events, knowledge, verdicts, monitoring):
        app.include_router(module.router, prefix="/api")
    app.include_router(pages.router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("relax_producer.web", "static")]))
    return app
