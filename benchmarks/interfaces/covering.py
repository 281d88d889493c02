"""Finds the commands, public calls and routes that have no case."""

import ast
import inspect
from collections.abc import Iterable, Iterator

import click
from starlette.routing import compile_path

import relax_producer
from cases import KNOWLEDGE, Case
from relax_producer.cli.main import main
from relax_producer.web.app import routed
from relax_worker.main import main as worker

_CLASS_OF = {"client": "Client", "async_client": "AsyncClient", "graph": "Graph"}
_CLASS_OF |= dict.fromkeys(KNOWLEDGE, "KnowledgeBase")


def without_a_case(commands: list[Case], calls: list[Case], routes: list[Case]) -> list[str]:
    called = {_callee(case.text) for case in calls}
    asked = [case.text.replace("?", " ").split()[:2] for case in routes]
    return [
        *(
            name
            for name in (*_commands("relax", main), *_commands("relax-worker", worker))
            if not any(f"{case.text} ".startswith(f"{name} ") for case in commands)
        ),
        *(name for name in _calls() if name not in called),
        *_unasked(list(_routes(routed().routes)), asked),
    ]


def _commands(name: str, command: click.Command) -> Iterator[str]:
    if not isinstance(command, click.Group):
        yield name
        return
    context = click.Context(command)
    for word in command.list_commands(context):
        yield from _commands(f"{name} {word}", command.get_command(context, word))


def _calls() -> Iterator[str]:
    """The functions, and the methods of the classes that do work. The others are errors and records."""
    for name in relax_producer.__all__:
        if inspect.isfunction(found := getattr(relax_producer, name)):
            yield name
        elif not (issubclass(found, Exception | tuple) or hasattr(found, "model_fields")):
            yield from (f"{name}.{each}" for each, _ in inspect.getmembers(found, inspect.isfunction) if each[0] != "_")


def _callee(text: str) -> str:
    owner, dot, method = ast.unparse(ast.parse(text, mode="eval").body.func).partition(".")
    return _CLASS_OF.get(owner, owner) + dot + method


def _routes(routes: Iterable, prefix: str = "") -> Iterator[tuple[str, str]]:
    for route in routes:
        if hasattr(route, "original_router"):  # Newer versions of FastAPI keep an included router whole.
            yield from _routes(route.original_router.routes, prefix + route.include_context.prefix)
        elif hasattr(route, "methods"):
            yield from ((method, prefix + route.path) for method in route.methods - {"HEAD"})
        else:
            yield "GET", prefix + route.path + "/{file:path}"


def _unasked(routes: list[tuple[str, str]], asked: list[list[str]]) -> Iterator[str]:
    """As in the server, a request goes to the first route that matches."""
    reached = {
        next((route for route in routes if route[0] == method and compile_path(route[1])[0].match(path)), None)
        for method, path in asked
    }
    return (" ".join(route) for route in routes if route not in reached)
