"""Times Python calls in a process of one checkout. Each line of its input is a case, and it answers with a line."""

import asyncio
import gc
import inspect
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import networkx as nx
import pandas as pd
import polars as pl

import relax_producer as relax
from cases import KNOWLEDGE
from relax_core.warm_up import warm_up


async def _all_of(events: Any) -> list:
    return [event async for event in events]


def _finish(found: Any, loop: asyncio.Runner) -> None:
    if inspect.isasyncgen(found):
        found = _all_of(found)
    if inspect.iscoroutine(found):
        loop.run(found)
    elif isinstance(found, Iterator):
        list(found)


def timed(text: str, before: str, folder: str, url: str | None) -> float:
    os.chdir(folder)
    names = {name: getattr(relax, name) for name in relax.__all__} | {"nx": nx, "pd": pd, "pl": pl}
    names |= {name: relax.KnowledgeBase(name, os.path.realpath("relax.db")) for name in KNOWLEDGE}
    with ExitStack() as stack, asyncio.Runner() as loop:
        if url:
            names["client"] = stack.enter_context(relax.Client(url, queue="idle"))
            names["async_client"] = relax.AsyncClient(url, queue="idle")
        exec(before, names)
        gc.collect()
        began = time.perf_counter()
        _finish(eval(text, names), loop)
        return time.perf_counter() - began


if __name__ == "__main__":
    warm_up()
    for line in sys.stdin:
        try:
            print(json.dumps(timed(*json.loads(line))), flush=True)
        except Exception as error:
            print(json.dumps(repr(error)), flush=True)
